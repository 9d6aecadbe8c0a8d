"""The scikit-learn face: Classifier, Search, labels, multi-class and saved models."""
