"""A study's runs in the ledger, and what changed between them."""
