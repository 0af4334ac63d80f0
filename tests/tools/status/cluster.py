"""An API server on loopback that lists what a test puts into it, for states that the one-node cluster can't reach."""

import json
import time
from datetime import datetime, timezone
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import click
import yaml

from lwsboot.tools.status import json_output, text_output
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.connection import connect
from lwsboot.tools.status.discovery import Query, read_target
from lwsboot.tools.status.report import look
from tests.support import lwsboot
from tests.support.manifests import container, job, statefulset

NOW = int(time.time()) - 86400  # The server's clock is a day behind.


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(kind, status, age, **more):
    return {"type": kind, "status": status, "lastTransitionTime": ago(age), **more}


def ended(code, age, lasted=100, **more):
    return {"terminated": {"exitCode": code, "startedAt": ago(age + lasted), "finishedAt": ago(age), **more}}


def _matches(item, labels, fields):
    own = item["metadata"].get("labels", {})
    for term in filter(None, labels.split(",")):
        key, equals, value = term.partition("=")
        if not (own.get(key) == value if equals else (key.lstrip("!") in own) != key.startswith("!")):
            return False
    for path, _, value in (term.partition("=") for term in fields.split(",") if term):
        found = item
        for step in path.split("."):
            found = found.get(step, {})
        if found != value:
            return False
    return True


class FakeCluster:
    def __init__(self, server, folder):
        self.server, server.reply = server, self._reply
        self.items = {"statefulsets": [], "jobs": [], "pods": [], "events": [], "services": []}
        self.logs, self.forbidden, self.broken = {}, set(), set()
        self.config = {
            "current-context": "test",
            "clusters": [
                {
                    "name": "test",
                    "cluster": {
                        "server": f"https://127.0.0.1:{server.env['KUBERNETES_SERVICE_PORT']}",
                        "certificate-authority": "var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
                    },
                }
            ],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "me", "namespace": "team"}}],
            "users": [{"name": "me", "user": {"token": "t0ken"}}],
        }
        self.kubeconfig = folder / "kubeconfig"
        self.save()

    def save(self):
        self.kubeconfig.write_text(yaml.safe_dump(self.config))

    def _reply(self, target):
        path, query = urlsplit(target).path.split("/"), dict(parse_qsl(urlsplit(target).query))
        date = {"Date": datetime.fromtimestamp(NOW, timezone.utc).strftime("%a, %d %b %Y %H:%M:%S GMT")}
        if path[-1] in self.forbidden:
            return 403, {"message": "forbidden"}, date
        if path[-1] in self.broken:
            return 500, {"message": "out of order"}, date
        if path[-1] == "log":
            lines = self.logs.get((path[-2], "previous") if query.get("previous") else path[-2], [])
            tail = "".join(f"{ago(age)} {text}\n" for age, text in lines[-int(query["tailLines"]) :]).encode()
            return 200, tail[: int(query.get("limitBytes", len(tail)))], date
        if path[-2] == "namespaces" and path[-1] != "absent":
            return 200, {"metadata": {"name": path[-1]}}, date
        if path[2] == "batch.volcano.sh":  # Its plural is that of batch/v1.
            path[-1] = f"{path[2]}/{path[-1]}"
        if path[-1] not in self.items:
            return 404, {}, date
        is_ours = "team" in path or path[-1] == "queues"
        selectors = query.get("labelSelector", ""), query.get("fieldSelector", "")
        found = [each for each in self.items[path[-1]] if is_ours and _matches(each, *selectors)]
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(found)))
        return 200, {"items": found[start:end], "metadata": {"continue": str(end) if found[end:] else ""}}, date

    def add(self, plural, item, age=300):
        name = item["metadata"]["name"]
        item["metadata"] |= {"namespace": "team", "uid": f"uid-{name}", "creationTimestamp": ago(age)}
        self.items.setdefault(plural, []).append(item)
        return item

    def group(self, size, name="t", age=300, **fields):
        """A StatefulSet whose pods have all been ready for a while. Returns the pods, to be changed."""
        spec = container(*fields.pop("command", ["serve"]), **fields)
        self.add("statefulsets", statefulset(name, size, spec), age)
        return [self._pod(name, f"{name}-{rank}", spec, age) for rank in range(size)]

    def job(self, size, spec=None, age=300):
        """The same for an Indexed Job."""
        spec = spec or container("train")
        self.add("jobs", job("t", size, spec, backoffLimit=6), age)
        pods = [self._pod("t", f"t-{rank}", spec, age) for rank in range(size)]
        for rank, pod in enumerate(pods):
            pod["metadata"] |= {
                "labels": {"batch.kubernetes.io/job-name": "t", "batch.kubernetes.io/job-completion-index": str(rank)},
                "annotations": {"batch.kubernetes.io/job-completion-index": str(rank)},
                "ownerReferences": [{"kind": "Job", "name": "t"}],
            }
            pod["spec"] |= {"restartPolicy": "Never", "hostname": f"t-{rank}"}
        return pods

    def _pod(self, owner, name, spec, age):
        conditions = [
            condition(kind, "True", age) for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        ]
        state = {"running": {"startedAt": ago(age)}}
        pod = {
            "metadata": {
                "name": name,
                "labels": {"app": owner, "statefulset.kubernetes.io/pod-name": name},
                "ownerReferences": [{"kind": "StatefulSet", "name": owner}],
            },
            "spec": {**spec, "nodeName": f"node-{name}", "restartPolicy": "Always", "subdomain": owner},
            "status": {
                "phase": "Running",
                "podIP": "192.0.2.1",
                "conditions": conditions,
                "containerStatuses": [{"name": "main", "image": "my-image:1", "ready": True, "state": state}],
            },
        }
        return self.add("pods", pod, age)

    def event(self, item, reason, message, age=5, **more):
        involved = {"uid": item["metadata"]["uid"], "name": item["metadata"]["name"], "kind": item.get("kind", "Pod")}
        event = {"involvedObject": involved, "reason": reason, "message": message, "lastTimestamp": ago(age)}
        self.add("events", {"metadata": {"name": "event"}, "type": "Warning", **event, **more})

    def look(self, target="", patience=600, history=None):
        cluster = ApiClient(partial(connect, str(self.kubeconfig), None))
        return look(cluster, Query(*read_target(target), "team"), patience, history)

    def report(self, *arguments, **options):
        return json.loads(json.dumps(json_output.as_json(self.look(*arguments, **options))))

    def verdict(self, **options):
        (group,) = self.report(**options)["groups"]
        return {"state": group["state"], **(group["verdict"] or {})}

    def picture(self):
        return click.unstyle(text_output.as_text(self.look(), 120))

    def status(self, *arguments, **env):
        return lwsboot("status", *arguments, env={"KUBECONFIG": str(self.kubeconfig), **env})


def set_state(pod, state, last=None, unready_for=300, **more):
    """Of its container, which is not ready."""
    pod["status"]["containerStatuses"][0] |= {"ready": False, "state": state, "lastState": last or {}, **more}
    pod["status"]["conditions"][2:] = [condition(kind, "False", unready_for) for kind in ("ContainersReady", "Ready")]


def unschedule(pod):
    del pod["spec"]["nodeName"]
    refusal = condition("PodScheduled", "False", 10, reason="Unschedulable", message="0/3 nodes are available")
    pod["status"] = {"phase": "Pending", "conditions": [refusal]}
