"""`Search`, and what it shares with `compare`: candidates, folds, scores, metrics and workers."""
