"""Where each vendor is, and how it takes credentials."""
