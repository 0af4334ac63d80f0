"""Plants faults in working manifests, and counts those that `plan` finds.

    python -m benchmarks.planted FOLDER...

Whether a fault that isn't found breaks its job takes a reader, so those are listed.
"""

import copy
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from lwsboot import api

Data = dict[str, Any]
KINDS = ("LeaderWorkerSet", "DisaggregatedSet", "JobSet", "Job", "StatefulSet")
GPU = "nvidia.com/gpu"
RANK = "LWS_WORKER_INDEX|JOB_COMPLETION_INDEX"


def mappings(data: object) -> Iterator[Data]:
    if isinstance(data, dict):
        yield data
    for child in list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from mappings(child)


def rewrite(data: object, pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> None:
    """In commands and variables. A command's words are joined, since a flag's value may be the next one."""
    for each in mappings(data):
        for key in ("command", "args"):
            if isinstance(each.get(key), list):
                each[key] = re.sub(pattern, replacement, "\0".join(map(str, each[key]))).split("\0")
        if isinstance(each.get("value"), str):
            each["value"] = re.sub(pattern, replacement, each["value"])


def reference(names: str) -> str:
    return rf"\$\((?:{names})\)|\$\{{(?:{names})(?::?-[^}}]*)?\}}|\$(?:{names})\b"


def is_several(count: object) -> bool:
    """A count may be a placeholder."""
    return isinstance(count, int) and count > 1


def a_pod_more(workload: Data) -> None:
    for each in mappings(workload):
        if "workerTemplate" in each and is_several(each.get("size")):
            each["size"] += 1
        elif is_several(each.get("completions")):
            each["completions"] = each["parallelism"] = each["completions"] + 1
    if workload["kind"] == "StatefulSet":
        workload["spec"]["replicas"] += 1


def half_the_gpus(workload: Data) -> None:
    for each in {id(each): each for each in mappings(workload)}.values():
        if str(each.get(GPU)).isdigit() and int(each[GPU]) > 1:
            each[GPU] = int(each[GPU]) // 2


def a_fixed_rank(workload: Data) -> None:
    rewrite(workload, reference(RANK), "0")
    rewrite(workload, rf"(?<![\w'\"{{(])(?:{RANK})(?= *[*+])", "0")  # In arithmetic.
    for each in mappings(workload):
        path = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
        if re.search(r"(worker|completion|pod)-index", path) and each["name"] != "LWS_WORKER_INDEX":
            del each["valueFrom"]
            each["value"] = "0"


def a_wrong_leader(workload: Data) -> None:
    """As after a rename."""
    rewrite(workload, reference("LWS_LEADER_ADDRESS"), "old-0.old")
    rewrite(workload, rf"\b{re.escape(workload['metadata'].get('name', '?'))}(?=[-\w]*-0\.)", "old")


def a_workers_flag(workload: Data) -> None:
    """The first parallel size or rendezvous port, where workers have a template of their own."""
    flag = r"(-tp|--tp(-size)?|--tensor.parallel.size|--data.parallel.size|--dist-init-addr[= \0]+\S+?|--address=\S+?)"
    for each in mappings(workload):
        if "leaderTemplate" in each:
            each["workerTemplate"] = worker = copy.deepcopy(each["workerTemplate"])
            rewrite(worker, rf"({flag}[= :\0]+\"?)([0-9]+)", lambda match: f"{match[1]}{int(match[4]) * 2}")


FAULTS = (a_pod_more, half_the_gpus, a_fixed_rank, a_wrong_leader, a_workers_flag)


def said(plan: api.Plan) -> set[tuple[str, str]]:
    return {(each.code, each.message) for each in plan.findings}


def outcomes(path: Path) -> Iterator[tuple[str, str, str]]:
    """For each fault that can be planted: its name, the outcome, and what `plan` said."""
    objects = [each for each in yaml.safe_load_all(path.read_text(encoding="utf-8")) if isinstance(each, dict)]
    before = api.plan(text=yaml.safe_dump_all(objects))
    for fault in FAULTS:
        changed = copy.deepcopy(objects)
        for workload in (each for each in changed if each.get("kind") in KINDS):
            fault(workload)
        if changed != objects:
            after = api.plan(text=yaml.safe_dump_all(changed))
            # An old finding whose numbers have changed is no find.
            codes = {code for code, _ in said(after)} - {code for code, _ in said(before)}
            codes |= {each.code for each in after.errors} - {each.code for each in before.errors}
            missed = dict.fromkeys(each.what for each in after.not_checked)
            outcome = "found" if codes else "not checked" if missed else "silent"
            yield fault.__name__.replace("_", " "), outcome, ", ".join(sorted(codes) or missed)


def main(folders: list[str]) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for path in (path for folder in folders for path in sorted(Path(folder).glob("*.yaml"))):
        for fault, outcome, remark in outcomes(path):
            counts[fault, outcome] += 1
            print(f"{outcome}\t{fault}\t{path.name}\t{remark}")
    for (fault, outcome), count in sorted(counts.items()):
        print(f"{count}\t{fault}\t{outcome}")


if __name__ == "__main__":
    main(sys.argv[1:])
