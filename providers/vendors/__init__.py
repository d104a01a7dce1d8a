"""Where each vendor is, how it takes credentials, and which formats it serves."""
