"""Reads what a container can see of its pod."""
