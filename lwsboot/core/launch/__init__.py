"""From a Group and a command to a Launch. Start reading at `builder.py`."""
