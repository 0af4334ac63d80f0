"""What the pods of a job need in order to find each other by name."""

from lwsboot.core.base.errors import Error
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selected_container import Report
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload


def provide(editor: ManifestEditor, workload: Workload, template: Template, report: Report) -> str:
    """Gives the template's pods a subdomain and a headless Service, where they lack them. Returns the subdomain."""
    pod_spec = editor.template(workload, template)["spec"]
    subdomain = template.subdomain
    if not subdomain:
        subdomain = workload.dns.add_subdomain(editor.spec(workload), pod_spec)
        if subdomain and workload.dns.makes_service:
            report(f"had the controller of {workload.title} give its pods DNS names")
    if workload.dns.makes_service or subdomain in editor.admitted.related.services(workload.namespace):
        return subdomain
    selector = workload.dns.service_selector(template)
    if template.subdomain:  # The user's own Service may be in another file, and `kubectl apply` would overwrite it.
        labels = ", ".join(f"{key}={value}" for key, value in sorted(selector.items()))
        report(
            f"{workload.title} needs the Service {subdomain}, which isn't in these files; it must have "
            f"`clusterIP: None` and `publishNotReadyAddresses: true`, and select {labels or 'the pods'}"
        )
    else:
        _add_service(editor, workload, subdomain, selector)
        report(f"added the headless Service {subdomain}")
    return subdomain


def use_cluster_dns(editor: ManifestEditor, workload: Workload, template: Template, report: Report) -> None:
    """Makes a pod on the host's network ask the cluster's DNS, unless the user has chosen a policy that differs."""
    if template.spec["hostNetwork"].is_true() and template.spec["dnsPolicy"].text("ClusterFirst") == "ClusterFirst":
        editor.template(workload, template)["spec"]["dnsPolicy"] = "ClusterFirstWithHostNet"
        report(f"set dnsPolicy to ClusterFirstWithHostNet in {workload.title}: the node's resolver knows no pods")


def _add_service(editor: ManifestEditor, workload: Workload, name: str, selector: dict[str, str]) -> None:
    key = (workload.namespace, name)
    if earlier := editor.new_objects.get(key):  # The Service must select the pods of another template too.
        selector = dict(selector.items() & earlier["spec"]["selector"].items())
    workload_metadata = workload.source.node["metadata"]
    if not selector or not workload_metadata["name"]:
        raise Error(
            f"no selector is sure to match the pods of {workload.title} for the Service {name}",
            "Add that Service to the file, with `clusterIP: None` and `publishNotReadyAddresses: true`.",
        )
    metadata = {"name": name}
    if workload_metadata["namespace"]:
        metadata["namespace"] = workload.namespace
    editor.new_objects[key] = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": dict(sorted(selector.items()))},
    }
