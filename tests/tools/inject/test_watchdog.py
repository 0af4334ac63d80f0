"""`inject --watchdog on`."""

import yaml

from tests.support import lwsboot
from tests.support.manifests import container, lws
from tests.tools.support import text_of

ON = ("inject", "--image", "i:1", "--watchdog", "on", "--stall-after", "2m")


def env_of(text):
    pod = yaml.safe_load(text)["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]
    return {entry["name"]: entry.get("value") for entry in pod["containers"][0].get("env", [])}


def test_it_is_turned_on_once_also_where_lwsboot_is_already():
    plain = lwsboot("inject", "--image", "i:1", stdin=text_of(lws("a", 2, container("torchrun", "x")))).stdout
    assert "LWSBOOT_WATCHDOG" not in plain
    done = lwsboot(*ON, stdin=plain)
    assert env_of(done.stdout).items() >= {"LWSBOOT_WATCHDOG": "on", "LWSBOOT_STALL_AFTER": "2m"}.items()
    assert "the leader's TCP port 9911" in done.stderr
    assert lwsboot(*ON, stdin=done.stdout).stdout == done.stdout


def test_the_containers_own_options_win():
    def injected(option):
        return lwsboot(*ON, stdin=text_of(lws("a", 2, container("lwsboot", "run", option, "--", "torchrun", "x"))))

    assert "LWSBOOT_STALL_AFTER" not in env_of(injected("--stall-after=1h").stdout)
    done = injected("--watchdog=off")
    assert "LWSBOOT_WATCHDOG" not in done.stdout and "left the watchdog off" in done.stderr


def test_its_options_alone_are_refused():
    done = lwsboot("inject", "--stall-after", "2m", stdin="")
    assert done.returncode == 2 and "Add --watchdog on" in done.stderr


def test_a_rank_that_torchrun_ignores_is_no_reason_to_leave_a_job_alone():
    flags = "--nnodes=2 --node_rank=$(LWS_WORKER_INDEX) --rdzv-backend=c10d --rdzv-endpoint=$(LWS_LEADER_ADDRESS):29400"
    done = lwsboot(*ON, stdin=text_of(lws("a", 2, container("torchrun", *flags.split(), "x"))), check=True)
    assert env_of(done.stdout)["LWSBOOT_WATCHDOG"] == "on" and "has no effect" in done.stderr


def test_a_job_that_is_left_alone_gets_a_whole_message():
    flags = "--nnodes=2 --node_rank=$(LWS_WORKER_INDEX) --master-addr=$(LWS_LEADER_ADDRESS)"
    probe = {"exec": {"command": ["lwsboot", "probe", "live", "--fail-on-stall"]}}
    made = lws("a", 2, container("torchrun", *flags.split(), "x", livenessProbe=probe))
    said = lwsboot("inject", "--image=i:1", stdin=text_of(made), check=True).stderr
    assert "`lwsboot plan --explain watchdog-off` shows the fix. To add lwsboot anyway, give --only a." in said
