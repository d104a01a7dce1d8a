"""Calls to providers, and the reading of their replies and streams."""
