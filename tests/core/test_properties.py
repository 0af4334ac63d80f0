import subprocess
from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from lwsboot.core import downward, pipeline
from lwsboot.core.model import placeholders
from lwsboot.core.model.pod import Fact
from lwsboot.core.render import env_file, json_output
from tests.support import lws_case, prepare, write_pod
from tests.support.manifests import container, job, jobset, lws, replicated, service, statefulset
from tests.tools.support import inject, plan, planned_pods, text_of

names = st.from_regex(r"[a-z][a-z0-9]{0,3}(-[0-9]{1,2}){0,2}", fullmatch=True)
sizes = st.integers(1, 7)
any_text = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\"$`\\\n(){}; %"))


@st.composite
def workloads(draw):
    """A manifest without lwsboot, whose scope is an annotation on the set."""
    name, kind = draw(names), draw(st.sampled_from(["lws", "jobset", "job", "statefulset"]))
    pod = {
        **container("torchrun", "x"),
        **draw(
            st.sampled_from(
                [{}, {"setHostnameAsFQDN": True}, {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}]
            )
        ),
    }
    if kind == "lws":
        each, policy = draw(st.integers(1, 3)), draw(st.sampled_from([None, "LeaderWorker", "LeaderExcluded"]))
        size = each * draw(st.integers(1, 3)) + (policy == "LeaderExcluded" or draw(st.booleans()))
        shape = policy and {"subGroupPolicy": {"subGroupSize": each, "subGroupPolicyType": policy}}
        naming = draw(
            st.sampled_from([{}, {"groupIdentity": "Hash"}, {"networkConfig": {"subdomainPolicy": "UniquePerReplica"}}])
        )
        made, scopes = (
            lws(name, size, pod, None, shape, replicas=2, **naming),
            ["group", "workers", *(["subgroup"] * 2 if policy else [])],
        )
    elif kind == "jobset":
        jobs = [
            replicated(f"j-{index}", draw(st.integers(1, 3)), draw(st.integers(1, 3)), pod)
            for index in range(draw(st.integers(1, 3)))
        ]
        home = draw(st.sampled_from([None, *jobs]))
        coordinator = home and {"replicatedJob": home["name"], "jobIndex": home["replicas"] - 1}
        made, scopes = jobset(name, *jobs, coordinator=coordinator), ["group", "job", "jobset"]
    elif kind == "job":
        made, scopes = job(name, draw(sizes), pod), ["group", "job"]
    else:
        made, scopes = statefulset(name, draw(sizes), pod, ordinals={"start": draw(st.integers(0, 12))}), ["group"]
    made["metadata"]["annotations"] = {"lwsboot/scope": draw(st.sampled_from([*scopes, "pod"]))}
    return made


@given(workloads())
def test_all_pods_of_a_group_agree_and_their_ranks_are_0_to_n(workload):
    name = workload["metadata"]["name"]
    services = [service(name)] if workload["kind"] in ("Job", "StatefulSet") else []
    pods, findings = plan(inject(workload, *services))
    assert {each.code for each in findings} <= {"shared-node"}  # Of hostNetwork pods, which `inject` doesn't place.
    assert len(pods) == len(plan(workload)[0]) > 0
    groups = defaultdict(list)
    for pod in pods:
        if workload["metadata"]["annotations"]["lwsboot/scope"] != "pod":
            assert pod["peers"][pod["rank"]].startswith(pod["name"] + ".")
        assert (pod["leader"], pod["size"]) == (pod["peers"][0], len(pod["peers"]))
        groups[tuple(pod["peers"]) if pod["size"] > 1 else (pod["name"],)].append(pod["rank"])
    for peers, ranks in groups.items():
        assert sorted(ranks) == list(range(len(peers)))


@given(workloads())
def test_run_inside_run_changes_nothing(workload):
    for planned in planned_pods(inject(workload)):
        found = {placeholders.POD_IP: "192.0.2.1", placeholders.POD_INTERFACE: "eth0"}
        outer = planned.launch.filled(found)
        inner = pipeline.derive(outer.pod._replace(env=outer.environment()), {}, outer.command, read_spec=None).filled(
            found
        )
        assert json_output.as_json(inner) == json_output.as_json(outer)
        assert inner.environment() == outer.environment()


@given(workloads())
def test_inject_is_idempotent(workload):
    once = inject(workload)
    assert once != text_of(workload)
    assert inject(once) == once


@given(st.dictionaries(st.from_regex(r"[a-z./-]+", fullmatch=True), st.text(st.characters(codec="utf-8"))))
def test_downward_api_quoting_round_trips(pairs):
    assert downward.parse(downward.render(pairs), "f") == pairs


@given(value=any_text)
def test_quoting_round_trips_through_a_real_sh(tmp_path_factory, value):
    launch = prepare(write_pod(tmp_path_factory.getbasetemp() / "quoting", lws_case(0, 1)))._replace(
        env={"V": Fact(value, "")}
    )
    script = env_file.as_shell(launch)
    assert script.replace("\n", "").isprintable()
    assert env_file.as_dotenv(launch)[:-1].isprintable()
    assert subprocess.check_output(["sh", "-ec", script.encode() + b'printf %s "$V"']).decode() == value
