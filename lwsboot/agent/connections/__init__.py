"""The TCP connections between pods, which the roll call and the watchdog share: messages, a client and a server."""
