"""The priority file: reading, checking and watching it."""
