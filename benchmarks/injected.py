"""Counts what `inject` makes of manifests.

    python -m benchmarks.injected FOLDER...

It lists each container that runs a known launcher, with what `inject` said if it isn't in a whole job afterwards.
"""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import LWSBOOT
from lwsboot import api
from lwsboot.tools.inject.injection import Injection
from lwsboot.tools.plan.container import PlannedContainer


def containers(text: str) -> dict[tuple[str, str, str], PlannedContainer]:
    found = (container for workload in Injection.plan_of(text)[1] for container in workload.containers)
    return {(each.workload.title, each.template.title, each.name): each for each in found}


def inject(text: str, *options: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([LWSBOOT, "inject", "--image=i", *options], input=text, capture_output=True, text=True)


def outcomes(text: str) -> Iterator[tuple[str, str]]:
    wanted = [key for key, each in containers(text).items() if each.launchers or each.runs_jax]
    done = inject(text) if wanted else None
    after = containers(done.stdout) if done and done.stdout and not api.plan(text=done.stdout).errors else {}
    for key in wanted:
        assert done
        call = after[key].lwsboot_call if key in after else None
        if call and any(launch.roll_call for launch in after[key].launches):
            yield "of all, with the roll call", ""
        if not call:
            yield "left", " ".join(line for line in done.stderr.splitlines() if "left " in line or "error" in line)
        elif call.in_script:
            yield "inside its script", ""
        elif any(each.in_script for launch in after[key].launches for each in launch.parsed_command.calls):
            yield "around its script", " ".join(line for line in done.stderr.splitlines() if "whole script" in line)
        else:
            yield "in its command", ""


def main(folders: list[str]) -> None:
    counts: Counter[str] = Counter()
    for path in (path for folder in folders for path in sorted(Path(folder).glob("*.yaml"))):
        text = path.read_text(encoding="utf-8")
        for outcome, remark in outcomes(text):
            counts[outcome] += 1
            print(f"{outcome}\t{path.name}\t{remark}")
        simplified = inject(text, "--in-image", "--simplify")
        if "removed from" in simplified.stderr:
            before, after = (f"{len(each.splitlines())} lines, {len(each)} bytes" for each in (text, simplified.stdout))
            removed = " ".join(line for line in simplified.stderr.splitlines() if "removed from" in line)
            print(f"simplified\t{path.name}\t{before} -> {after}\t{removed}")
    for outcome, count in counts.most_common():
        print(f"{count}\t{outcome}")


if __name__ == "__main__":
    main(sys.argv[1:])
