"""What the benchmark suites in the folder above share."""
