"""A reward function for verl, whose score is the number of nodes in the Ray cluster on which it runs."""

import ray


def compute_score(*_):
    return sum(node["Alive"] for node in ray.nodes())
