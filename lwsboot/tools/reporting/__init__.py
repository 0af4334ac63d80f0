"""Formats a plan's findings, for people and for CI."""
