"""`setup.env`: the variables that lwsboot sets or removes for a framework."""

from lwsboot.core.base.parsing import is_service_link
from lwsboot.core.frameworks.setup.given import GivenSettings
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact


class EnvChanges:
    """Changes the workload's env. A variable that the user has set is never replaced."""

    def __init__(self, draft: LaunchDraft, given: GivenSettings, framework: str, call: Call | None) -> None:
        self._draft = draft
        self._given = given
        self._framework = framework
        self._call = call

    def export(self, name: str, value: object) -> None:
        """Sets the variable, unless the user or another framework has."""
        if self._is_set_by_user(name) or name in self._draft.exports:
            return
        if self._holds_service_link(name):
            self._note_service_link(name, "replaced")
        self._draft.exports[name] = Fact(str(value), self._framework)

    def drop_service_link(self, name: str) -> None:
        """Removes the variable if the kubelet has set it for a Service, as it sets VLLM_PORT for one called vllm."""
        if name not in self._draft.unset and self._holds_service_link(name):
            self._note_service_link(name, "dropped")
            self._draft.unset.append(name)

    def choose_gloo_interface(self) -> None:
        """Tells Gloo the pod's interface. Gloo advertises its hostname's address, which may not be the pod's."""
        inputs = self._draft.inputs
        hosts_entry = inputs.pod.own_entry()
        pod_ip = inputs.variables["LWSBOOT_POD_IP"]
        hostname_has_pod_ip = hosts_entry is not None and pod_ip in (hosts_entry[0], placeholders.POD_IP)
        if inputs.group.size > 1 and (inputs.pod.multihomed or not hostname_has_pod_ip):
            self.export("GLOO_SOCKET_IFNAME", placeholders.POD_INTERFACE)

    def _is_set_by_user(self, name: str) -> bool:
        given = self._given.variable(name)
        if not given:
            return False
        call = self._call
        if call and call.in_script and (call.repeated or not self._given.is_literal(given)):
            # The script may well make its value from the one that lwsboot exports, so only the container's counts.
            return bool(self._draft.inputs.variables.get(name)) and not self._holds_service_link(name)
        return True

    def _holds_service_link(self, name: str) -> bool:
        return is_service_link(self._draft.inputs.variables.get(name, ""))

    def _note_service_link(self, name: str, action: str) -> None:
        cause = f"{action} {name}: a Service set it, and it would break {self._framework}"
        self._draft.note("info", "service-link", cause)
