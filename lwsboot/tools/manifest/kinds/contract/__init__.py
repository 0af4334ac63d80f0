"""What the rest of lwsboot may know of a kind of workload, from its manifest and from a cluster.

A new kind is one module in `kinds/`, and one line in the table of `kinds/__init__.py`. `tests/toys/kind.py` is a whole
example. The module must define two things:

- A subclass of `Workload` (workload.py) with three methods: `templates`, `count` and `pods`. They return the values in
  pods.py.
- `KIND = Kind(...)` (kind.py), with the kind's name, API version, workload class and a sample spec.

The rest is optional. A workload has five topics, each a small class with defaults. Where the controller differs from
those, subclass the topic, and assign it in the workload's `__init__`:

- `workload.ranks` (ranks.py) says how the pods get their ranks, and which groups they form.
- `workload.dns` (dns.py) says how the pods get DNS names.
- `workload.restarts` (restarts.py) says what happens when a pod ends or fails.
- `workload.additions` (additions.py) lists the files, volumes and PodGroups that the controller adds.
- `workload.editing` (editing.py) says where `inject` may edit.

`Kind` also takes the rules of the kind's webhook. If the controller doesn't own its pods directly, or doesn't create
them all at once, give it a subclass of `LiveWorkload` (live.py) for `status`.
"""
