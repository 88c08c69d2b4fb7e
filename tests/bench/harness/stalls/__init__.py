"""The parts of the stalls suite."""
