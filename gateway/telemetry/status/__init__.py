"""The status page and /status.json: what is wrong, who is serving instead, and whether clients are hurt."""
