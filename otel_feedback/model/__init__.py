"""What feedback is: the record, its stored state, how writes merge, and the shapes of queries."""
