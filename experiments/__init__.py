"""One short script per table. The protocol and the report are in `twinview.comparison`."""
