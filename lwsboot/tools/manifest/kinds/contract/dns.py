"""How a workload's pods get DNS names."""

from typing import ClassVar

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.topic import Topic
from lwsboot.tools.manifest.tree import Node


class Dns(Topic):
    """The DNS names of a workload. By default, the user sets the pod's `subdomain` and adds a headless Service."""

    makes_service: ClassVar[bool] = False  # The controller creates the headless Service.
    subdomain_setting: ClassVar[str] = "subdomain"  # The setting that gives the pods a subdomain, if there is one.
    how_to_publish: ClassVar[str] = "Set `publishNotReadyAddresses: true`."  # The fix if unready pods have no names.

    @property
    def new_subdomain(self) -> str:
        """The name of a Service that `inject` adds. No Service of the user's is likely to have that name."""
        return f"{self.workload.name[:55].replace('.', '-')}-lwsboot"

    def pods_per_subdomain(self) -> int:
        """Returns how many pods share one headless Service."""
        return self.workload.count()

    def subdomain_field(self, template: Template) -> Node:
        """Returns the field of the manifest that names the template's subdomain."""
        return template.spec["subdomain"]

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        """Edits the data of a workload that has no subdomain so that it has one, and returns that subdomain."""
        pod_spec["subdomain"] = self.new_subdomain
        return self.new_subdomain

    def service_selector(self, template: Template) -> dict[str, str]:
        """Returns the labels by which a Service that `inject` adds selects the template's pods."""
        return template.node["metadata"]["labels"].text_map()

    def publish_unready_field(self) -> Node | None:
        """Returns the field that sets publishNotReadyAddresses on the controller's Service. None means it is true."""
        return None
