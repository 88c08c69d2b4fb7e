"""What each step and each pipeline returns, against NumPy and SciPy."""
