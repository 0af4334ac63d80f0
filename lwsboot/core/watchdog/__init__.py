"""What the watchdog concludes from its samples. `lwsboot stacks` uses the same code.

`ranks` picks the processes that matter, and `stacks` reads where each one stands. `progress` follows one rank over
time. A pod sums that up in a `reports.PodReport`, and `comparison` turns the reports of all pods into a verdict.
"""
