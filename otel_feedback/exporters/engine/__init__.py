"""Delivery, written once for all destinations."""
