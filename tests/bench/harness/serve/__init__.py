"""The parts of `./dev bench serve`."""
