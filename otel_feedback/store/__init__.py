"""Durability and SQL dialects. Merging, rehydration and query building live above the interfaces in `base`."""
