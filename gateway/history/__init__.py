"""The gateway's own copy of stored conversations, with which any target can carry one on."""
