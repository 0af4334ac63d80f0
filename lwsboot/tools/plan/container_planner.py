"""Runs one container through the real pipeline, for each of its pods."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from lwsboot.core import pipeline
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import host_in
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.controllers.unknown_controller import KUEUE_SIZE
from lwsboot.core.frameworks.config_file import config_in
from lwsboot.core.model.fingerprint import Fingerprint
from lwsboot.core.model.group import Member, Owner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import HOSTFILE, Pod
from lwsboot.core.options import from_env, resolve_options
from lwsboot.core.roll_call import fingerprint
from lwsboot.core.roll_call.comparison import Participant
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan import invocation, kubelet
from lwsboot.tools.plan.container import Container, PlanFailure, PlannedContainer, PodPosition, worth_planning
from lwsboot.tools.plan.invocation import Invocation

_PODS_TRIED, _TEMPLATES_TRIED = 4096, 8
_JOBS_COMPARED = 2  # A second one shows what is written out for the first. Others only repeat it.
_CONTRADICTIONS = ("conflict", "parallel-size")
_GIVE_UP_AFTER = 100  # Failures, each of which may cost as much as the group is large.


class StartArguments(NamedTuple):
    """What lwsboot would be started with."""

    pod: Pod
    invocation: Invocation
    options: Options


class PodPlan(NamedTuple):
    pod: FakePod
    container: Container
    launch: Launch | None  # None where lwsboot would fail.


@lru_cache(maxsize=1)
def _first_pods(workload: Workload) -> Mapping[str, list[FakePod]]:
    """By their template's title."""
    found = defaultdict(list)
    for pod in islice(workload.pods(), _PODS_TRIED):
        found[pod.template.title].append(pod)
    return found


class ContainerPlanner:
    def __init__(self, container: Container) -> None:
        self.container = container
        self._workload, self._template = container.workload, container.template
        self._facts_by_scope: dict[str, dict[str, str]] = {}
        self._hides_options = bool(container.unseen_env)
        self._may_ask = False
        self._failures = 0

        # For `result`.
        self._samples: dict[tuple[bool, bool], tuple[FakePod, Launch]] = {}  # By whether it leads, and is headless.
        self._options: Options | None = None
        self._notes: dict[str, Note] = {}
        self._failure: PlanFailure | None = None
        self._lacks_role: Owner | None = None
        self._jobs: dict[Member, list[PodPosition]] = defaultdict(list)
        self._last_terms: Fingerprint | None = None

    def plan(self, pod: FakePod) -> PodPlan:
        launch = None
        try:
            if self._failures < _GIVE_UP_AFTER:
                launch = self._derive(pod)
        except FieldError:
            raise
        except Error as error:
            self._failure = self._failure or PlanFailure(pod, error)
            self._failures += 1
        if launch:
            self._keep(pod, launch)
        return PodPlan(pod, self.container, launch)

    def _keep(self, pod: FakePod, launch: Launch) -> None:
        group = launch.group
        self._samples.setdefault((group.rank == 0, launch.headless), (pod, launch))
        for note in launch.notes:
            self._notes.setdefault(note.message if note.event == "unknown-option" else note.event + note.subject, note)
        is_compared = group.leader in self._jobs or len(self._jobs) < _JOBS_COMPARED
        if is_compared and group.size > 1 and self.container.meets_peers:
            is_the_workload = self.container.mode not in ("init", "sidecar")
            own = fingerprint.of(launch, {"image": self.container.node["image"].text()} if is_the_workload else {})
            self._last_terms = own = self._last_terms if self._last_terms == own else own  # Equal ones are kept once.
            claims = tuple(claim for wiring in launch.framework_configs for claim in wiring.checked_settings)
            places = (each.call.place for each in launch.framework_configs if each.call and each.call.place)
            branch = tuple(script.count("\n", 0, offsets[0]) for script, _, offsets in places)
            participant = Participant(pod.name, group.rank, group.me.name, own)
            share = next(
                (each.data_parallel_range for each in launch.framework_configs if each.data_parallel_range), None
            )
            skips = bool(launch.framework_configs) and all(
                each.call and each.call.is_elsewhere for each in launch.framework_configs
            )
            self._jobs[group.leader].append(PodPosition(participant, claims, branch, share, skips))

    def result(self) -> PlannedContainer:
        """Of the pods that were given to `plan`."""
        return PlannedContainer(
            self._workload,
            self._template,
            self.container.node,
            self.container.related,
            samples=tuple(self._samples.values()),
            options=self._options,
            notes=dict(self._notes),
            failure=self._failure,
            lacks_role=self._lacks_role,
            jobs=dict(self._jobs),
        )

    def _derive(self, pod: FakePod) -> Launch:
        start = self.start(pod, self.container.view(pod).env(), bool(self.container.mode), self.implied_scope)
        self._options = self._options or start.options
        return self._launch(pod, start)

    def _launch(self, pod: FakePod, start: StartArguments) -> Launch:
        seen, (mode, flags, command), _ = start
        call = self.container.lwsboot_call
        script_context = self.container.script_context(pod, seen.env)._replace(
            is_without_lwsboot=not mode,
            is_from_a_script=bool(call and call.in_script),
            may_hide_settings=self._hides_options or bool(tpu.chips(self._template.spec)),  # A webhook wires TPUs.
        )
        if mode in ("init", "sidecar"):
            script_context = script_context._replace(is_beside_workload=True, gpus=lambda: None)
        flags = flags if mode else {**flags, "on-conflict": "warn"}
        read_spec = self._read_spec_if_allowed if seen.annotation(KUEUE_SIZE) else self._read_spec
        launch = pipeline.derive(seen, flags, command, read_spec, self._read_config, script_context)
        return launch.check_mode(mode) if mode else launch

    def _read_config(self, path: str) -> Mapping[str, object] | None:
        return config_in(text) if (text := self.container.read_file(path)) else None

    def _invocation(self, env: dict[str, str], script_context: ScriptContext) -> tuple[Invocation, dict[str, str]]:
        """With the env that lwsboot gets, which a script may have added to."""
        container = self.container
        words = invocation.expanded(container.node, env)
        if container.lwsboot_call:
            call = invocation.call_in(words, script_context) or container.lwsboot_call
            return invocation.of_call(call), {**env, **call.assigned}
        preview = invocation.without_lwsboot(container.node, words, container.meets_peers or container.independent)
        return preview._replace(flags={"framework": "jax"} if container.runs_jax else {}), env

    def start(self, pod: FakePod, env: dict[str, str], as_written: bool, scope: str | None = None) -> StartArguments:
        """Unless `as_written`, the pod gets what `inject` would add."""
        node = self.container.node
        (mode, flags, command), env = self._invocation(env, self.container.script_context(pod, env))
        hidden = [name for name, text in {**from_env(env), **flags}.items() if "$(" in text and name != "pod-ip"]
        self._hides_options |= bool(hidden)
        flags = {name: text for name, text in flags.items() if "$(" not in text}
        env = {name: text for name, text in env.items() if not (name.startswith("LWSBOOT_") and "$(" in text)}
        if as_written:
            podinfo = resolve_options(flags, env, {}).podinfo
            seen = self.container.view(pod).as_pod(env, kubelet.mounted_fields(self._template.spec, node, podinfo))
        else:
            pod = pod._replace(subdomain=pod.subdomain or self._workload.dns.new_subdomain)
            seen = self.container.view(pod).as_pod(env, kubelet.PODINFO_FIELDS, cluster_dns=True)
        seen = seen._replace(hostfile=self.container.operators_files.get(HOSTFILE, ""))
        options = resolve_options(flags, env, seen.annotations or {})
        if scope and "scope" not in options.settings:
            flags, options = {**flags, "scope": scope}, options._replace(scope=scope)
        if not as_written:
            flags = {**self.facts(options.scope), **({"subdomain": pod.subdomain} if pod.subdomain else {}), **flags}
        return StartArguments(seen, Invocation(mode, flags, command), options)

    def facts(self, scope: str) -> dict[str, str]:
        if scope not in self._facts_by_scope:
            self._facts_by_scope[scope] = (
                {} if scope == "pod" else self._workload.ranks.options_for(self._template, scope)
            )
        return self._facts_by_scope[scope]

    @cached_property
    def implied_scope(self) -> str | None:
        """A scope other than the group, where only that fits the node count and ranks that the command states."""
        container = self.container
        scopes = self._workload.ranks.other_scopes()
        if container.mode or not container.meets_peers or not scopes:
            return None
        pods = _first_pods(self._workload).get(self._template.title, [])
        tried = pods[:2] + pods[-1:]
        if (
            "task" in scopes
            and self._is_the_only_job
            and all(self._fits(pod, "task", _CONTRADICTIONS) for pod in tried)
        ):
            return "task"
        if all(self._fits(pod, None, _CONTRADICTIONS) for pod in tried):
            return None
        for unwanted in ((*_CONTRADICTIONS, "other-leader"), _CONTRADICTIONS):  # A misspelt leader fits no scope.
            for scope in scopes:
                if all(self._fits(pod, scope, unwanted) for pod in tried):
                    return scope
        return next((scope for scope in scopes if self._all_dial_one_leader(scope)), None)

    def _all_dial_one_leader(self, scope: str) -> bool:
        """Then the templates are meant as one job, even if a count or a rank doesn't fit it."""
        workload, hosts = self._workload, set()
        if not 1 < len(workload.templates()) <= _TEMPLATES_TRIED:
            return False
        for pod, *_ in _first_pods(workload).values():
            for container in worth_planning(workload, pod.template, self.container.related):
                launch = ContainerPlanner(container)._preview(pod, scope) if container.meets_peers else None
                if not launch or launch.group.size != workload.count():
                    return False
                leaders = [each.leader for each in launch.framework_configs if each.leader]
                hosts |= {host_in(each.value).partition(".")[0] for each in leaders} or {""}
        return len(hosts) == 1 and hosts != {""}

    def _preview(self, pod: FakePod, scope: str | None) -> Launch | None:
        try:
            return self._launch(pod, self.start(pod, self.container.view(pod).env(), False, scope))
        except Error:
            return None

    def _fits(self, pod: FakePod, scope: str | None, unwanted: tuple[str, ...]) -> bool:
        if not (launch := self._preview(pod, scope)):
            return False
        is_left_out = launch.group.outside_scope or (scope and launch.group.size == 1 and self._has_fellows)
        return not is_left_out and not any(note.event in unwanted for note in launch.notes)

    @property
    def _is_the_only_job(self) -> bool:
        """Beside tasks such as a dashboard. MPI's workers call no launcher either, but belong to its job."""
        container = self.container
        return not (
            self._has_fellows or container.is_wired or "mpi" in container.launchers or self._template.replicas < 2
        )

    @cached_property
    def _has_fellows(self) -> bool:
        """Whether the pods of another template run a framework too, and are meant to work with these."""
        workload, related = self._workload, self.container.related
        others = (each for each in workload.templates() if each.title != self._template.title)
        found = (container for each in others for container in worth_planning(workload, each, related))
        return workload.ranks.templates_form_one_job and any(each.meets_peers for each in found)

    def _read_spec(self, owner: Owner) -> Mapping[str, Any]:
        if owner.resource == "statefulsets" and self._workload.restarts.pods_end:
            raise Error("this container has neither the labels nor the variables that would show its real controller")
        if not self._hides_options and not self._lacks_role and not self._may_ask:
            if not self._template.spec["automountServiceAccountToken"].is_true(True):
                raise Error("the pod has no service account token to ask the API with")
            self._may_ask = self._has_role(owner)
            self._lacks_role = None if self._may_ask else owner
        return self._spec

    def _read_spec_if_allowed(self, owner: Owner) -> Mapping[str, Any]:
        """For a pod that can do without."""
        if not self._has_role(owner):
            raise Error("no Role allows it to ask the API")
        return self._spec

    def _has_role(self, owner: Owner) -> bool:
        return self.container.related.may_get(self._template.spec["serviceAccountName"].text("default"), owner)

    @cached_property
    def _spec(self) -> Mapping[str, Any]:
        return dict(self._workload.spec.plain() or {})
