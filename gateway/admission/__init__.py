"""Who may call, and the limits on what they send."""
