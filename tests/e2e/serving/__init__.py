"""The server as a process: flags, batching, load, faults, metrics and shutdown."""
