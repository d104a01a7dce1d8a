"""Tries answered requests on the backups, so that a backup's first real request does not come in an outage."""
