"""How a stream reaches the client, and what happens when it breaks."""
