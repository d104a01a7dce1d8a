"""Background responses, which go on at their provider after the request that began them has ended."""
