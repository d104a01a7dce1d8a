"""Fields that only tune an answer, which a backup can be called without. This needs no knowledge of the vendor."""
