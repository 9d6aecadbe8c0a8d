"""The one path from a training set to certified planes."""
