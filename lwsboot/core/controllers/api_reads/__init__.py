"""What a controller makes of the objects that lwsboot reads from the API. Most pods start without any of this.

A controller may have these functions, each of which is a field of `Controller`:

- `options_from(spec, pod, options)` returns the options that the owner's spec settles.
- `fewest_pods(pod)` returns the fewest pods that the group can have, judging by this pod's index.
- `find_peer(pod, group, peer)` returns how to ask for a peer's pod.
- `why_not_created(spec, group, peer)` returns what in the owner's spec keeps a peer from being created.
- `sizes_in(peers_pod)` returns the group sizes for which a peer's pod was made.
- `other_start(pod, peers_pod)` returns why a peer's pod belongs to another start of the group.

The four most common controllers keep them in this package, so that their pods don't load them.
"""
