"""endpoints, config, the failover loop, health, events and their listeners."""
