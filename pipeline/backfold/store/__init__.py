"""Finished fits by content key, run folders, and the ledger of trials."""
