"""A plan's findings, for people and for CI."""
