"""One container of a pod template: what its manifest says, and what planning its pods has shown."""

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
from lwsboot.tools.plan import kubelet, service_links
from lwsboot.tools.plan.shared_scripts import SharedReader

# Images, device plugins and webhooks set these variables, and so does a Service that isn't in the files.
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
    """A container as the manifest describes it. All of this holds for every pod of its template."""

    workload: Workload
    template: Template
    node: Node
    related: RelatedObjects

    @property
    def name(self) -> str:
        """The container's name in the pod's spec."""
        return self.node["name"].text()

    @property
    def command_node(self) -> Node:
        """The node at which a finding about the command points."""
        return self.node["command"] or self.node["args"] or self.node

    def view(self, pod: FakePod) -> kubelet.ContainerView:
        """Returns what the kubelet would show this container in one pod."""
        return kubelet.ContainerView(pod, self.workload.namespace, self.node, self.related, self._service_links)

    @cached_property
    def _service_links(self) -> Mapping[str, str]:
        links = self.related.service_links(self.workload.namespace)
        if not links or not self.template.spec["enableServiceLinks"].is_true(True):
            return {}
        nodes = (self.template.node, self.node, self.workload.source.node["metadata"], *self.files.values())
        return service_links.that_matter(links, (text for node in nodes for text in node.all_texts()))

    # What a script in the container can see.

    @cached_property
    def files(self) -> Mapping[str, Node]:
        """The files that an operator or a ConfigMap mounts, by path."""
        from_operator = {path: overlay.to_node(text, self.node) for path, text in self.operators_files.items()}
        from_config_maps = mounts.config_files(self.template.spec, self.node, self.related, self.workload.namespace)
        return from_operator | from_config_maps

    @cached_property
    def operators_files(self) -> Mapping[str, str]:
        """The text of each file that an operator mounts, such as MPI's hostfile, by path."""
        return self.workload.additions.mounted_files(self.template, self.name)

    def read_file(self, path: str) -> str | None:
        """Returns the text of a mounted file, or None if the manifest doesn't show it."""
        if path not in self.files:
            return None
        return self.files[path].text()

    @cached_property
    def unseen_env(self) -> str:
        """The first `envFrom` source that isn't in the files, in words, or nothing. It may set any variable."""
        for source in self.node["envFrom"]:
            name = source["configMapRef"]["name"].text()
            if self.related.config_map(self.workload.namespace, name) is not None:
                continue
            if name:
                return f"the ConfigMap {name}"
            return f"the Secret {source['secretRef']['name'].text()}"
        return ""

    def script_context(self, pod: FakePod, env: Mapping[str, str]) -> ScriptContext:
        """Returns what is known around a script that runs in this pod with this env."""
        spec = self.template.spec
        hostname: str | None = pod.hostname
        if spec["hostNetwork"].is_true() or spec["setHostnameAsFQDN"].is_true():
            hostname = None
        return self._common_script_context._replace(env=env, absence=self._absence, hostname=hostname)

    @cached_property
    def _common_script_context(self) -> ScriptContext:
        """The part of the script context that is the same in every pod."""
        return ScriptContext(
            read_file=self.read_file,
            directory=self.node["workingDir"].text() or None,
            has_file=self._has_file,
            version_of=lambda call, framework: containers.version_in_tag(self.node, framework),
            gpus=self._count_gpus,
            read_script=self.script_reader.read,
        )

    @cached_property
    def script_reader(self) -> SharedReader:
        """The reader of this container's scripts, in all of its pods."""
        return SharedReader(containers.argv(self.node))

    def _absence(self, name: str) -> Absence:
        """Returns how sure it is that a variable which the manifest doesn't set is unset."""
        if self.unseen_env or FROM_ELSEWHERE.fullmatch(name):
            return "unknown"
        return "likely"

    def _has_file(self, path: str) -> bool | None:
        if path in self.files:
            return True
        return None  # The image may have it.

    def _count_gpus(self) -> int | None:
        """Returns None if the container asks for other devices too."""
        gpus = containers.gpus(self.node)
        if self.node["resources"]["claims"] or containers.accelerators(self.node) > gpus:
            return None
        return gpus

    # What the container runs.

    @cached_property
    def parsed_command(self) -> ParsedCommand:
        """The command as it reads in any pod, so only the variables whose values are written out are known."""
        values = {entry["name"].text(): entry["value"].text("$(?)") for entry in self.node["env"]}
        env = {name: value for name, value in values.items() if "$(" not in value and not name.startswith("LWS_")}
        words = [kubelet.expand(word, env, self.node) for word in containers.argv(self.node)]
        return calls.read(words, self._common_script_context._replace(env=env))

    @cached_property
    def lwsboot_call(self) -> Call | None:
        """The container's call of `lwsboot run`, `init` or `sidecar`, if it makes one."""
        return containers.lwsboot_among(self.parsed_command.calls)

    @property
    def mode(self) -> str:
        """The lwsboot command that the container calls. If this is empty, its plan is a preview."""
        if not self.lwsboot_call:
            return ""
        return self.lwsboot_call.arguments[0]

    @cached_property
    def launchers(self) -> Mapping[str, Call]:
        """The job's call of each framework, by the framework's name."""
        launcher_calls = list(frameworks.each_launcher(self.parsed_command.calls))
        return frameworks.last_of_each(job_call.choose(launcher_calls, {}).job)

    @cached_property
    def unread_script(self) -> str:
        """The last shell script that it runs and that is neither in the files nor a known launcher, or nothing."""
        for call in reversed(self.parsed_command.calls):
            if call.program.endswith(".sh") and not frameworks.launchers([call]):
                return call.program
        return ""

    @cached_property
    def runs_jax(self) -> bool:
        """Whether it is taken to run JAX, as it is where plain Python runs on a TPU slice of several hosts."""
        is_plain_python = not self.launchers and any(call.interpreter for call in self.parsed_command.calls)
        return is_plain_python and not self.mode and tpu.hosts_in_slice(self.template.node) > 1

    # Whether its pods work together.

    @property
    def is_wired(self) -> bool:
        """Whether an operator configures the container for a job of several pods."""
        template = self.template
        reads_the_variables = not template.configured_only_for or template.configured_only_for in self.launchers
        gets_the_variables = bool(template.configured_container) and self.name == template.configured_container
        return gets_the_variables and reads_the_variables and self.workload.count() > 1

    @cached_property
    def works_alone(self) -> bool:
        """Whether the command, as written and without lwsboot, shows that each pod works alone."""
        if self.mode:
            return False
        launcher_calls = frameworks.each_launcher(self.parsed_command.calls)
        if any(containers.names_peers(name, call) for name, call in launcher_calls):
            return False
        workload = self.workload
        return containers.works_alone(self.node, workload.count(), workload.ranks.makes_groups, self.launchers)

    @cached_property
    def mentions_peers(self) -> bool:
        """Whether its command, env or files hold a word that only the pods of one job need."""
        texts = list(containers.argv(self.node))
        texts += [entry["name"].text() for entry in self.node["env"]]
        if self.launchers:
            texts += [file.text() for file in self.files.values()]
        else:
            texts += self._texts_of_scripts()
        return any(_SIGNS_OF_ONE_JOB.search(text) for text in texts)

    @cached_property
    def independent(self) -> bool:
        """Whether the pods need no peers.

        That is so if the command shows it, and also if nothing but a launcher hints at peers and the manifest has the
        shape of a batch of tasks.
        """
        if self.works_alone:
            return True
        if self.mode or self.workload.ranks.makes_groups or self.is_wired or not self.launchers:
            return False
        return self._is_a_batch_of_tasks()

    def _is_a_batch_of_tasks(self) -> bool:
        has_batch_shape = not self.template.subdomain or self._reads_its_index()
        launcher_calls = frameworks.each_launcher(self.parsed_command.calls)
        if not all(containers.may_run_alone(name, call) for name, call in launcher_calls):
            return False
        has_one_template = len(self.workload.templates()) == 1
        return has_batch_shape and has_one_template and not self.mentions_peers and not self.unseen_env

    @property
    def is_a_sweep(self) -> bool:
        """Whether the pods are independent, and each chooses its task by its completion index."""
        return self.independent and self._reads_its_index()

    def _reads_its_index(self) -> bool:
        texts = [*containers.argv(self.node), *self._texts_of_scripts()]
        return any(INDEX_VARIABLE in text for text in texts)

    def _texts_of_scripts(self) -> list[str]:
        """Returns the text of each mounted file that was read as a part of the command."""
        return [self.files[path].text() for path in self.parsed_command.files]

    @cached_property
    def meets_peers(self) -> bool:
        """Whether the manifest shows that these pods need each other."""
        looks_distributed = bool(self.mode or self.launchers or self.runs_jax or self.is_wired)
        return looks_distributed and not self.independent


def worth_planning(workload: Workload, template: Template, related: RelatedObjects) -> list[Container]:
    """Returns the containers that call lwsboot, or else those that run a framework, or else the likeliest one."""
    init_containers = [Container(workload, template, node, related) for node in template.spec["initContainers"]]
    main_containers = [Container(workload, template, node, related) for node in template.spec["containers"]]
    with_accelerators = [container for container in main_containers if containers.accelerators(container.node)]
    with_lwsboot = [container for container in init_containers + main_containers if container.mode]
    configured_by_operator = [container for container in main_containers if container.is_wired]
    if with_lwsboot:
        return with_lwsboot
    with_launchers = [container for container in main_containers if container.launchers]
    if with_launchers:
        return with_launchers
    candidates = configured_by_operator or with_accelerators or main_containers
    return candidates[:1]


class PlanFailure(NamedTuple):
    """A pod in which lwsboot would fail to start, and its error."""

    pod: FakePod
    error: Error


class PodPosition(NamedTuple):
    """One pod's place in its job, with all that the lint compares between the job's pods."""

    participant: Participant
    checked_settings: tuple[CheckedSetting, ...]
    branch: tuple[int, ...]  # The lines of its launcher calls, which tell the calls of a script apart.
    data_parallel_range: DataParallelRange | None
    skips_launcher: bool  # The script calls the launcher only in other pods.


@dataclass(frozen=True, eq=False)
class PlannedContainer(Container):
    """A container, together with what planning its pods has shown."""

    samples: tuple[tuple[FakePod, Launch], ...]  # A leader and a worker, each with and without a server.
    options: Options | None
    notes: Mapping[str, Note]  # Only the first note of each sort is kept.
    failure: PlanFailure | None  # Only the first failure is kept.
    lacks_role: Owner | None  # The object that it must read from the API, if no Role in the files allows that.
    jobs: Mapping[Member, Sequence[PodPosition]]  # Its pods in the first few jobs, by each job's leader.

    @property
    def launches(self) -> list[Launch]:
        """The Launch of each sample pod."""
        return [launch for _, launch in self.samples]
