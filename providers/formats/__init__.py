"""One folder for each wire format, as clients and as providers speak it."""
