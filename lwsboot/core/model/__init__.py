"""The immutable values that the other modules hand to each other."""
