"""From a file to a table sorted by time, with each row's label interval."""
