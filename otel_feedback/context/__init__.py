"""What a trace says about an answer: its context, its conversation, and its spans as shown."""
