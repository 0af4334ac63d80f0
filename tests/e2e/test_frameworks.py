import json
import re
import subprocess
import sysconfig

import pytest

from lwsboot.agent.late_values import bind
from tests.e2e.examples import example, on_cpus, prerequisites
from tests.e2e.hosts import run_locally, run_on_two_hosts
from tests.e2e.kube import THEN_STAY, VENVS, WORKLOADS, lasting_lws, pod, pod_spec
from tests.support import REPOSITORY, eventually, lws_case, prepare, write_pod
from tests.support.manifests import job, service, statefulset

IMAGE = "lwsboot-pytorch:test"
heavy = pytest.mark.heavy
VLLM_ON_CPU = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "TORCHDYNAMO_DISABLE": "1"}
MODEL = [str(VENVS / "vllm/model"), "--served-model-name", "m", "--enforce-eager", "--max-model-len", "128"]
COMPLETE = """
import json, urllib.request
body = json.dumps({"model": "m", "prompt": "One, two, three, four,", "max_tokens": 1, "temperature": 0}).encode()
request = urllib.request.Request("http://127.0.0.1:8000/v1/completions", body, {"Content-Type": "application/json"})
print(json.load(urllib.request.urlopen(request, timeout=100))["choices"][0]["text"])
"""


def vllm_pod(arguments):
    probe = {
        "exec": {"command": ["lwsboot", "probe", "ready", "--path", "/health"]},
        "periodSeconds": 5,
        "timeoutSeconds": 10,
    }
    return pod_spec(
        None,
        "lwsboot-vllm:test",
        "vllm",
        VLLM_ON_CPU,
        podinfo=False,
        container={"args": arguments, "readinessProbe": probe},
    )


def assert_completes(ns, host):
    def ready():
        for each in ns.pods().values():
            assert each["status"]["phase"] != "Failed"
            assert not any(status["restartCount"] for status in each["status"].get("containerStatuses", []))
        return ns.is_ready(host)

    eventually(ready, 480, 2)
    assert ns.execute(host, "python", "-c", COMPLETE).strip() == "five"


@heavy
@pytest.mark.parametrize(
    "layout",
    [
        "-tp $(LWSBOOT_NUM_PODS)",
        "-dp 2 --api-server-count 1",
        "-dp 2 -dpl 1 --api-server-count 1",
    ],
    ids=["tensor", "data", "data-spelt-out"],
)
def test_vllm_answers_from_two_pods(ns, layout):
    ns.apply(service("vllm", clusterIP=None, ports=[{"port": 8000}]))  # Its link sets a VLLM_PORT that vLLM refuses.
    ns.apply(lasting_lws("llm", 2, vllm_pod([*MODEL, *layout.split()])))
    assert_completes(ns, "llm-0")
    assert ns.is_ready("llm-0-1")


def small_vllm(name, gpus, sizes=None):
    """Tensor parallel across the pods, since pipeline parallelism fails in vLLM's CPU build."""
    changes = {
        "Qwen/Qwen3-235B-A22B": ", ".join(map(json.dumps, MODEL)),
        f'-tp, "{gpus}", -pp, $(LWSBOOT_NUM_PODS)': '-tp, $(LWSBOOT_NUM_PODS), -pp, "1"',
        **(sizes or {}),
    }
    return on_cpus(example(name, changes), "lwsboot-vllm:test", "vllm", env=VLLM_ON_CPU)


@heavy
def test_the_vllm_example_answers(ns):
    objects = small_vllm("vllm-lws.yaml", gpus=8)
    ns.apply(*prerequisites(objects, ns.name), *objects)
    assert_completes(ns, "llm-0")
    eventually(lambda: ns.is_ready("llm-0-1"), 60, 1)
    (api,) = [each for each in ns.get("endpointslices") if each["metadata"]["generateName"] == "llm-api-"]
    assert [endpoint["targetRef"]["name"] for endpoint in api["endpoints"]] == ["llm-0"]


@heavy
def test_the_volcano_example_answers(ns, volcano):
    ns.apply(*small_vllm("volcano-lws.yaml", gpus=4, sizes={"replicas: 2": "replicas: 1", "size: 4": "size: 2"}))
    ns.place(2)
    (gang,) = ns.get("podgroups")
    assert gang["metadata"]["annotations"] == {"volcano.sh/sla-waiting-time": "10m", "volcano.sh/preemptable": "false"}
    ns.wait_for_log("gang-0", "Application startup complete", 480)
    assert_completes(ns, "gang-0")


@heavy
def test_vllm_starts_on_a_ray_cluster_of_both_pods(ns):
    """As far as the CPU build goes: it has no Ray executor."""
    ns.apply(lasting_lws("llm", 2, vllm_pod([*MODEL, "-tp=2", "--distributed-executor-backend=ray"])))
    log = ns.wait_for_log("llm-0", "current platform cpu does not support ray", 300)
    assert log.index("for 2 Ray nodes") < log.index("lwsboot: running vllm serve")


@heavy
def test_vllm_image_still_serves_without_a_group(ns):
    ns.apply(pod("lone", vllm_pod(["--model", *MODEL])))
    assert_completes(ns, "lone")


@heavy
@pytest.mark.parametrize(
    ("venv", "arguments", "world"),
    [
        ("jax", "--framework jax -- python /workloads/jax_sum.py", 2),
        ("torch", "--framework torch -- python /workloads/all_reduce.py", 2),
        ("torch", "-- torchrun --nproc-per-node 2 --rdzv-backend c10d /workloads/all_reduce.py", 4),
        ("launchers", "--framework lightning -- python /workloads/lightning_sum.py", 4),
        ("launchers", "-- accelerate launch --cpu --num_processes 2 /workloads/all_reduce.py", 2),
        ("launchers", "-- accelerate launch --multi_gpu --num_processes 4 /workloads/all_reduce.py", 4),
        ("launchers", "--slots 2 -- deepspeed /workloads/all_reduce.py", 4),
    ],
    ids=["jax", "env", "c10d", "lightning", "accelerate-cpu", "accelerate", "deepspeed"],
)
def test_sum_across_pods(ns, venv, arguments, world):
    ns.apply(
        service("s"),
        job("s", 2, pod_spec([*THEN_STAY, "lwsboot", "run", "--size", "2", *arguments.split()], IMAGE, venv)),
    )
    logs = "".join(ns.wait_for_log(f"s-{rank}", "EXIT=0", 240) for rank in range(2))
    for rank in range(world):
        assert f"RESULT rank={rank} world={world} sum={world * (world + 1) // 2}" in logs


@heavy
def test_ray_runs_a_task_on_every_node(ns):
    command = [*THEN_STAY, "lwsboot", "run", "--framework", "ray", "--", "python", "/workloads/ray_everywhere.py"]
    ns.apply(lasting_lws("r", 3, pod_spec(command, IMAGE, "ray")))
    ns.wait_for_log("r-0", "RESULT ranks [0, 1, 2]", 240)


@heavy
def test_local_ends_with_the_ray_driver():
    output = run_locally("ray", "--size", "2", "--framework", "ray", "--", "python", WORKLOADS / "ray_everywhere.py")
    assert "RESULT ranks [0, 1]" in output


@heavy
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_mpirun_starts_ranks_where_the_hostfile_says(ns, mpi):
    """A small remote shell stands in for sshd, which is out of scope."""
    launcher = {
        "openmpi": "--allow-run-as-root --bind-to none --prtemca plm_ssh_agent /workloads/remote_shell.py",
        "mpich": "-launcher rsh -launcher-exec /workloads/remote_shell.py -localhost $LWSBOOT_POD_IP",
    }[mpi]
    script = f"""
        [ $LWSBOOT_RANK = 0 ] || exec /workloads/remote_shell.py --serve
        mpirun {launcher} -n 4 sh -c 'echo RESULT $OMPI_COMM_WORLD_RANK$PMI_RANK `hostname`'
    """
    command = [
        *THEN_STAY,
        "lwsboot",
        "run",
        "--size",
        "2",
        "--slots",
        "2",
        "--out",
        "/tmp/mpi",
        "--",
        "sh",
        "-c",
        script,
    ]
    ns.apply(service("m"), statefulset("m", 2, pod_spec(command, IMAGE, mpi)))
    results = sorted(line for line in ns.wait_for_log("m-0", "EXIT=0").splitlines() if line.startswith("RESULT"))
    assert results == ["RESULT 0 m-0", "RESULT 1 m-0", "RESULT 2 m-1", "RESULT 3 m-1"]


def test_jax_starts_from_the_two_lines_in_the_manual():
    code = re.search(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/reference/python.md").read_text())[1]
    code += "from jax.experimental.multihost_utils import process_allgather\n"
    code += "print('RESULT', jax.process_index(), process_allgather(jax.numpy.array(me.rank + 1)).sum())"
    with_lwsboot = f"import sys; sys.path += {[str(REPOSITORY), sysconfig.get_path('purelib')]}\n"
    output = run_locally("jax", "--size", "2", "--framework", "none", "--", "python", "-c", with_lwsboot + code)
    assert "RESULT 0 3" in output and "RESULT 1 3" in output


@pytest.mark.parametrize(
    ("venv", "framework", "script"),
    [("torch", "torch", "all_reduce.py"), pytest.param("jax", "jax", "jax_sum.py", marks=heavy)],
)
@pytest.mark.parametrize("roll_call", ["off", "on"])
def test_over_ipv6_only(tmp_path, venv, framework, script, roll_call):
    arguments = ["--roll-call", roll_call, "--framework", framework, "--", "python", WORKLOADS / script]
    for rank, log in enumerate(run_on_two_hosts(tmp_path, venv, arguments, ["2001:db8::1", "2001:db8::2"])):
        assert f"RESULT rank={rank} world=2 sum=3" in log, log


@pytest.mark.parametrize("roll_call", ["off", "on"])
def test_host_network_with_two_interfaces(tmp_path, roll_call):
    arguments = [
        f"--roll-call={roll_call}",
        "--framework",
        "torch",
        "--",
        "sh",
        "-c",
        f"echo $GLOO_SOCKET_IFNAME $LWSBOOT_POD_IP; python {WORKLOADS}/all_reduce.py",
    ]
    for rank, log in enumerate(
        run_on_two_hosts(tmp_path, "torch", arguments, ["192.0.2.1", "192.0.2.2"], host_network=True)
    ):
        assert f"eth1 192.0.2.{rank + 1}\n" in log
        assert f"RESULT rank={rank} world=2 sum=3" in log, log


@pytest.mark.parametrize(
    ("address", "expected"), [("192.0.2.1", "192.0.2.1:20000"), ("2001:db8::1", "[2001:db8::1]:20000")]
)
def test_sglangs_own_parser_accepts_the_flags(tmp_path, address, expected):
    launch = prepare(write_pod(tmp_path, lws_case(1, 2)), "python -m sglang.launch_server --model-path m --tp 4")
    flags = bind(launch, {launch.group.leader.name: address}).command[3:]
    parser = [VENVS / "sglang/bin/python", WORKLOADS / "sglang_parse.py", *flags]
    parsed = json.loads(subprocess.run(["unshare", "--net", *parser], capture_output=True, check=True).stdout)
    assert parsed == {"dist_init_addr": expected, "nnodes": 2, "node_rank": 1, "tp_size": 4}
