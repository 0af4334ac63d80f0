"""Runs lwsboot's real pipeline for a container of a manifest, with a fake pod and a fake API."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from lwsboot.core import pipeline
from lwsboot.core.base.errors import Error
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.controllers.unknown_controller import KUEUE_SIZE
from lwsboot.core.frameworks.config_file import config_in
from lwsboot.core.model.group import Owner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import HOSTFILE, Pod
from lwsboot.core.options import from_env, resolve_options
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.plan import invocation, kubelet
from lwsboot.tools.plan.container import Container
from lwsboot.tools.plan.invocation import Invocation


class StartArguments(NamedTuple):
    """All that lwsboot would be started with in one pod."""

    pod: Pod
    invocation: Invocation
    options: Options


class StartSimulator:
    """A simulation of lwsboot's start in one container, for any of its pods."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.unreadable_owner: Owner | None = None  # lwsboot must read it from the API, and no Role allows that.
        self._workload = container.workload
        self._template = container.template
        self._flags_by_scope: dict[str, dict[str, str]] = {}
        self._has_hidden_options = bool(container.unseen_env)  # The files don't show the value of every option.
        self._may_read_owner = False

    def arguments(self, pod: FakePod, env: dict[str, str], as_written: bool, scope: str | None) -> StartArguments:
        """Returns what lwsboot would be started with.

        Unless `as_written` is set, the pod gets what `inject` would add. `scope` applies only if the user has set none.
        """
        (mode, flags, command), env = self._invocation(pod, env)
        flags, env = self._drop_hidden_options(flags, env)
        if as_written:
            pod_inside = self._pod_as_written(pod, flags, env)
        else:
            pod = pod._replace(subdomain=pod.subdomain or self._workload.dns.new_subdomain)
            pod_inside = self.container.view(pod).as_pod(env, kubelet.PODINFO_FIELDS, cluster_dns=True)
        pod_inside = pod_inside._replace(hostfile=self.container.operators_files.get(HOSTFILE, ""))

        options = resolve_options(flags, env, pod_inside.annotations or {})
        if scope and "scope" not in options.settings:
            flags = {**flags, "scope": scope}
            options = options._replace(scope=scope)
        if not as_written:
            injected_flags = dict(self.group_flags(options.scope))
            if pod.subdomain:
                injected_flags["subdomain"] = pod.subdomain
            flags = {**injected_flags, **flags}
        return StartArguments(pod_inside, Invocation(mode, flags, command), options)

    def group_flags(self, scope: str) -> dict[str, str]:
        """Returns the flags that tell a pod what it can't see by itself, such as the size of its group."""
        if scope == "pod":
            return {}
        if scope not in self._flags_by_scope:
            self._flags_by_scope[scope] = self._workload.ranks.options_for(self._template, scope)
        return self._flags_by_scope[scope]

    def launch(self, pod: FakePod, arguments: StartArguments) -> Launch:
        """Returns the Launch that lwsboot would derive. Raises the Error with which it would fail."""
        mode, flags, command = arguments.invocation
        script_context = self._script_context(pod, arguments)
        if not mode:
            flags = {**flags, "on-conflict": "warn"}
        read_spec = self._read_required_spec
        if arguments.pod.annotation(KUEUE_SIZE):
            read_spec = self._read_optional_spec
        launch = pipeline.derive(arguments.pod, flags, command, read_spec, self._read_config, script_context)
        if not mode:
            return launch
        return launch.check_mode(mode)

    def _invocation(self, pod: FakePod, env: dict[str, str]) -> tuple[Invocation, dict[str, str]]:
        """Returns lwsboot's arguments and its env, to which a script may have added."""
        container = self.container
        script_context = container.script_context(pod, env)
        words = invocation.expanded(container.node, env)
        if container.lwsboot_call:
            call = invocation.call_in(words, script_context) or container.lwsboot_call
            return invocation.of_call(call), {**env, **call.assigned}
        shows_a_launcher = container.meets_peers or container.independent
        preview = invocation.without_lwsboot(container.node, words, shows_a_launcher)
        if container.runs_jax:
            preview = preview._replace(flags={"framework": "jax"})
        return preview, env

    def _drop_hidden_options(
        self, flags: Mapping[str, str], env: dict[str, str]
    ) -> tuple[Mapping[str, str], dict[str, str]]:
        """Returns the flags and env without the options whose values the files don't show, and notes if any were."""
        settings = {**from_env(env), **flags}
        if any("$(" in text and name != "pod-ip" for name, text in settings.items()):
            self._has_hidden_options = True
        known_flags = {name: text for name, text in flags.items() if "$(" not in text}
        known_env = {name: text for name, text in env.items() if not (name.startswith("LWSBOOT_") and "$(" in text)}
        return known_flags, known_env

    def _pod_as_written(self, pod: FakePod, flags: Mapping[str, str], env: dict[str, str]) -> Pod:
        """Returns the pod with only those Downward API files that the manifest mounts."""
        directory = resolve_options(flags, env, {}).podinfo
        fields = kubelet.mounted_fields(self._template.spec, self.container.node, directory)
        return self.container.view(pod).as_pod(env, fields)

    def _script_context(self, pod: FakePod, arguments: StartArguments) -> ScriptContext:
        mode = arguments.invocation.mode
        call = self.container.lwsboot_call
        script_context = self.container.script_context(pod, arguments.pod.env)._replace(
            is_without_lwsboot=not mode,
            is_from_a_script=bool(call and call.in_script),
            # A webhook adds the variables for TPUs.
            may_hide_settings=self._has_hidden_options or bool(tpu.chips(self._template.spec)),
        )
        if mode in ("init", "sidecar"):
            return script_context._replace(is_beside_workload=True, gpus=lambda: None)
        return script_context

    def _read_config(self, path: str) -> Mapping[str, object] | None:
        text = self.container.read_file(path)
        if not text:
            return None
        return config_in(text)

    # The fake API. It answers with the spec of the workload in the manifest.

    def _read_required_spec(self, owner: Owner) -> Mapping[str, Any]:
        """Answers a pod that needs the spec. A missing Role is only noted, so that the pod can still be planned."""
        if owner.resource == "statefulsets" and self._workload.restarts.pods_end:
            raise Error("this container has neither the labels nor the variables that would show its real controller")
        is_checked = self._may_read_owner or self.unreadable_owner
        if not is_checked and not self._has_hidden_options:
            if not self._template.spec["automountServiceAccountToken"].is_true(True):
                raise Error("the pod has no service account token to ask the API with")
            self._may_read_owner = self._has_role(owner)
            if not self._may_read_owner:
                self.unreadable_owner = owner
        return self._spec

    def _read_optional_spec(self, owner: Owner) -> Mapping[str, Any]:
        """Answers a pod that can do without the spec, and so refuses it unless a Role allows the request."""
        if not self._has_role(owner):
            raise Error("no Role allows it to ask the API")
        return self._spec

    def _has_role(self, owner: Owner) -> bool:
        service_account = self._template.spec["serviceAccountName"].text("default")
        return self.container.related.may_get(service_account, owner)

    @cached_property
    def _spec(self) -> Mapping[str, Any]:
        return dict(self._workload.spec.plain() or {})
