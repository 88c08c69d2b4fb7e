"""The parts of `./dev bench jobs`."""
