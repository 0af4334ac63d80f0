"""What all other modules need: errors, limits, parsing, wording, and the masking of secrets."""
