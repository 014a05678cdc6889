"""Reading each trace once, behind the acknowledgement, into a small summary."""
