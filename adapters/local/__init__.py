"""What every engine for local models shares: input formats, and text from a stream of tokens."""
