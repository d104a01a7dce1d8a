"""How to talk to one provider. Nothing here knows of routes or failover."""
