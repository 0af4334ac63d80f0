"""`lwsboot plan`: how it reads files, what it expects of the kubelet, and what it prints."""

import json
import re

import pytest
import yaml
from click.testing import CliRunner

from lwsboot.cli import commands
from lwsboot.core.base import limits
from lwsboot.tools.manifest import loading, yaml_parser
from tests.support import REPOSITORY, lwsboot, refused
from tests.support.manifests import container, job, jobset, lws, replicated, service, statefulset
from tests.tools.support import plan, text_of

RUN = container("lwsboot", "run", "--", "torchrun", "x")
CLEAN = text_of(service("a"), statefulset("a", 2, container("lwsboot", "run", "--size", "2", "--", "torchrun", "é🚀")))
OBJECTS = list(yaml.safe_load_all(CLEAN))
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def test_a_disaggregated_set_is_one_lws_for_each_role_and_slice():
    roles = [{"name": name, "spec": lws("x", size, RUN)["spec"]} for name, size in (("prefill", 1), ("decode", 2))]
    pods, _ = plan(
        {
            "apiVersion": "disaggregatedset.x-k8s.io/v1",
            "kind": "DisaggregatedSet",
            "metadata": {"name": "pd"},
            "spec": {"slices": 2, "roles": roles},
        }
    )
    assert [pod["name"] for pod in pods[3:]] == [
        "pd-1-xxxxxxxx-prefill-0",
        "pd-1-xxxxxxxx-decode-0",
        "pd-1-xxxxxxxx-decode-0-1",
    ]


def test_the_kubelets_env_and_references():
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    ]
    pod = container(
        "echo", "$(POD) $(APP) $(TP) $(KEY) $$(POD) $(API_PORT)", env=env, envFrom=[{"configMapRef": {"name": "c"}}]
    )
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"TP": "8"}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "s3cret"}}
    pods, _ = plan(config, secret, service("api", clusterIP=None, ports=[{"port": 80}]), lws("a", 2, pod))
    assert pods[1]["command"] == ["echo", "a-0-1 a 8 $(KEY) $(POD) tcp://192.0.2.1:80"]


def test_values_that_the_files_hide_raise_no_error():
    hidden = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": name}}} for name in ("LWSBOOT_SIZE", "N")
    ]
    for command in (
        ["lwsboot", "run", "--", "torchrun", "--nnodes=$(N)", "x"],
        ["sh", "-c", "exec lwsboot run --size $S -- torchrun --nnodes $N x"],
    ):
        pods, findings = plan(service("a"), job("a", 3, container(*command, env=hidden)))
        assert ([pod["size"] for pod in pods], findings) == ([3, 3, 3], [])


def test_a_preview_uses_the_manifests_sizes():
    pods, _ = plan(
        jobset("s", replicated("w", 2, 2, container("sleep"))),
        statefulset("a", 2, container("db"), ordinals={"start": 5}, serviceName=None),
    )
    assert [(pod["rank"], pod["size"]) for pod in pods] == [(0, 4), (1, 4), (2, 4), (3, 4), (0, 2), (1, 2)]
    assert all(pod["preview"] for pod in pods)


def test_json_leaves_out_the_peers_of_a_large_group_unless_asked():
    text = text_of(lws("a", 200, RUN))
    pods = json.loads(lwsboot("plan", "-", "-o", "json", stdin=text).stdout)["pods"]
    assert (len(pods), pods[7]["peers"], pods[7]["env"]["LWSBOOT_PEERS"]) == (200, None, None)
    pods = json.loads(lwsboot("plan", "-", "-o", "json", "--pod", "a-0-7", stdin=text).stdout)["pods"]
    assert len(pods[0]["peers"]) == 200
    table = lwsboot("plan", "-", stdin=text).stdout
    assert "... 190 more" in table and len(table.splitlines()) < 25


def test_volcano_pod_groups_are_shown():
    shown = lwsboot("plan", REPOSITORY / "examples/volcano-lws.yaml").stdout
    assert "PodGroup gang-1-xxxxxxxxxx: minMember 4, queue inference, volcano.sh/sla-waiting-time=10m" in shown


def test_exit_codes_lines_and_silencing(tmp_path):
    text = CLEAN.replace("replicas: 2", "replicas: 1")
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    (tmp_path / "notes.txt").write_text("{{")
    done = lwsboot("plan", tmp_path, "-o", "json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"], finding["file"]) == (1, "stale-size", str(tmp_path / "a.yaml"))
    assert text.splitlines()[finding["line"] - 1].strip() == "command:"
    assert lwsboot("plan", tmp_path, "--ignore", "stale-size").returncode == 0
    assert "did you mean stale-size" in lwsboot("plan", tmp_path, "--ignore", "stale-sise").stderr
    assert lwsboot("plan", tmp_path / "absent").returncode == 2
    assert lwsboot("plan", tmp_path, "--pod", "b").returncode == 2


@pytest.mark.parametrize(
    "text", ["", "# nothing\n---\n", "just: values\n", "- 1\n", "kind: Deployment\nspec: 3\n", "kind: [Job]\n"]
)
def test_a_file_without_a_workload_says_so(text):
    done = lwsboot("plan", "--allow-empty", "-", stdin=text)
    assert (done.returncode, "<stdin> has no workload" in done.stderr) == (0, True)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        *(CLEAN.replace("\n", "\r\n").encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        f"---\n---\n{CLEAN}...\n---\n# end".encode(),
        json.dumps(AS_LIST, indent="\t").encode(),
        yaml.safe_dump(
            {**AS_LIST, "items": [{**item, "status": {"replicas": 0}} for item in OBJECTS]}, allow_unicode=True
        ).encode(),
        CLEAN.replace("replicas: 2", "replicas: 2.0\n  ordinals: null").encode(),
        CLEAN.replace("replicas: 2", "<<: [&base {replicas: 2}, {replicas: 9}]").encode(),
    ],
)
def test_files_as_people_save_them(data):
    assert plan(loading.decode(data, "f.yaml")) == plan(CLEAN)
    assert len(plan(CLEAN)[0]) == 2


def test_tags_construct_nothing(tmp_path):
    documents = yaml_parser.parse(f"a: !!python/object/apply:os.mkdir [{tmp_path}/made]", "f")
    assert documents[0].plain() == {"a": [f"{tmp_path}/made"]}
    assert not (tmp_path / "made").exists()


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("a: 1\nb: {{ .Values.b }}\n", "f:2: this is an unrendered template"),
        ("a: 1\n{{- if .Values.b }}\nb: 1\n", "f:2: this is an unrendered template"),
        ("a:\n\tb: 1\n", "f:2: broken YAML: the line is indented with a tab"),
        ("a: 1\nb:\xa02\nc: 3\n", "no-break space"),
        ("```yaml\na: 1\n```\n", "Markdown fence"),
        ("a: 1\nb: c: d\n", "f:2: broken YAML"),
        ("a: 1\nb: \x01\n", "f:2: broken YAML: it holds a control character"),
        ("a: &a [*a]\n", "an anchor that isn't defined before it"),
        ("<<: 1\n", "`<<` must name a mapping"),
        (BOMB, "once aliases are expanded"),
        (f"a: &a {'x' * 100000}\nb: [{'*a,' * 5000}]", "once aliases are expanded"),
        (CHAIN, "levels deep"),
        ("[" * 200 + "]" * 200, "levels deep"),
        ("{a: " * 100000, "nest"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files(text, fragment):
    with refused(fragment):
        yaml_parser.parse(text, "f")


def test_a_broken_secret_is_not_printed():
    done = lwsboot("plan", "-", stdin="kind: Secret\nstringData:\n  password: s3cret: x\n")
    assert (done.returncode, "s3cret" in done.stderr) == (2, False)


def test_secrets_in_a_workload_are_not_printed():
    token = {"name": "HF_TOKEN", "value": "s3cret"}
    for pod in (
        container("x", env=["HF_TOKEN=s3cret"]),
        container("x", args="--api-key s3cret"),
        container("x", "$(HF_TOKEN)", env=[token]),
    ):
        assert "s3cret" not in str(plan(lws("a", 2, pod)))


def test_limits(tmp_path):
    with refused("the limit is 131072"):
        plan(statefulset("a", 999999999, RUN))
    (tmp_path / "large").write_bytes(b"#" * (limits.MANIFEST_BYTES + 1))
    with refused("limit of 16 MiB"):
        loading.read(str(tmp_path / "large"))
    doubling = [{"name": f"A{n + 1}", "value": f"$(A{n})$(A{n})"} for n in range(60)]
    assert [finding.code for finding in plan(lws("a", 1, container("x", env=doubling)))[1]] == ["invalid-field"]


def test_manifest_text_reaches_no_terminal():
    nasty = "x\x1b[2J\nf.yaml:1: forged"
    pod = {**container("echo", nasty, name=nasty), "schedulerName": "volcano"}
    done = lwsboot(
        "plan", "-", stdin=text_of(lws("a", 2, pod, {f"volcano.sh/{nasty}": nasty, f"lwsboot/{nasty}": nasty}))
    )
    assert "forged" in done.stdout and not re.search(r"\x1b|^f\.yaml", done.stdout + done.stderr, re.MULTILINE)


def test_the_finer_points_of_the_kubelets_env():
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"A": "early"}}
    absent = {"configMapKeyRef": {"name": "c", "key": "absent", "optional": True}}
    env = [{"name": "B", "value": "$(A)"}, {"name": "A", "value": "late"}, {"name": "B", "valueFrom": absent}]
    words = "$(B) $(echo $(B)) $(DNS_SERVICE_PORT_MY_PORT) $(DNS_PORT) $( $$"
    dns = service("dns", clusterIP=None, ports=[{"name": "my-port", "port": 53, "protocol": "UDP"}])
    pods, findings = plan(
        config, dns, job("a", 1, container("x", words, env=env, envFrom=[{"configMapRef": {"name": "c"}}]))
    )
    assert (pods[0]["command"][1], findings) == ("early $(echo $(B)) 53 udp://192.0.2.1:53 $( $", [])


@pytest.mark.parametrize(
    ("subject", "codes"),
    [
        ("{kind: ServiceAccount, name: lwsboot, namespace: other}", ["needs-role"]),
        ("{kind: Group, name: 'system:serviceaccounts:default'}", []),
    ],
)
def test_whom_a_role_binding_covers(subject, codes):
    text = (REPOSITORY / "examples/rbac.yaml").read_text().replace("{kind: ServiceAccount, name: lwsboot}", subject)
    reader = statefulset("s", 2, container("lwsboot", "run", "--", "torchrun", "x"))
    reader["spec"]["template"]["spec"]["serviceAccountName"] = "lwsboot"
    assert [finding.code for finding in plan(*yaml.safe_load_all(text), service("s"), reader)[1]] == codes


def test_a_program_can_capture_the_output():
    output = CliRunner().invoke(commands.lwsboot, ["plan", str(REPOSITORY / "examples/jax-job.yaml")]).output
    assert output.splitlines()[-1].startswith("No findings.")
