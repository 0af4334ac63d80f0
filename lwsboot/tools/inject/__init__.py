"""Adds lwsboot to a manifest."""
