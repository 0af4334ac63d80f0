"""One container of one pod template: what its file says, and what planning it showed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.command import calls
from lwsboot.core.command.script_context import Absence, ScriptContext
from lwsboot.core.controllers.job import INDEX_VARIABLE
from lwsboot.core.launch import job_call
from lwsboot.core.model.command import Call, ParsedCommand
from lwsboot.core.model.framework_config import CheckedSetting, DataParallelRange
from lwsboot.core.model.group import Member, Owner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.roll_call.comparison import Participant
from lwsboot.tools.manifest import containers, mounts, overlay, tpu
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet

# Images, device plugins and webhooks set these; so does a Service that isn't in the files.
FROM_ELSEWHERE = re.compile(
    r"HOME|USER|LANG|TZ|\w*PATH|\w*_(HOME|VERSION|PREFIX|SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_\w+)"
    r"|(CUDA|NVIDIA|NV|NCCL|TPU|MEGASCALE|NEURON|VC|VK|KUBERNETES|AWS|AZURE|CONDA|HF|LC|PYTHON|ROCM|HABANA)_\w*"
)
_SIGNS_OF_ONE_JOB = re.compile(
    r"(?i)(?<![a-z])(master.addr|world.size|node.rank|nnodes|tf_config|coordinator.address|nccl_|dist.url|hostfile"
    r"|rdzv.endpoint|num.machines\W+[^1\W])"
)


@dataclass(frozen=True, eq=False)
class Container:
    workload: Workload
    template: Template
    node: Node
    related: RelatedObjects

    @property
    def name(self) -> str:
        return self.node["name"].text()

    @property
    def command_node(self) -> Node:
        return self.node["command"] or self.node["args"] or self.node

    def view(self, pod: FakePod) -> kubelet.ContainerView:
        return kubelet.ContainerView(pod, self.workload.namespace, self.node, self.related)

    # What a script can see.

    @cached_property
    def files(self) -> Mapping[str, Node]:
        theirs = {path: overlay.to_node(text, self.node) for path, text in self.operators_files.items()}
        return theirs | mounts.config_files(self.template.spec, self.node, self.related, self.workload.namespace)

    @cached_property
    def operators_files(self) -> Mapping[str, str]:
        return self.workload.additions.mounted_files(self.template, self.name)

    def read_file(self, path: str) -> str | None:
        return self.files[path].text() if path in self.files else None

    @cached_property
    def unseen_env(self) -> str:
        """What may set any variable, and isn't in the files."""
        for source in self.node["envFrom"]:
            name = source["configMapRef"]["name"].text()
            if self.related.config_map(self.workload.namespace, name) is None:
                return f"the ConfigMap {name}" if name else f"the Secret {source['secretRef']['name'].text()}"
        return ""

    def _absence(self, name: str) -> Absence:
        return "unknown" if self.unseen_env or FROM_ELSEWHERE.fullmatch(name) else "likely"

    def script_context(self, pod: FakePod, env: Mapping[str, str]) -> ScriptContext:
        spec = self.template.spec
        has_plain_name = not spec["hostNetwork"].is_true() and not spec["setHostnameAsFQDN"].is_true()
        return self._common_sight._replace(
            env=env, absence=self._absence, hostname=pod.hostname if has_plain_name else None
        )

    @cached_property
    def _common_sight(self) -> ScriptContext:
        return ScriptContext(
            read_file=self.read_file,
            directory=self.node["workingDir"].text() or None,
            has_file=lambda path: path in self.files or None,
            version_of=lambda call, framework: containers.version_in_tag(self.node, framework),
            gpus=self._count_gpus,
        )

    def _count_gpus(self) -> int | None:
        gpus = containers.gpus(self.node)
        has_other_devices = self.node["resources"]["claims"] or containers.accelerators(self.node) > gpus
        return None if has_other_devices else gpus

    # What it runs.

    @cached_property
    def parsed_command(self) -> ParsedCommand:
        """For any of its pods: only the variables that are written out are known."""
        env = {entry["name"].text(): entry["value"].text("$(?)") for entry in self.node["env"]}
        env = {name: value for name, value in env.items() if "$(" not in value and not name.startswith("LWS_")}
        words = [kubelet.expand(word, env, self.node) for word in containers.argv(self.node)]
        return calls.read(words, self._common_sight._replace(env=env))

    @cached_property
    def lwsboot_call(self) -> Call | None:
        return containers.lwsboot_among(self.parsed_command.calls)

    @property
    def mode(self) -> str:
        """The lwsboot command that it calls. Without one, its plan is a preview."""
        return self.lwsboot_call.arguments[0] if self.lwsboot_call else ""

    @cached_property
    def launchers(self) -> Mapping[str, Call]:
        """The job's call of each framework."""
        found = list(frameworks.each_launcher(self.parsed_command.calls, with_look_alikes=not self.mode))
        return frameworks.last_of_each(job_call.choose(found, {}).job)

    @cached_property
    def unread_script(self) -> str:
        """The last that it runs, and that is neither in the files nor a known launcher."""
        scripts = (call for call in reversed(self.parsed_command.calls) if call.program.endswith(".sh"))
        return next((call.program for call in scripts if not frameworks.launchers([call])), "")

    @cached_property
    def runs_jax(self) -> bool:
        """Taken to be so where plain Python runs on a TPU slice of several hosts."""
        is_plain_python = not self.launchers and any(call.interpreter for call in self.parsed_command.calls)
        return is_plain_python and not self.mode and tpu.hosts_in_slice(self.template.node) > 1

    @property
    def is_wired(self) -> bool:
        """Whether an operator sets it up for a job of several pods."""
        template = self.template
        is_read = not template.configured_only_for or template.configured_only_for in self.launchers
        return (
            bool(template.configured_container)
            and self.name == template.configured_container
            and is_read
            and self.workload.count() > 1
        )

    @cached_property
    def works_alone(self) -> bool:
        """Whether the command, as written and without lwsboot, shows that each pod works alone."""
        workload, calls = self.workload, frameworks.each_launcher(self.parsed_command.calls)
        if self.mode or any(containers.names_peers(*each) for each in calls):
            return False
        return containers.works_alone(self.node, workload.count(), workload.ranks.makes_groups, self.launchers)

    @cached_property
    def mentions_peers(self) -> bool:
        """Whether its command, env or files hold a word that only pods of one job need."""
        texts = [*containers.argv(self.node), *(entry["name"].text() for entry in self.node["env"])]
        files = self.files if self.launchers else self.parsed_command.files
        return any(map(_SIGNS_OF_ONE_JOB.search, (*texts, *(self.files[path].text() for path in files))))

    @cached_property
    def independent(self) -> bool:
        """Also where nothing but a launcher hints at peers, and the manifest has the shape of a batch of tasks."""
        if self.works_alone or self.mode or self.workload.ranks.makes_groups or self.is_wired or not self.launchers:
            return self.works_alone
        is_a_batch = not self.template.subdomain or self._reads_its_index
        calls = frameworks.each_launcher(self.parsed_command.calls)
        is_plain = all(containers.may_run_alone(*each) for each in calls) and len(self.workload.templates()) == 1
        return is_a_batch and is_plain and not self.mentions_peers and not self.unseen_env

    @property
    def is_a_sweep(self) -> bool:
        return self.independent and self._reads_its_index

    @property
    def _reads_its_index(self) -> bool:
        texts = [*containers.argv(self.node), *(self.files[path].text() for path in self.parsed_command.files)]
        return any(INDEX_VARIABLE in text for text in texts)

    @cached_property
    def meets_peers(self) -> bool:
        """Whether the file shows that these pods need each other."""
        return bool(self.mode or self.launchers or self.runs_jax or self.is_wired) and not self.independent


def worth_planning(workload: Workload, template: Template, related: RelatedObjects) -> list[Container]:
    """Those that call lwsboot; failing that, those that run a framework; failing that, the likeliest to be the job."""
    first, main = (
        [Container(workload, template, node, related) for node in template.spec[key]]
        for key in ("initContainers", "containers")
    )
    with_accelerators = [each for each in main if containers.accelerators(each.node)]
    with_lwsboot = [each for each in (*first, *main) if each.mode]
    wired = [each for each in main if each.is_wired]
    return with_lwsboot or [each for each in main if each.launchers] or (wired or with_accelerators or main)[:1]


class PlanFailure(NamedTuple):
    pod: FakePod
    error: Error


class PodPosition(NamedTuple):
    """One pod in its job."""

    participant: Participant
    checked_settings: tuple[CheckedSetting, ...]
    branch: tuple[int, ...]  # Tells the calls of a script apart.
    data_parallel_range: DataParallelRange | None
    skips_launcher: bool  # The script has it only for other pods.


@dataclass(frozen=True, eq=False)
class PlannedContainer(Container):
    samples: tuple[tuple[FakePod, Launch], ...]  # A leader and a worker, each with and without a server.
    options: Options | None
    notes: Mapping[str, Note]  # The first of each sort.
    failure: PlanFailure | None  # The first.
    lacks_role: Owner | None  # What it must read from the API, where no Role in the files allows that.
    jobs: Mapping[Member, Sequence[PodPosition]]  # Its pods in the first few, by their leader.

    @property
    def launches(self) -> list[Launch]:
        return [launch for _, launch in self.samples]
