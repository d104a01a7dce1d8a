"""From one process to many: workers on one port, and replicas that share a store."""
