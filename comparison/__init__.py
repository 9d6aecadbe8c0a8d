"""Fair comparisons: the protocol, its statistics, tables and figures."""
