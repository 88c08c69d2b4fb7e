"""The C++ client, and the examples in Go, Node and Java."""
