"""Turns a Launch into text. Whatever a value holds, it stays text, and secrets are masked."""
