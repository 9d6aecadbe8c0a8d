"""The mathematics: one method a file, its primal beside its dual and recovery."""
