"""The papers' data sets and users' files."""
