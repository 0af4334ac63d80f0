"""Adds lwsboot to a manifest: first to its data, and then, by the difference, to its text."""

from collections.abc import Sequence
from functools import lru_cache

from lwsboot.base.errors import Error
from lwsboot.base.wording import quoted, some_of
from lwsboot.inject import additions, choosing, dns_names, placing, wrapping
from lwsboot.inject import roll_call as roll_calls
from lwsboot.inject.additions import WRAPPER, set_variable
from lwsboot.inject.choosing import Chosen
from lwsboot.inject.manuscript import Manuscript
from lwsboot.lint.metadata import on_set
from lwsboot.manifest import containers, draft, kinds, loading, tree
from lwsboot.manifest.kinds.contract import Template, Workload
from lwsboot.manifest.tree import FieldError
from lwsboot.model.options import Options
from lwsboot.model.roll_call import DEFAULT_PORT, PORTS
from lwsboot.plan.admitting import Admitted, admit
from lwsboot.plan.container import Container
from lwsboot.plan.planning import PlannedWorkload, plan_all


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
        self.wrapped: set[roll_calls.Key] = set()
        self._image, self._only, self._wants_roll_call, self._is_in_image = image, only, roll_call, in_image
        self._manuscript = Manuscript(text, file)
        self._given_roll_call: set[roll_calls.Key] = set()
        self._obstacles: dict[roll_calls.Key, str] = {}

    def run(self) -> str:
        """Only a plan of the result shows whether the roll call suits a job, so it may take more tries."""
        try:
            chosen, reasons = self._choose(), self.reports
            text = self._edit(chosen, reasons, self._wants_roll_call)
            with_it = roll_calls.faults(self.plan_of(text)[1]) if self._given_roll_call else {}
            if not with_it.keys() & self._given_roll_call:
                return text
            without = roll_calls.faults(self.plan_of(self._edit(chosen, reasons, with_roll_call=False))[1])
            self._obstacles = roll_calls.obstacles(with_it, without)
            return self._edit(chosen, reasons, with_roll_call=True)
        except FieldError as error:
            raise error.with_place() from None

    @staticmethod
    @lru_cache(maxsize=2)
    def plan_of(text: str) -> tuple[Admitted, list[PlannedWorkload]]:
        admitted = admit(list(loading.objects(tree.parse(text, "<output>"))))
        return admitted, plan_all(admitted)

    def _choose(self) -> list[list[Chosen]]:
        """For each workload that has any."""
        manuscript, found = self._manuscript, []
        names: dict[str, None] = {}
        self.reports = []
        self._account_for_the_rest()
        for workload in manuscript.workloads:
            candidates = choosing.candidates(workload, manuscript.admitted.surroundings)
            names |= dict.fromkeys(choosing.name_of(each) for listed in candidates for each in listed)
            if chosen := choosing.choose(candidates, self._only, self.reports.append):
                if placements := [each.placement for each in chosen if each.placement]:
                    placing.settle(placements, manuscript.config_maps, self._has_lwsboot)
                found.append(chosen)
        known = {*names, *(name.rpartition("/")[0] for name in names)}
        for name in (each for each in self._only if each not in known):
            choices = some_of(list(names), limit=12) or "no workload that has ranks"
            raise Error(f"--only {quoted(name)} matches nothing in {manuscript.file}", f"The file has: {choices}.")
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
        plain = (each for each in self._manuscript.objects if (kind := kinds.kind_of(each)) and not kind.combine)
        for workload in (each for source in plain for each in kinds.expand(source)):
            if lacking := workload.needs_for_ranks():
                self.reports.append(f"left {workload.title} as it is: it needs `{lacking}` to have ranks")

    def _is_wanted(self, source: loading.Object) -> bool:
        if self._only:
            return any(name.partition("/")[0] == source.name for name in self._only)
        surroundings = self._manuscript.admitted.surroundings
        workloads = (each for each in kinds.expand(source, surroundings) if not each.needs_for_ranks())
        listed = (each for one in workloads for each in choosing.candidates(one, surroundings))
        return any(each.mode or each.launchers or each.is_wired for containers in listed for each in containers)

    def _edit(self, chosen: Sequence[Sequence[Chosen]], reasons: Sequence[str], with_roll_call: bool) -> str:
        self._manuscript.start_over()
        self.reports = list(reasons)
        for of_workload in chosen:
            self._workload(of_workload, with_roll_call)
        return self._manuscript.result()

    def _workload(self, chosen: Sequence[Chosen], with_roll_call: bool) -> None:
        manuscript, workload = self._manuscript, chosen[0].container.workload
        shared = on_set(workload)
        is_elastic = workload.templates_form_one_job and any(
            wrapping.takes_pods_as_they_come(each.container) for each in chosen
        )
        for each in chosen:
            container = each.container
            _check_shapes(container.template)
            pod = manuscript.template(workload, container.template)
            for key, node in shared.items():
                draft.mapping(draft.mapping(pod, "metadata"), "annotations").setdefault(key, draft.of(node))
            subdomain = dns_names.provide(manuscript, workload, container.template, self.reports.append)
            program = self._program(container)
            if not container.mode:
                dns_names.use_cluster_dns(manuscript, workload, container.template, self.reports.append)
                wrapping.wrap(manuscript, each, program, self.reports.append)
                self.wrapped.add(roll_calls.key_of(workload))
            if program == WRAPPER[0]:
                data, claims = manuscript.container(container), wrapping.claims_of(container)
                additions.add_bundle(pod["spec"], data, container.node, self._image, claims)
            if workload.spec_source is not workload.source and not container.mode:
                runtime = f"{workload.spec_source.kind} {workload.spec_source.name}"
                self.reports.append(f"added what lwsboot needs to {runtime}; other jobs that use it get that too")
            options = wrapping.tell_facts(manuscript, each, subdomain)
            has_none = is_elastic or wrapping.takes_pods_as_they_come(container)
            if with_roll_call and not container.mode and not has_none and _may_hold_roll_call(each, chosen, options):
                self._turn_on_roll_call(workload, container, options.roll_call_port or DEFAULT_PORT)

    def _program(self, container: Container) -> str:
        if call := container.lwsboot_call:
            return call.words[call.start]
        return "lwsboot" if self._has_lwsboot(container) else WRAPPER[0]

    def _has_lwsboot(self, container: Container) -> bool:
        return self._is_in_image or containers.image_has_lwsboot(container.node)

    def _turn_on_roll_call(self, workload: Workload, container: Container, first_port: int) -> None:
        key = roll_calls.key_of(workload)
        if reason := self._obstacles.get(key):
            self.reports.append(f"left the roll call off in {workload.title}: with it, {reason}")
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
        for mount in container["volumeMounts"]:
            mount.mapping()


def _may_hold_roll_call(chosen: Chosen, of_workload: Sequence[Chosen], options: Options) -> bool:
    """Only one container of a pod may: a second would claim the same rank."""
    if "roll-call" in options.settings or options.scope == "pod":
        return False
    container = chosen.container
    with_lwsboot = {each.container.template.title for each in of_workload}
    if any(each.only_lends_slots and each.title not in with_lwsboot for each in container.workload.templates()):
        return False
    if len(list(container.template.spec["containers"])) == 1:
        return True
    mates = (each.container for each in of_workload if each.container.template.title == container.template.title)
    return next(each for each in mates if not each.mode) is container
