"""What all network edges share: who may do what, how much may be under way, and how errors are told."""
