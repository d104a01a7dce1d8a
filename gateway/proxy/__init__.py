"""One request's way through the gateway: admit, route, fail over, call, respond."""
