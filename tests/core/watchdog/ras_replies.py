"""Replies of NCCL's RAS service, with the fields that its src/ras/client_support.cc writes."""

import json

OPERATIONS = ("Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce")


def reply(*communicators, missing=()):
    """Each communicator maps (host, pid) to its counts. `missing` don't answer in the first."""
    entries = []
    for index, counts in enumerate(communicators):
        ranks = [
            {
                **_rank(rank, process),
                "status": {"init_state": 0, "async_error": 0, "abort_flag": False},
                "collective_counts": dict.fromkeys(OPERATIONS, 0) | own,
            }
            for rank, (process, own) in enumerate(counts.items())
        ]
        status = {"unresponsive": True, "considered_dead": False}
        absent = [{**_rank(9, process), "status": status} for process in missing if not index]
        entries.append({"hash": hex(index), "secondary_hash": "0x1:0x2", "ranks": ranks, "missing_ranks": absent})
    return "OK\nOK\n" + json.dumps({"nccl_version": "2.29.7", "communicators": entries}, indent=2)


def _rank(rank, process):
    return {"rank": rank, "host": process[0], "pid": process[1], "cuda_dev": 0, "nvml_dev": 0}
