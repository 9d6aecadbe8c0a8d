"""What a search needs besides fits: folds, grids and workers."""
