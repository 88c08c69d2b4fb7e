"""Modules that the tests share. None of them holds a test."""
