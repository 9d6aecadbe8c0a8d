"""One short script per table. The protocol and the report are in `twinview.comparison`.

`script` and `paper` are not experiments: they hold the scripts' flags, and Xie and Sun's tables.
"""
