"""What the feedback means: drivers, comparison and agreement."""
