"""A Launch as text. Whatever a value holds, it stays text."""
