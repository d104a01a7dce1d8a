"""What each model and server takes."""
