"""The parts of ./dev bench soak."""
