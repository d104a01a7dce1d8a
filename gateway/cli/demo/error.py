class DemoError(Exception):
    """The demo could not start, or the gateway did not do what the narration says."""
