"""`lwsboot stacks`: reads the stacks of all of a job's ranks through `pods/exec`, and groups the equal ones.

`collection` visits the pods, with `pod_exec` for the connection and `shell_probe` for pods without lwsboot. `output`
prints the result.
"""
