"""What a fitted model becomes outside a program: pictures and model files."""
