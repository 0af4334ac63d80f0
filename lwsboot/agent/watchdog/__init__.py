"""The watchdog: one process beside the workload, which names the rank that a stalled job waits for.

`start` spawns it just before the exec, and `main` is where it begins. In every pod a `PodWatcher` samples the pod's own
processes with a `RankSampler`, and tells the leader how many ranks have stood still. In the leader's pod a
`StallCoordinator` also runs. Once enough ranks stand still, it asks all pods for a report, compares them with
`core/watchdog/comparison.py`, and sends the verdict back. `probe` and `stacks` read the result from the `status_file`.
"""
