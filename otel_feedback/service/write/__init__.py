"""Every way by which feedback and spans are stored."""
