"""`lwsboot status`: reads a live cluster, and reports each group's state and the reason for it.

`report.look` takes these steps:

1. `discovery` finds the workloads that the user means, with their pods.
2. `group_status` divides the expected pods into groups, and `pod_status` works out each pod's stage.
3. `live_lint` runs the lint of `plan` on the live objects.
4. `failures` collects the containers that have failed lately, and `logs` finds the errors in their logs.
5. `checks` tries the possible causes in a fixed order. The first that applies is the group's `Verdict`.

`text_output` or `json_output` then prints the report. `watch` repeats the steps for `--watch` and `--wait`.

`connection` and `api_client` talk to the API server. A step reads through `cluster_reader`, which caches and limits the
requests. To add a cause, write a function from a `GroupStatus` to a `Verdict` or None, put it in the list in `checks`,
and describe its code in docs/reference/status.md.
"""
