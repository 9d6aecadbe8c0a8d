"""`Search`, and what it shares with `compare`: candidates, scores, metrics and workers."""
