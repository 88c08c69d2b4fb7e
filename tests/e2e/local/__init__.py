"""The local socket and its shared buffers."""
