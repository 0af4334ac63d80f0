"""The input and output that both the agent and the tools need. The rest of `core` is pure."""
