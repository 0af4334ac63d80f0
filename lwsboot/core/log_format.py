"""The parts of lwsboot's log that every start writes and `status` reads. The wait's lines are in `log_lines.py`."""

PREFIX = "lwsboot: "
JSON_START = '{"time": '
EXEC_START = "running "


def text_line(level: str, message: str) -> str:
    """Returns a line of the text log, without its newline. Only levels above info are spelt out."""
    if level == "info":
        return f"{PREFIX}{message}"
    return f"{PREFIX}{level}: {message}"
