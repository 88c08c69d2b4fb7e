"""The gRPC interface: the wire format, bad requests, streams, health and reflection."""
