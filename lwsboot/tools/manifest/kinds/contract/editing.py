"""Where `inject` may edit a workload."""

from lwsboot.tools.manifest.kinds.contract.data import Path
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.topic import Topic


class EditingRules(Topic):
    """The places that `inject` may edit. By default, it can wrap any container, right in its template."""

    def why_not_wrap(self, template: Template, container: str) -> str:
        """Returns why lwsboot can't be put before this container's command, or nothing if it can."""
        return ""

    def override_path(self, template: Template, container: str) -> Path:
        """Returns where the object itself holds this container's command and env, if its templates are in another."""
        return ()

    def removable_template(self) -> Template | None:
        """Returns a template whose pods would be made from the last template, if it weren't there."""
        return None
