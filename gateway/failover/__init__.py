"""The one failover loop, and the state machines that it asks. It knows no vendor and no wire format."""
