"""What the agent and the tools share: the way from a Pod to its Launch. Start reading at `pipeline.py`.

Apart from `system/`, all of it is pure: it reads no file and opens no socket.
"""
