"""`lwsboot monitor`: judges every group as `status` does, and keeps an Incident for each failure, stall or stuck start.

1. `cache` holds the cluster's objects, which `informer` keeps current by watches. `status`'s checks read from it.
2. `exit_log` reads a container's log the moment that it exits, and `log_followers` follows those of leaders.
3. `loop` judges all groups whenever something has changed. A `group_tracker` turns one group's states into incidents.
4. `ledger` decides which are written, and when each is removed. `writer` sends that to the API server.
"""
