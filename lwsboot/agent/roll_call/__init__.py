"""The roll call. Start reading at `session.py`, which every pod runs, and `coordinator.py`, which the leader runs."""
