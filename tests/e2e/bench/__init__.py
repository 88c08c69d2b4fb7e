"""The benchmarks in tests/bench."""
