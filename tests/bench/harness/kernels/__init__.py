"""The parts of ./dev bench kernels."""
