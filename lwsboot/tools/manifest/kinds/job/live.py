"""A Job in a cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from lwsboot.core.controllers.job import INDEX
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, LiveWorkload, outcome_of
from lwsboot.tools.manifest.kinds.job.workload import MAX_INDEXED_PARALLELISM


class LiveJob(LiveWorkload):
    """A workload whose pods are created by Jobs. Here that is the object itself."""

    pod_label = INDEX

    def job_named(self, name: str) -> Data:
        """Returns the Job of this name, which is the creator of some pods."""
        return self.data

    def expected_pods(self) -> Iterator[ExpectedPod]:
        """Yields more pods than the plan has for a Job without `completions`: one for each of its `parallelism`."""
        extra_pods = Counter[str]()
        for expected in super().expected_pods():
            group = expected.group
            yield expected._replace(rank=expected.rank + extra_pods[group])
            spec = self.job_named(expected.creator).get("spec", {})
            if "completions" in spec:
                continue
            for index in range(1, min(spec.get("parallelism", 1), MAX_INDEXED_PARALLELISM)):
                extra_pods[group] += 1
                yield expected._replace(host=f"{expected.creator}-{index}", rank=expected.rank + extra_pods[group])

    def pods_with_hosts(self) -> Iterator[tuple[str, Data]]:
        """Gives pods without an index their hosts in turn, starting with those that haven't failed."""
        pods_by_job = defaultdict(list)
        for pod in self.pods:
            pods_by_job[_owner_name(pod)].append(pod)
        for job_name, pods in pods_by_job.items():
            spec = self.job_named(job_name).get("spec", {})
            host_count = spec.get("completions") or spec.get("parallelism") or 1
            pods.sort(key=lambda pod: (pod["status"].get("phase") == "Failed", pod["metadata"]["creationTimestamp"]))
            for turn, pod in enumerate(pods):
                index = pod["metadata"].get("annotations", {}).get(INDEX, turn % host_count)
                yield f"{job_name}-{index}", pod

    def is_done(self, expected: ExpectedPod) -> bool:
        job = self.job_named(expected.creator)
        index = int(expected.host.rpartition("-")[2])
        outcome = outcome_of(job)
        if outcome and outcome.is_success:
            return True
        completed = job.get("status", {}).get("completedIndexes", "")  # It looks like "1,3-5,7".
        ranges = (text.split("-") for text in completed.split(",") if text)
        return any(int(bounds[0]) <= index <= int(bounds[-1]) for bounds in ranges)

    def creation_delay(self, expected: ExpectedPod) -> CreationDelay | None:
        job = self.job_named(expected.creator)
        spec = job.get("spec", {})
        parallelism = spec.get("parallelism", 1)
        completions = spec.get("completions", 1)
        if parallelism >= completions or job.get("status", {}).get("active", 0) < parallelism:
            return None
        why = f"the Job's parallelism {parallelism} is below its completions {completions}"
        return CreationDelay(why, fix="make them equal", code="parallelism", until_done=True)


def _owner_name(pod: Data) -> str:
    owners = pod["metadata"].get("ownerReferences", [])
    return next((owner["name"] for owner in owners), "")
