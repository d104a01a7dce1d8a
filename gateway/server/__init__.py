"""One serving process: its parts, its connections, its start and its stop."""
