"""Clients in Python that check every answer, and account for every request."""
