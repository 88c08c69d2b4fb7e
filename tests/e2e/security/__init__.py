"""Tokens, TLS and mutual TLS."""
