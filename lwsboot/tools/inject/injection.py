"""Adds lwsboot to a manifest: first to its data, and then, by the difference, to its text."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import quoted, some_of
from lwsboot.core.model.options import WATCHDOG_PORT, Options
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS
from lwsboot.tools.inject import (
    additions,
    dns_names,
    findings,
    pod_facts,
    script_placement,
    selection,
    unplanned,
    wrapping,
)
from lwsboot.tools.inject import roll_call as roll_call_safety
from lwsboot.tools.inject.additions import BUNDLED_PROGRAM, set_variable
from lwsboot.tools.inject.findings import RuleMessages, WorkloadKey, key_of
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selected_container import SelectedContainer, by_job, name_of
from lwsboot.tools.lint.metadata import on_set
from lwsboot.tools.manifest import containers, loading, yaml_parser
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult, admit
from lwsboot.tools.plan.container import Container
from lwsboot.tools.plan.workload_plan import PlannedWorkload, plan_all, plan_workload

_Selections = Sequence[Sequence[SelectedContainer]]  # There is one for each workload that has any selected container.


class Injection:
    """The addition of lwsboot to one file. After `run`, `reports` and `wrapped` tell what was done."""

    def __init__(
        self,
        text: str,
        file: str,
        image: str | None,
        only: Sequence[str],
        roll_call: bool = True,
        in_image: bool = False,
        watchdog: Mapping[str, str] | None = None,
    ) -> None:
        self.reports: list[str] = []
        self.wrapped: set[WorkloadKey] = set()
        self._image = image
        self._only = only
        self._wants_roll_call = roll_call
        self._is_in_image = in_image
        self._watchdog = watchdog or {}
        self._editor = ManifestEditor(text, file)
        self._selection_reports: list[str] = []  # Each attempt at the edit starts its reports with these.
        self._given_roll_call: set[WorkloadKey] = set()
        self._roll_call_obstacles: dict[WorkloadKey, str] = {}

    def run(self) -> str:
        """Returns the edited text.

        Only a plan of the result shows whether lwsboot suits a job, so the edit may take several attempts.
        """
        try:
            selections = self._select()
            text = self._edit_with_safe_roll_calls(selections)
            added_findings = self._added_findings(text, selections)
            if not added_findings:
                return text
            return self._edit_with_safe_roll_calls(self._leave_out(added_findings, selections))
        except FieldError as error:
            raise error.with_place() from None

    @staticmethod
    @lru_cache(maxsize=2)
    def plan_of(text: str) -> tuple[AdmissionResult, list[PlannedWorkload]]:
        """Returns what `plan` makes of an edited text. It is cached, since several checks need the same plan."""
        documents = yaml_parser.parse(text, "<output>")
        admitted = admit(list(loading.objects(documents)))
        return admitted, plan_all(admitted)

    # The selection.

    def _select(self) -> _Selections:
        editor = self._editor
        self._selection_reports = []
        report = self._selection_reports.append
        unplanned.report_or_raise(editor, self._only, report)
        selections = []
        candidate_names: list[str] = []
        for workload in editor.workloads:
            candidates = selection.candidates(workload, editor.admitted.related)
            candidate_names += map(name_of, candidates)
            selected = selection.select(candidates, self._only, report)
            if not selected:
                continue
            placements = [choice.placement for choice in selected if choice.placement]
            if placements:
                script_placement.resolve_conflicts(placements, editor.config_maps, self._has_lwsboot)
            selections.append(selected)
        self._check_only_matches(candidate_names)
        return selections

    def _check_only_matches(self, container_names: Collection[str]) -> None:
        workload_names = [name.rpartition("/")[0] for name in container_names]
        known = {*container_names, *workload_names}
        for name in self._only:
            if name not in known:
                choices = some_of(list(dict.fromkeys(container_names)), limit=12) or "no workload that has ranks"
                raise Error(
                    f"--only {quoted(name)} matches nothing in {self._editor.file}", f"The file has: {choices}."
                )

    def _has_lwsboot(self, container: Container) -> bool:
        return self._is_in_image or containers.image_has_lwsboot(container.node)

    # The attempts, and the comparison of their plans.

    def _edit_with_safe_roll_calls(self, selections: _Selections) -> str:
        """Returns the edited text, with the roll call off wherever the lint shows that it does harm."""
        text = self._edit(selections, self._wants_roll_call)
        if not self._given_roll_call:
            return text
        with_roll_call = self._rule_messages(text)
        if self._given_roll_call.isdisjoint(with_roll_call):
            return text
        without_roll_call = self._rule_messages(self._edit(selections, with_roll_call=False))
        self._roll_call_obstacles |= roll_call_safety.obstacles(with_roll_call, without_roll_call)
        return self._edit(selections, with_roll_call=True)

    def _rule_messages(self, text: str) -> RuleMessages:
        _, planned = self.plan_of(text)
        return findings.rule_messages(planned)

    def _added_findings(self, text: str, selections: _Selections) -> dict[WorkloadKey, Finding]:
        """Returns a finding for each workload that lwsboot would make worse. `--only` overrules that.

        A job that needs lwsboot is never among them, since its pods would then run alone.
        """
        optional = self.wrapped - _workloads_that_need_lwsboot(selections)
        if self._only or not optional:
            return {}
        admitted, planned = self.plan_of(text)
        reported = findings.reported(admitted, planned, optional)
        after = {key: its_findings for key, its_findings in reported.items() if its_findings}
        added = {}
        for key, before in self._original_findings(after).items():
            if finding := findings.first_added(before, findings.without_harmless(after[key], planned)):
                added[key] = finding
        return added

    def _original_findings(self, keys: Collection[WorkloadKey]) -> dict[WorkloadKey, list[Finding]]:
        admitted = self._editor.admitted
        workloads = [workload for workload in admitted.workloads if key_of(workload) in keys]
        planned = [plan_workload(workload, admitted.related) for workload in workloads]
        return findings.reported(admitted, planned, keys)

    def _leave_out(self, added_findings: dict[WorkloadKey, Finding], selections: _Selections) -> _Selections:
        """Returns the selections without the workloads that have these findings, and reports why."""
        for workload, finding in added_findings.items():
            problem = f"{finding.message} [{finding.code}]. {findings.summary_of_fix(finding)}"
            override = f"To add lwsboot anyway, give --only {workload.title.split()[-1]}."
            self._selection_reports.append(f"left {workload.title} as it is: with lwsboot, {problem} {override}")
        return [selected for selected in selections if key_of(selected[0].container.workload) not in added_findings]

    # One attempt.

    def _edit(self, selections: _Selections, with_roll_call: bool) -> str:
        """Returns the text of a new attempt, which starts from the original file."""
        self._editor.start_over()
        self.reports = list(self._selection_reports)
        self.wrapped = set()
        self._given_roll_call = set()
        for selected in selections:
            self._edit_workload(selected, with_roll_call)
        self.reports += self._editor.describe_copies()
        return self._editor.result()

    def _edit_workload(self, selected: Sequence[SelectedContainer], with_roll_call: bool) -> None:
        set_annotations = on_set(selected[0].container.workload)
        why_unsafe = _why_roll_call_is_unsafe(selected)
        for choice in selected:
            container = choice.container
            _check_field_types(container.template)
            template_data = self._editor.template(container.workload, container.template)
            additions.add_annotations(template_data, set_annotations)
            options = self._edit_container(choice)
            if with_roll_call and not container.mode and _may_join_roll_call(container, selected, options):
                self._offer_roll_call(container, options.roll_call_port or DEFAULT_PORT, why_unsafe[container])
            if self._watchdog and _is_the_pods_first_workload(container, selected):
                self._turn_watchdog_on(container, options)

    def _turn_watchdog_on(self, container: Container, options: Options) -> None:
        """Sets each of its options that the container doesn't set itself."""
        title = container.workload.title
        if container.mode in ("init", "sidecar"):
            self.reports.append(f"left the watchdog off in {title}: it needs `lwsboot run`")
            return
        if "watchdog" in options.settings and options.watchdog == "off":
            self.reports.append(f"left the watchdog off in {title}: {options.source('watchdog')} turns it off")
            return
        for name, text in self._watchdog.items():
            if name not in options.settings:
                set_variable(self._editor.container(container), name, {"value": text})
        if "watchdog" not in options.settings:
            port = options.text("watchdog-port") or self._watchdog.get("watchdog-port") or WATCHDOG_PORT
            self.reports.append(f"turned the watchdog on in {title}; its pods must reach the leader's TCP port {port}")

    def _edit_container(self, choice: SelectedContainer) -> Options:
        """Adds lwsboot, or refreshes what an earlier run added. Returns the options that the container had."""
        editor = self._editor
        container = choice.container
        report = self.reports.append
        subdomain = dns_names.provide(editor, container.workload, container.template, report)
        program = self._program(container)
        if not container.mode:
            dns_names.use_cluster_dns(editor, container.workload, container.template, report)
            wrapping.wrap(editor, choice, program, report)
            self.wrapped.add(key_of(container.workload))
        if program == BUNDLED_PROGRAM:
            pod_spec = editor.template(container.workload, container.template)["spec"]
            additions.add_bundle(pod_spec, editor.container(container), container, self._image)
        return pod_facts.provide(editor, choice, subdomain)

    def _program(self, container: Container) -> str:
        """Returns the word by which the container calls lwsboot."""
        if call := container.lwsboot_call:
            return call.words[call.start]
        if self._has_lwsboot(container):
            return "lwsboot"
        return BUNDLED_PROGRAM

    def _offer_roll_call(self, container: Container, first_port: int, why_unsafe: str) -> None:
        """Turns the roll call on, or reports why it stays off."""
        workload = container.workload
        key = key_of(workload)
        reason = why_unsafe or self._roll_call_obstacles.get(key)
        if reason:
            self.reports.append(f"left the roll call off in {workload.title}: {reason}")
            return
        set_variable(self._editor.container(container), "roll-call", {"value": "on"})
        self._given_roll_call.add(key)
        ports = f"TCP ports {first_port} to {first_port + PORTS - 1}"
        self.reports.append(f"turned the roll call on in {workload.title}; its pods must reach each other's {ports}")


def _workloads_that_need_lwsboot(selections: _Selections) -> set[WorkloadKey]:
    keys = set()
    for selected in selections:
        for choice in selected:
            if choice.needs_lwsboot:
                keys.add(key_of(choice.container.workload))
    return keys


def _why_roll_call_is_unsafe(selected: Sequence[SelectedContainer]) -> dict[Container, str]:
    """Returns, for each container that is new to lwsboot, the reason that holds for its whole job."""
    reasons: dict[Container, str] = {}
    for job in by_job([choice for choice in selected if not choice.container.mode]):
        reason = roll_call_safety.why_unsafe(job)
        for choice in job:
            reasons[choice.container] = reason
    return reasons


def _check_field_types(template: Template) -> None:
    """Raises FieldError unless all that is about to be edited has the right type."""
    template.spec["securityContext"].mapping()
    for volume in template.spec["volumes"]:
        volume.mapping()
    for container in (*template.spec["initContainers"], *template.spec["containers"]):
        container["resources"]["limits"].mapping()
        container["resources"]["requests"].mapping()
        for mount in container["volumeMounts"]:
            mount.mapping()


def _may_join_roll_call(container: Container, selected: Sequence[SelectedContainer], options: Options) -> bool:
    """Returns whether `inject` may turn the roll call on in this container.

    Only one container of a pod may take part, since a second would register with the same rank.
    """
    if "roll-call" in options.settings or options.scope == "pod":
        return False
    if len(list(container.template.spec["containers"])) == 1:
        return True
    in_same_pod = (
        choice.container for choice in selected if choice.container.template.title == container.template.title
    )
    first_new = next(other for other in in_same_pod if not other.mode)
    return first_new is container


def _is_the_pods_first_workload(container: Container, selected: Sequence[SelectedContainer]) -> bool:
    """Only one container of a pod may have a watchdog, since a second would join with the same rank."""
    in_same_pod = [each.container for each in selected if each.container.template.title == container.template.title]
    workloads = [each for each in in_same_pod if each.mode not in ("init", "sidecar")] or in_same_pod
    return workloads[0] is container
