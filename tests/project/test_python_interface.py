"""lwsboot.api, as programs call it."""

import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import asdict
from datetime import timedelta
from unittest import mock

import pytest

from lwsboot import api
from tests.support import CASES, PATH, REPOSITORY, logs, lwsboot, name_of, refused
from tests.support.manifests import container, lws
from tests.tools.support import text_of

EXAMPLES = [path for path in sorted((REPOSITORY / "examples").glob("*.yaml")) if path.stem != "rbac"]
TELL = """if True:
    import json
    from lwsboot import api
    me = api.%s
    print(json.dumps([me.rank, me.size, me.leader, me.peers, me.leader_address(1234)]))
"""


def in_pod(env, **options):
    with mock.patch.dict(os.environ, env, clear=True):
        return api.current(**options)


def as_json(me):
    return {
        "controller": me.controller,
        "scope": me.scope,
        "rank": me.rank,
        "size": me.size,
        "leader": me.leader,
        "peers": list(me.peers),
        "subgroup": me.subgroup and vars(me.subgroup),
    }


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("lws", "jobset"))][::2])
def test_current_says_what_show_says(case_env, name):
    env = {**case_env(name), "LWSBOOT_API": "off"}
    shown = lwsboot("show", "-o", "json", env=env)
    if shown.returncode:
        with pytest.raises(api.Error) as caught:
            in_pod(env)
        assert caught.value.cause in shown.stderr
    else:
        assert as_json(in_pod(env)).items() <= json.loads(shown.stdout).items()


def test_options_are_those_of_the_command_line(case_env):
    env = case_env("statefulset-ordinals-start")
    me = in_pod(env, size=3, first_ordinal=5, scope=None)
    assert (me.rank, me.size, me.is_leader) == (1, 3, False)
    with refused("the group size is unknown"):
        in_pod(env, api=False)
    with refused("no option 'sise'", "did you mean size?"):
        in_pod(env, sise=3)


@pytest.mark.parametrize("timeout", [100 / 3, 1e-9, float("inf"), timedelta(minutes=1, microseconds=1), 60, "10 min"])
def test_timeouts_as_programs_give_them(lws_env, timeout):
    assert in_pod(lws_env(), timeout=timeout).rank == 1


def test_values_and_errors_can_cross_to_another_process(lws_env):
    me = in_pod(lws_env())
    assert (
        pickle.loads(pickle.dumps(me))
        == me
        == api.Identity(1, 2, name_of(0), (name_of(0), name_of(1)), controller="leaderworkerset")
    )
    assert json.loads(json.dumps(asdict(me)))["peers"] == list(me.peers)
    with pytest.raises(api.Error) as caught:
        in_pod({**lws_env(), "LWSBOOT_RANK": "0"})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.fix) == (type(caught.value), str(caught.value), caught.value.fix)


def test_each_call_asks_the_api_again(case_env):
    env = case_env("job-indexed")
    answers = [api.Error("the API is down", "Try again."), {"completions": 4, "template": {"spec": {}}}]
    with mock.patch("lwsboot.agent.kube.owners.read_spec", side_effect=answers):
        with refused("the API is down"):
            in_pod(env)
        assert in_pod(env).size == 4


def test_outside_a_cluster_it_is_a_group_of_one(tmp_path):
    me = in_pod({"LWSBOOT_FAKE_ROOT": str(tmp_path)})
    assert (me.rank, me.size, me.is_leader, me.leader_address(80)) == (0, 1, True, "localhost:80")


def test_inside_a_workload_it_keeps_the_outer_options_and_is_silent(case_env):
    """The workload has changed RANK, as torchrun does for each of its processes."""
    options = ("--size=3", "--first-ordinal=5", "--framework=torch", "--wait=none")
    workload = ("env", "RANK=11", sys.executable, "-c", f"import os; os.write(2, b'INSIDE')\n{TELL % 'current()'}")
    done = lwsboot("run", *options, "--", *workload, env=case_env("statefulset-ordinals-start"))
    assert json.loads(done.stdout)[:2] == [1, 3]
    assert done.stderr.endswith("INSIDE")


def test_under_local_all_pods_get_one_address_of_this_machine():
    done = lwsboot("local", "--size", 2, "--framework", "none", "--", sys.executable, "-c", TELL % "wait()")
    first, second = sorted(json.loads(line[line.index("[", 1) :]) for line in done.stdout.splitlines())
    assert (first[:4], second[:4]) == tuple([rank, 2, "127.0.0.1", ["127.0.0.1"] * 2] for rank in (0, 1))
    assert first[4] == second[4] != "127.0.0.1:1234"


def test_wait_returns_once_every_peer_is_there(site):
    pod = site(rank=1, size=3)
    pod.dns.records[name_of(0)] = "127.0.1.2"
    for_leader = pod.start("-c", TELL % 'wait("leader")', program=[sys.executable])
    assert json.loads(for_leader.communicate(timeout=60)[0])[:3] == [1, 3, name_of(0)]

    for_all = pod.start("-c", TELL % "wait()", program=[sys.executable])
    logs(for_all, "llm-0-2")
    assert for_all.poll() is None
    pod.dns.records[name_of(2)] = "127.0.1.3"
    assert json.loads(for_all.communicate(timeout=60)[0])[3] == [name_of(rank) for rank in range(3)]


def test_a_timeout_names_the_missing_pod(site):
    code = "from lwsboot import api\ntry: api.wait(timeout=1)\nexcept api.WaitTimeoutError as error: print(error)"
    assert "llm-0" in site().start("-c", code, program=[sys.executable]).communicate(timeout=60)[0]


@pytest.mark.parametrize("path", [*EXAMPLES[::3], REPOSITORY / "docs/broken.yaml"], ids=lambda path: path.name)
def test_plan_gives_what_the_command_gives(path):
    printed, plan = json.loads(lwsboot("plan", path, "-o", "json").stdout), api.plan(path)
    assert [vars(each) for each in plan.findings] == printed["findings"]
    for pod, theirs in zip(plan.pods, printed["pods"], strict=True):
        ours = {**vars(pod), **as_json(pod.identity), "command": pod.command and list(pod.command)}
        assert all(theirs[key] == value for key, value in ours.items() if key != "identity")


def test_plan_takes_text_and_hides_secrets():
    pod = container("torchrun", "x", "--key=$(API_KEY)", env=[{"name": "API_KEY", "value": "hunter2hunter2"}])
    text = "\ufeff" + text_of(lws("a", 2, pod))
    plan = api.plan(text=text, namespace="ml")
    assert [(each.name, each.namespace, each.preview) for each in plan.pods] == [
        ("a-0", "ml", True),
        ("a-0-1", "ml", True),
    ]
    assert ([each.code for each in plan.findings], plan.errors) == (["runs-alone"], ())
    assert "hunter2" not in repr(plan)
    assert api.plan(text=text, ignore=["runs-alone"]).findings == ()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.plan(), "nothing to plan"),
        (lambda: api.plan("no-such.yaml"), "can't read no-such.yaml"),
        (lambda: api.plan(text="a: ["), "<text>:"),
        (lambda: api.plan(text="", ignore=["runs-along"]), "did you mean runs-alone?"),
        (lambda: api.plan(text="kind: Deployment"), "no workload"),
        (lambda: api.wait("none"), "can't wait for 'none'"),
        (lambda: api.wait(wait="none"), "no effect"),
    ],
)
def test_bad_input_raises_error(call, cause):
    with refused(cause):
        call()


def test_importing_it_loads_no_dry_run_and_changes_no_signal():
    code = """if True:
        import signal, sys
        before = [signal.getsignal(number) for number in signal.valid_signals()]
        from lwsboot import api
        api.wait()
        assert before == [signal.getsignal(number) for number in signal.valid_signals()]
        assert not {"yaml", "lwsboot.tools.plan"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", code], env={"PATH": PATH}, check=True)


def test_the_manual_lists_every_name_and_its_examples_run():
    page = (REPOSITORY / "docs/reference/python.md").read_text()
    assert [name for name in api.__all__ if f"`{name}" not in page] == []
    examples = [code for code in re.findall(r"(?s)```python\n(.*?)```", page) if "jax" not in code]
    assert len(examples) == 2
    for code in examples:
        subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, env={"PATH": PATH}, check=True)
