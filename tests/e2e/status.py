"""Calls `lwsboot status` on the real cluster."""

import json
import os

import yaml

from tests.support import eventually, lwsboot

EXIT_CODES = {"running": 0, "finished": 0, "stuck": 1, "failing": 1, "starting": 3}


def status(ns, *arguments, kubeconfig=None):
    return lwsboot("status", "-n", ns.name, *arguments, env={"KUBECONFIG": str(kubeconfig or os.environ["KUBECONFIG"])})


def report(ns, *arguments, kubeconfig=None):
    done = status(ns, *arguments, "-o", "json", kubeconfig=kubeconfig)
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    codes = {EXIT_CODES[group["state"]] for group in found["groups"]}
    assert done.returncode == (1 if 1 in codes else max(codes, default=0)), done
    return found


def gist(group):
    """A Job's pod by its hostname."""
    verdict = group["verdict"] or {}
    pod = verdict.get("pod")
    is_made = any(each["name"] == pod and each["stage"] != "not-created" for each in group["pods"])
    return (
        group["state"],
        verdict.get("code"),
        pod[:-6] if is_made and group["kind"] in ("Job", "JobSet", "TrainJob") else pod,
    )


def comes_to(ns, expected, *arguments, kubeconfig=None, timeout=180, with_log=False):
    """Waits until the groups, by their names, have these gists. Returns the groups by name, and the report.

    `with_log` also waits for each verdict to have log lines. In a crash loop, the kubelet may remove a run and its log
    a moment before the API shows the next run.
    """
    seen = []

    def look():
        seen.append(report(ns, *arguments, kubeconfig=kubeconfig))
        groups = {
            f"{each['name']}/{each['group']}" if each["kind"] == "JobSet" else each["group"]: each
            for each in seen[-1]["groups"]
        }
        if {name: gist(group) for name, group in groups.items()} != expected:
            return None
        if with_log and not all(group["verdict"]["lines"] for group in groups.values()):
            return None
        return groups

    try:
        return eventually(look, timeout, 0.5), seen[-1]
    except AssertionError:
        print(json.dumps(seen[-1:], indent=1), status(ns, *arguments, kubeconfig=kubeconfig).stdout)
        raise


def kubeconfig_with(ns, path, user):
    config = json.loads(ns.kubectl("config", "view", "--minify", "--flatten", "--raw", "-o", "json"))
    config["users"][0]["user"] = user
    path.write_text(yaml.safe_dump(config))
    return path


def account(ns, folder, *role):
    """The kubeconfig of a new service account. `role` is given to `kubectl create rolebinding`."""
    ns.kubectl("create", "serviceaccount", "reader")
    ns.kubectl("create", "rolebinding", "reader", *role, f"--serviceaccount={ns.name}:reader")
    return kubeconfig_with(ns, folder / "reader", {"token": ns.kubectl("create", "token", "reader").strip()})
