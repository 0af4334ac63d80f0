"""A self-contained lwsboot that runs in any Linux image: how it is made, and how it is copied."""

CLUSTER_COMMANDS = ("status", "stacks", "monitor")  # The bundle leaves these out, since it has no kubernetes client.
