"""The waits behind the gates, and the log lines that report on them."""
