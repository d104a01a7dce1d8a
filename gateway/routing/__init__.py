"""From the model that a client names to the order in which targets are tried."""
