"""What every layer speaks of: messages, conditions, requests, replies, protocols and errors."""
