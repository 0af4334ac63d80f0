"""Each parser that the project wrote, behind a function of bytes. Only lwsboot's own Error may come out of one."""

import io
import json
import random
from contextlib import redirect_stderr, suppress

import click

from lwsboot.agent.connections.codec import MessageBuffer, ProtocolError
from lwsboot.agent.connections.server import Connection
from lwsboot.agent.pod.etc_files import parse_hosts, parse_resolv_conf
from lwsboot.agent.roll_call import messages, verdicts
from lwsboot.agent.roll_call.progress import ProgressLog
from lwsboot.agent.roll_call.registry import Registration, Registry
from lwsboot.agent.watchdog.messages import CODEC as WATCHDOG_CODEC
from lwsboot.agent.watchdog.messages import ReportReply
from lwsboot.core import downward, gates, options, pipeline
from lwsboot.core.base import limits
from lwsboot.core.base.encoding import decode, encode
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.command.calls import read
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.framework_table import PROGRAMS
from lwsboot.core.model.fingerprint import Fingerprint, RollCallVerdict
from lwsboot.core.model.options import Setting
from lwsboot.core.model.pod import Pod
from lwsboot.core.model.roll_call import DEFAULT_PORT
from lwsboot.core.option_table import SPECS
from lwsboot.core.render import env_file, json_output, table
from lwsboot.core.roll_call import fingerprint
from lwsboot.core.system.background import Deadline
from lwsboot.core.watchdog import nccl_ras, servers, stacks
from lwsboot.core.watchdog.comparison import PodView, find_stall
from lwsboot.tools import lint
from lwsboot.tools.inject.injection import Injection
from lwsboot.tools.inject.simplify import simplified
from lwsboot.tools.inject.steps import InjectOptions, inject
from lwsboot.tools.lint import coverage
from lwsboot.tools.manifest import loading, yaml_parser
from lwsboot.tools.plan import overview
from lwsboot.tools.plan.admission import admit_with_placeholders
from lwsboot.tools.plan.workload_plan import plan_workload
from lwsboot.tools.reporting import github
from lwsboot.tools.reporting.excerpts import Excerpts
from lwsboot.tools.reporting.text import report
from lwsboot.tools.stacks import shell_probe
from tests.core.shell.scripts import ENV as SCRIPT_ENV
from tests.core.shell.scripts import Writer
from tests.core.watchdog.ras_replies import reply
from tests.core.watchdog.test_comparison import pod as stand_in_pod
from tests.core.watchdog.test_one_pod import SGLANG, VLLM
from tests.support import CASES, DATA, REPOSITORY, lws_case

WORKER = lws_case(1, 2)


def no_api(owner):
    raise Error("no API")


def pod_of(case):
    return Pod(case["hostname"], case["env"], parse_hosts(case["etc_hosts"]), parse_resolv_conf(case["resolv_conf"]))


THREE = pipeline.derive(pod_of(lws_case(0, 3)), {}, None, no_api).group


def derive(flags=None, command=None, **changes):
    with suppress(Error):
        launch = pipeline.derive(pod_of(WORKER)._replace(**changes), flags or {}, command, no_api)
        assert all(is_dns_label(label) for peer in launch.group.members[:3] for label in peer.name.split("."))
        encode(json.dumps(json_output.as_json(launch)))
        assert (
            len(json.dumps(fingerprint.of(launch))) < limits.ROLL_CALL_MESSAGE_BYTES - 4096
        )  # The rest of a check-in.
        for text in (
            table.as_table(launch, gates.describe(launch)),
            env_file.as_shell(launch),
            env_file.as_dotenv(launch),
        ):
            assert text.replace("\n", "").isprintable()


def downward_api(data):
    with suppress(Error):
        pairs = downward.parse(decode(data), "f")
        for value in pairs.values():
            encode(value)
        derive(labels=pairs, annotations=pairs, env={})
        derive(annotations=pairs)


def hosts(data):
    derive({"size": "2"}, hosts=parse_hosts(decode(data)), env={})
    derive({"scope": "pod"}, hosts=parse_hosts(decode(data)))


def resolv_conf(data):
    derive(resolv=parse_resolv_conf(decode(data)), hosts=parse_hosts(""))


def option_values(data):
    """Durations, and every other option's syntax."""
    text = decode(data).replace("\0", "")
    for name in SPECS:
        with suppress(Error):
            assert options.parse({name: Setting(text, name)}).timeout >= 0
    derive({"framework": "tensorflow", "tf-roles": text})


def command_line(data):
    words = decode(data).split("\0")
    derive(command=words)
    derive({"framework": "auto,ray", "on-conflict": "warn"}, words)


def scripts(data):
    """The shell's reader raises nothing at all. The script is a file too, so that it can source itself."""
    text = decode(data).replace("\0", "")
    for absence in ("sure", "likely", "unknown"):
        script_context = ScriptContext(
            SCRIPT_ENV, lambda name, absence=absence: absence, {"/work/s.sh": text}.get, "/work", "llm-0"
        )
        for call in read(["bash", "-c", text, "sh", "one"], script_context).calls:
            assert not any("\0" in word for word in (*call.words, *call.assigned.values()))
            assert not call.place or len(call.place.offsets) == len(call.words)


def manifests(data):
    with suppress(Error):
        text = loading.decode(data, "f")
        admitted = admit_with_placeholders(objects := list(loading.objects(yaml_parser.parse(text, "f"))))
        if sum(workload.count() for workload in admitted.workloads) > 40:  # Larger ones are only slower.
            return
        planned, shown = [], []
        for workload in admitted.workloads:
            summary = overview.Overview(workload)
            planned.append(plan_workload(workload, admitted.related, summary.add))
            shown.append(summary.text())
        findings, checks = lint.findings(admitted, planned), coverage.checks(admitted, planned)
        shown.append(click.unstyle(report(findings, checks, Excerpts({"f": text}, objects), verbose=True)))
        shown.append(github.report(findings, checks, verbose=True))
        assert "".join(shown).replace("\n", "").isprintable()
        once = Injection(text, "f", "i", ()).run()
        twice = Injection(once, "f", "i", ()).run()
        if all(finding.code != "duplicate-entry" for finding in findings):  # An edit finds its container by name.
            assert twice == once
        simplified(once, "f", (), lambda line: None)
        with redirect_stderr(io.StringIO()):
            inject(text, "f", InjectOptions("i"))
        assert twice == once  # It wasn't refused.


def roll_call(data):
    """As the leader hears it, and as a worker does."""
    registry, progress_log, stderr = Registry(THREE, DEFAULT_PORT), ProgressLog(Deadline(0)), io.StringIO()
    with suppress(ProtocolError), redirect_stderr(stderr):
        for message in MessageBuffer(messages.CODEC, limits.ROLL_CALL_MESSAGE_BYTES).add(data):
            assert messages.CODEC.decode(messages.encode(message).rstrip()) == message
            if isinstance(message, messages.RollCallState):
                progress_log.update(message)
                encode(progress_log.timed_out().cause)
            elif isinstance(message, messages.StartSignal):
                progress_log.log_start(message.verdicts)
            elif isinstance(message, messages.CheckIn) and message.identity not in registry.by_identity:
                if reason := registry.reason_to_reject(message):
                    assert reason.isprintable()
                else:
                    registry.add(Registration(Connection(None, "10.0.0.9", None), message, 0, message.clock))
    assert all(line.startswith("lwsboot: ") and line.isprintable() for line in stderr.getvalue().split("\n")[:-1])
    for decision in verdicts.on_check_ins(registry):
        assert decision.private.message.isprintable() and decision.public.message.isprintable()


def watchdog(data):
    """A peer's messages, and the replies of py-spy, NCCL, a server and a pod's shell."""
    text = decode(data)
    if counts := nccl_ras.parse_reply(text):
        nccl_ras.standstill_in(counts)
    if read_stacks := stacks.parse_dump(text):
        assert stacks.place_of(read_stacks.main).isprintable()
    servers.parse_metrics(text)
    shell_probe.ranks_in(text, 0)
    pods = []
    with suppress(ProtocolError):
        for message in MessageBuffer(WATCHDOG_CODEC, 2**18).add(data):
            if isinstance(message, ReportReply):
                pods.append(PodView(f"p-{len(pods)}", "answered", message.pod, len(message.pod.ranks)))
    if pods and (stall := find_stall(pods, nccl_ras.NcclStandstill(), 1)):
        assert set(stall.pods) <= {pod.host for pod in pods}


def _watchdog_inputs():
    reports = [stand_in_pod(rank, state).report for rank, state in enumerate(("backward", "backward", "sleeps"))]
    yield b"".join(WATCHDOG_CODEC.encode(ReportReply(1, report)) for report in reports).decode()
    yield reply({("a", 1): {"AllReduce": 1}, ("b", 1): {}}, missing=[("c", 1)])
    yield from (VLLM, SGLANG)
    dump = '[{"pid": 1, "owns_gil": true, "frames": [{"name": "f", "filename": "a.py", "line": 1}]}]'
    yield dump
    yield f"@py-spy /p\n@process 1 0 S -futex python3\n@word python\n@word a.py\n@variable RANK=1\n@dump {dump}\n"


def _conversations():
    def check_in(rank, size="3", **settings):
        own = Fingerprint({"size": size}, {"MTU": "1500"}, "vllm", "vllm", settings)
        routes = [messages.Route(f"10.0.0.{rank}", "", "hold"), messages.Route("", "GLOO_SOCKET_IFNAME x", "warn")]
        host = f"llm-0-{rank}"
        return messages.CheckIn(host + size, host, rank, THREE.leader.name, 9903, routes, ["::1"], [1], False, 9, own)

    verdict = RollCallVerdict("differs", True, ["llm-0-1"], "llm-0-1 has size 2", "Replace it.")
    for conversation in (
        (check_in(0), check_in(1, seed="1"), check_in(2, seed=None)),
        (check_in(0), check_in(1), check_in(1, "2"), check_in(3, "4")),
        (
            messages.RollCallState(1, 3, ["llm-0-2"], ["it is Pending"], [verdict]),
            messages.StartSignal([verdict], True),
        ),
        (
            messages.IdentifyRequest(),
            messages.IdentifyReply("a"),
            messages.Ping(),
            messages.PeerAddresses({"1": ["10.0.0.1"]}),
        ),
        (
            messages.ConnectivityRequest(0, "a", 9903, ["10.0.0.1"]),
            messages.ConnectivityReport(0, {"10.0.0.1": "no reply"}, ""),
        ),
    ):
        yield b"".join(map(messages.encode, conversation)).decode()


def _commands():
    flags = (
        "--nnodes=2 -tp 2 -dp 2 -dpl 1 -dph --headless --api-server-count 1 --rdzv-backend c10d --config f x --token t"
    )
    for programs in PROGRAMS.values():
        for program in programs:
            for line in (
                f"{program} serve {flags}",
                f"env A=b uv run python -m {program} launch $(LWSBOOT_RANK)",
                f"{program} start --port 1",
            ):
                yield line.replace(" ", "\0")
                yield f"bash\0-c\0A='b c' && exec {line} # d"


TARGETS = {
    downward_api: [
        (DATA / "captures/nasty-annotations/annotations").read_text(encoding="utf-8"),
        'env.lwsboot/A="b"\nlwsboot/wait="all"',
    ]
    + [downward.render({**case["labels"], **case["annotations"], "lwsboot/size": "4"}) for case in CASES.values()],
    hosts: [WORKER["etc_hosts"], *(case["etc_hosts"] for case in CASES.values())],
    resolv_conf: [case["resolv_conf"] for case in CASES.values()],
    option_values: ["1h2m3.5s4ms", *(spec.example for spec in SPECS.values())],
    command_line: list(_commands()),
    watchdog: list(_watchdog_inputs()),
    roll_call: list(_conversations()),
    scripts: [". ./s.sh", *(Writer(random.Random(seed), with_unknowns=seed % 2).script() for seed in range(40))],
    manifests: [
        path.read_text()
        for folder in (REPOSITORY / "examples", DATA / "lint")
        for path in sorted(folder.glob("*.yaml"))
    ],
}
