"""Requests and tokens per minute, of clients and of targets."""
