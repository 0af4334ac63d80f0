"""Adds lwsboot to a manifest: first to its data, and then, by the difference, to its text."""

from collections.abc import Sequence
from functools import lru_cache

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import quoted, some_of
from lwsboot.core.model.options import Options
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS
from lwsboot.tools.inject import additions, dns_names, findings, script_placement, selection, wrapping
from lwsboot.tools.inject import roll_call as roll_calls
from lwsboot.tools.inject.additions import WRAPPER, set_variable
from lwsboot.tools.inject.findings import Key, key_of
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selection import SelectedContainer
from lwsboot.tools.lint.metadata import on_set
from lwsboot.tools.manifest import containers, editable, kinds, loading, yaml_parser
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult, admit
from lwsboot.tools.plan.container import Container
from lwsboot.tools.plan.workload_plan import PlannedWorkload, plan_all, plan_workload


class Injection:
    def __init__(
        self,
        text: str,
        file: str,
        image: str | None,
        only: Sequence[str],
        roll_call: bool = True,
        in_image: bool = False,
    ) -> None:
        self.reports: list[str] = []
        self.wrapped: set[Key] = set()
        self._image, self._only, self._wants_roll_call, self._is_in_image = image, only, roll_call, in_image
        self._manuscript = ManifestEditor(text, file)
        self._given_roll_call: set[Key] = set()
        self._obstacles: dict[Key, str] = {}

    def run(self) -> str:
        """Only a plan of the result shows whether lwsboot suits a job, so it may take more tries."""
        try:
            chosen, reasons = self._choose(), self.reports
            text = self._edit_with_safe_roll_calls(chosen, reasons)
            if added := self._added_findings(text, chosen):
                chosen = [each for each in chosen if key_of(each[0].container.workload) not in added]
                for (_, title), finding in added.items():
                    what = f"{finding.message} [{finding.code}]. {finding.fix.splitlines()[0]}"
                    reasons.append(f"left {title} as it is: with lwsboot, {what}")
                text = self._edit_with_safe_roll_calls(chosen, reasons)
            return text
        except FieldError as error:
            raise error.with_place() from None

    def _edit_with_safe_roll_calls(self, chosen: Sequence[Sequence[SelectedContainer]], reasons: Sequence[str]) -> str:
        text = self._edit(chosen, reasons, self._wants_roll_call)
        with_it = findings.faults(self.plan_of(text)[1]) if self._given_roll_call else {}
        if not with_it.keys() & self._given_roll_call:
            return text
        without = findings.faults(self.plan_of(self._edit(chosen, reasons, with_roll_call=False))[1])
        self._obstacles |= roll_calls.obstacles(with_it, without)
        return self._edit(chosen, reasons, with_roll_call=True)

    def _added_findings(self, text: str, chosen: Sequence[Sequence[SelectedContainer]]) -> dict[Key, Finding]:
        """Returns one for each workload that lwsboot would make worse. `--only` overrules that.

        A job that needs lwsboot is never among them, since its pods would then run alone.
        """
        need_lwsboot = {key_of(each.container.workload) for listed in chosen for each in listed if each.needs_lwsboot}
        optional = self.wrapped - need_lwsboot
        if self._only or not optional:
            return {}
        after = {key: found for key, found in findings.reported(*self.plan_of(text), optional).items() if found}
        admitted = self._manuscript.admitted
        originals = (each for each in admitted.workloads if key_of(each) in after)
        planned = [plan_workload(each, admitted.related, lambda pod: None) for each in originals]
        before = findings.reported(admitted, planned, after)
        return {key: added for key in before if (added := findings.first_added(before[key], after[key]))}

    @staticmethod
    @lru_cache(maxsize=2)
    def plan_of(text: str) -> tuple[AdmissionResult, list[PlannedWorkload]]:
        admitted = admit(list(loading.objects(yaml_parser.parse(text, "<output>"))))
        return admitted, plan_all(admitted)

    def _choose(self) -> list[list[SelectedContainer]]:
        """For each workload that has any."""
        editor, found = self._manuscript, []
        names: dict[str, None] = {}
        self.reports = []
        self._account_for_the_rest()
        for workload in editor.workloads:
            candidates = selection.candidates(workload, editor.admitted.related)
            names |= dict.fromkeys(selection.name_of(each) for listed in candidates for each in listed)
            if chosen := selection.choose(candidates, self._only, self.reports.append):
                if placements := [each.placement for each in chosen if each.placement]:
                    script_placement.settle(placements, editor.config_maps, self._has_lwsboot)
                found.append(chosen)
        known = {*names, *(name.rpartition("/")[0] for name in names)}
        for name in (each for each in self._only if each not in known):
            choices = some_of(list(names), limit=12) or "no workload that has ranks"
            raise Error(f"--only {quoted(name)} matches nothing in {editor.file}", f"The file has: {choices}.")
        return found

    def _account_for_the_rest(self) -> None:
        """What can't be planned. A fault ends the run only in a workload that was to be changed."""
        admitted = self._manuscript.admitted
        planned = {id(each.source) for each in admitted.workloads}
        self.reports += (f"left {each.what} as it is: {each.reason}" for each in admitted.skipped)
        for source, refusal in admitted.refusals:
            if (id(source) not in planned or isinstance(refusal, FieldError)) and self._is_wanted(source):
                if isinstance(refusal, FieldError):
                    raise refusal
                if not source.name:
                    raise FieldError(source.node["metadata"]["name"], "the workload's name")
                raise Error(f"{refusal.file}:{refusal.line}: {refusal.message}", refusal.fix)
        plain = (
            each for each in self._manuscript.objects if (kind := kinds.kind_of(each)) and not kind.expansion.combine
        )
        for workload in (each for source in plain for each in kinds.expand(source)):
            if lacking := workload.ranks.missing_setting():
                self.reports.append(f"left {workload.title} as it is: it needs `{lacking}` to have ranks")

    def _is_wanted(self, source: loading.KubeObject) -> bool:
        if self._only:
            return any(name.partition("/")[0] == source.name for name in self._only)
        related = self._manuscript.admitted.related
        workloads = (each for each in kinds.expand(source, related) if not each.ranks.missing_setting())
        listed = (each for one in workloads for each in selection.candidates(one, related))
        return any(each.mode or each.launchers or each.is_wired for containers in listed for each in containers)

    def _edit(self, chosen: Sequence[Sequence[SelectedContainer]], reasons: Sequence[str], with_roll_call: bool) -> str:
        self._manuscript.start_over()
        self.reports, self.wrapped, self._given_roll_call = list(reasons), set(), set()
        for of_workload in chosen:
            self._workload(of_workload, with_roll_call)
        self.reports += self._manuscript.copies_in_words
        return self._manuscript.result()

    def _workload(self, chosen: Sequence[SelectedContainer], with_roll_call: bool) -> None:
        editor, workload = self._manuscript, chosen[0].container.workload
        shared = on_set(workload)
        unsafe: dict[Container, str] = {}
        for job in selection.by_job([each for each in chosen if not each.container.mode]):
            unsafe |= dict.fromkeys((each.container for each in job), roll_calls.why_not(job))
        for each in chosen:
            container = each.container
            _check_shapes(container.template)
            pod = editor.template(workload, container.template)
            for key, node in shared.items():
                editable.mapping(editable.mapping(pod, "metadata"), "annotations").setdefault(
                    key, editable.from_node(node)
                )
            subdomain = dns_names.provide(editor, workload, container.template, self.reports.append)
            program = self._program(container)
            if not container.mode:
                dns_names.use_cluster_dns(editor, workload, container.template, self.reports.append)
                wrapping.wrap(editor, each, program, self.reports.append)
                self.wrapped.add(key_of(workload))
            if program == WRAPPER[0]:
                data, claims = editor.container(container), wrapping.claims_of(container)
                additions.add_bundle(pod["spec"], data, container.node, self._image, claims)
            options = wrapping.tell_facts(editor, each, subdomain)
            if with_roll_call and not container.mode and _may_hold_roll_call(each, chosen, options):
                self._offer_roll_call(container, options.roll_call_port or DEFAULT_PORT, unsafe[container])

    def _program(self, container: Container) -> str:
        if call := container.lwsboot_call:
            return call.words[call.start]
        return "lwsboot" if self._has_lwsboot(container) else WRAPPER[0]

    def _has_lwsboot(self, container: Container) -> bool:
        return self._is_in_image or containers.image_has_lwsboot(container.node)

    def _offer_roll_call(self, container: Container, first_port: int, why_unsafe: str) -> None:
        workload = container.workload
        key = key_of(workload)
        if reason := why_unsafe or self._obstacles.get(key):
            self.reports.append(f"left the roll call off in {workload.title}: {reason}")
            return
        set_variable(self._manuscript.container(container), "roll-call", {"value": "on"})
        self._given_roll_call.add(key)
        ports = f"TCP ports {first_port} to {first_port + PORTS - 1}"
        self.reports.append(f"turned the roll call on in {workload.title}; its pods must reach each other's {ports}")


def _check_shapes(template: Template) -> None:
    """Raises a FieldError unless all that is about to be edited has the right type."""
    template.spec["securityContext"].mapping()
    for volume in template.spec["volumes"]:
        volume.mapping()
    for container in (*template.spec["initContainers"], *template.spec["containers"]):
        container["resources"]["limits"].mapping()
        container["resources"]["requests"].mapping()
        for mount in container["volumeMounts"]:
            mount.mapping()


def _may_hold_roll_call(chosen: SelectedContainer, of_workload: Sequence[SelectedContainer], options: Options) -> bool:
    """Only one container of a pod may: a second would claim the same rank."""
    if "roll-call" in options.settings or options.scope == "pod":
        return False
    container = chosen.container
    if len(list(container.template.spec["containers"])) == 1:
        return True
    mates = (each.container for each in of_workload if each.container.template.title == container.template.title)
    return next(each for each in mates if not each.mode) is container
