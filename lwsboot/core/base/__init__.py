"""What every layer needs: errors, limits, parsing, wording, masking and the log."""
