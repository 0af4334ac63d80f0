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
