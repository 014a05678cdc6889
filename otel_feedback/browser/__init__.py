"""Votes from browsers: signed tokens, their routes, and the `<feedback-buttons>` element."""
