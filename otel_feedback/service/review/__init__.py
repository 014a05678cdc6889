"""What the review page shows, and what reviewers add."""
