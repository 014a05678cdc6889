"""One module for each kind of destination: how records map to it, and what its replies mean."""
