"""The Incident, which the monitor writes and `status` reads. It is stored data: a later release must read all of it.

Version 1 is the CRD's `v1`. A field may be added to it, but none may be renamed or change its meaning.
"""

from collections.abc import Sequence
from datetime import datetime, timezone
from math import inf
from typing import Any, NamedTuple

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.objects import seconds

GROUP = "monitor.lwsboot"
INCIDENTS = Resource(f"{GROUP}/v1", "incidents")
JOB_LABEL = f"{GROUP}/job"

# The types of incident.
FAILURE = "failure"
STALL = "stall"
STUCK_START = "stuck-start"


class JobReference(NamedTuple):
    """The job that an incident is about, as `status` names it."""

    kind: str
    namespace: str
    name: str
    uid: str


class Incident(NamedTuple):
    """One failure, stall or stuck start of one group."""

    name: str
    job: JobReference
    group: str  # It is empty if all of the job's groups fail together.
    type: str
    time: float
    code: str
    pod: str | None
    node: str | None
    message: str
    fix: str = ""
    lines: Sequence[str] = ()
    seconds_lost: int | None = None  # It is None until the job runs again.
    repeats: int = 0  # Later incidents of the job that came too fast to be written.
    last_repeat: float = 0
    exits: Sequence[str] = ()  # A checksum of each container exit that is part of it.

    @property
    def is_open(self) -> bool:
        """Whether the group has not run again since."""
        return self.seconds_lost is None

    @property
    def ended_at(self) -> float:
        """The time at which the group ran again. It is infinite while the incident is open."""
        if self.seconds_lost is None:
            return inf
        return self.time + self.seconds_lost


def timestamp(time: float) -> str:
    """Returns the time as the API writes it."""
    return datetime.fromtimestamp(time, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def as_object(incident: Incident) -> Data:
    """Returns the Incident for the API. It has no owner, so that it outlives its job."""
    job = incident.job
    spec = {
        "job": {"kind": job.kind, "name": job.name, "uid": job.uid},
        "group": incident.group,
        "type": incident.type,
        "time": timestamp(incident.time),
        "code": incident.code,
        "pod": incident.pod,
        "node": incident.node,
        "message": incident.message,
        "fix": incident.fix,
        "lines": list(incident.lines),
        "exits": list(incident.exits),
        **later_fields(incident),
    }
    return {
        "apiVersion": INCIDENTS.api_version,
        "kind": "Incident",
        "metadata": {"name": incident.name, "namespace": job.namespace, "labels": {JOB_LABEL: label_for(job.name)}},
        "spec": {key: value for key, value in spec.items() if value is not None},
    }


def later_fields(incident: Incident) -> Data:
    """Returns the fields of the spec that change after the Incident has been written."""
    fields: Data = {}
    if not incident.is_open:
        fields["secondsLost"] = incident.seconds_lost
    if incident.repeats:
        fields |= {"repeats": incident.repeats, "lastRepeat": timestamp(incident.last_repeat)}
    return fields


def label_for(name: str) -> str:
    """Returns as much of a job's name as a label can hold."""
    return name[:63].rstrip("-.")


def from_object(data: Data) -> Incident | None:
    """Returns None for an object that no monitor has written."""
    try:
        spec = data["spec"]
        job = spec["job"]
        return Incident(
            name=data["metadata"]["name"],
            job=JobReference(str(job["kind"]), data["metadata"]["namespace"], str(job["name"]), str(job["uid"])),
            group=str(spec.get("group", "")),
            type=str(spec["type"]),
            time=seconds(spec["time"]),
            code=str(spec["code"]),
            pod=_optional_text(spec.get("pod")),
            node=_optional_text(spec.get("node")),
            message=str(spec["message"]),
            fix=str(spec.get("fix", "")),
            lines=[str(line) for line in spec.get("lines", [])],
            seconds_lost=int(spec["secondsLost"]) if "secondsLost" in spec else None,
            repeats=int(spec.get("repeats", 0)),
            last_repeat=seconds(spec.get("lastRepeat")),
            exits=[str(checksum) for checksum in spec.get("exits", [])],
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def _optional_text(value: Any) -> str | None:
    if not value:
        return None
    return str(value)
