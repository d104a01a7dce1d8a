"""Facts that expire, and how workers and replicas share them."""
