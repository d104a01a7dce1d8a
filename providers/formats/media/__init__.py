"""Images, audio, moderations and rerank."""
