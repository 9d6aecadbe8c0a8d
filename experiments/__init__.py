"""One short script a table, over a shared protocol and report."""
