"""What `inject` puts into a pod's template. Each addition leaves alone what is there already.

In this module, `spec` is the draft of a pod's spec, and `data` is the draft of one of its containers.
"""

from collections.abc import Collection, Mapping

from lwsboot.core.base.errors import Error, variable_for
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.admission.pod import amount
from lwsboot.tools.manifest.editable import items, sequence
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet
from lwsboot.tools.plan.container import Container

MISSING_IMAGE = "lwsboot-image-not-given"  # It stands in until the result shows whether any pod needs the image.
_BUNDLE_PATH = "/lwsboot"
BUNDLED_PROGRAM = f"{_BUNDLE_PATH}/bin/lwsboot"
_INSTALL_COMMAND = ["lwsboot", "install", _BUNDLE_PATH]
_INSTALLER_NAME = "lwsboot-install"
_BUNDLE_VOLUME = "lwsboot"
_PODINFO_VOLUME = "lwsboot-podinfo"
_BASIC_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_FEW_CPUS = 4  # Up to this many, the amount may be a LimitRange's minimum.
_RESTRICTIONS = (
    *("runAsNonRoot", "runAsUser", "runAsGroup", "allowPrivilegeEscalation", "readOnlyRootFilesystem"),
    *("seccompProfile", "appArmorProfile", "seLinuxOptions"),
)


def add_bundle(spec: Data, data: Data, container: Container, image: str | None) -> None:
    """Adds the init container that copies lwsboot into a volume, and mounts that volume in the container.

    Raises Error if the container mounts another volume at the bundle's path.
    """
    claim_names = _claim_names(container)
    installer = _find(spec, "initContainers", "command", _INSTALL_COMMAND)
    mounted = _volume_at(data, _BUNDLE_PATH)
    volume = _existing_bundle_volume(spec, installer, mounted)
    if mounted not in (None, volume):
        raise Error(
            f"{container.node.place}: lwsboot needs a volume and the path {_BUNDLE_PATH}, "
            f"and this pod uses one of them for something else: it mounts {mounted} there",
            "Mount that volume elsewhere.",
        )
    if not volume:
        volume = _add_volume(spec, _BUNDLE_VOLUME, {"emptyDir": {}}, claim_names)
    if not mounted:
        _mount(data, volume, _BUNDLE_PATH)
    if installer:
        installer["image"] = image or installer.get("image")
    else:
        installer = _new_installer(spec, container.node, image, volume)
    _place_installer(spec, installer, data)
    _use_bundle_in_probes(data, container.node)


def add_podinfo(spec: Data, data: Data, container: Container, path: str) -> None:
    """Mounts a downward API volume at `path`, or elsewhere if the container has a mount at or below that path."""
    claim_names = _claim_names(container)
    folder = path.rstrip("/") + "/"
    if any(f"{mount['mountPath'].text()}/".startswith(folder) for mount in container.node["volumeMounts"]):
        path = f"/{_PODINFO_VOLUME}"
        set_variable(data, "podinfo", {"value": path})
    files = [{"path": name, "fieldRef": {"fieldPath": field}} for name, field in kubelet.PODINFO_FIELDS.items()]
    downward_api = {"items": files}
    existing = _find(spec, "volumes", "downwardAPI", downward_api)
    if existing and existing.get("name"):
        volume = existing["name"]
    else:
        volume = _add_volume(spec, _PODINFO_VOLUME, {"downwardAPI": downward_api}, claim_names)
    _mount(data, volume, path)


def add_annotations(template_data: Data, annotations: Mapping[str, Node]) -> None:
    """Adds those of the annotations that the pod's template doesn't have itself."""
    for key, node in annotations.items():
        metadata = editable.mapping(template_data, "metadata")
        editable.mapping(metadata, "annotations").setdefault(key, editable.from_node(node))


def set_variable(data: Data, option: str, source: Data) -> None:
    """Sets the variable of an lwsboot option. A plain value is refreshed; one that comes from elsewhere stays."""
    name = variable_for(option)
    entry = _find(data, "env", "name", name)
    if entry is None:
        sequence(data, "env").append({"name": name, **source})
    elif "value" in source and not entry.get("valueFrom") and "$(" not in str(entry.get("value")):
        entry.update(source)


def free_name(name: str, taken: Collection[object]) -> str:
    """Returns the first of NAME, NAME-2, NAME-3 and so on that isn't taken."""
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def _find(parent: Data, list_name: str, key: str, value: object) -> Data | None:
    """Returns the first item of the list that has this value under the key."""
    listed: list[Data] = items(parent, list_name)
    for item in listed:
        if item.get(key) == value:
            return item
    return None


# Volumes.


def _claim_names(container: Container) -> list[str]:
    """Returns the names of the volumes that the controller adds to each pod."""
    return [claim["metadata"]["name"].text() for claim in container.workload.additions.volume_claims()]


def _existing_bundle_volume(spec: Data, installer: Data | None, mounted: str | None) -> str | None:
    """Returns the volume that the installer writes to, or else an emptyDir that is mounted for it already."""
    if installer:
        return _volume_at(installer, _BUNDLE_PATH)
    if mounted == _BUNDLE_VOLUME and {"name": mounted, "emptyDir": {}} in items(spec, "volumes"):
        return mounted
    return None


def _volume_at(data: Data, path: str) -> str | None:
    mounts: list[Data] = items(data, "volumeMounts")
    for mount in mounts:
        if str(mount.get("mountPath")).rstrip("/") == path:
            return mount.get("name")
    return None


def _add_volume(spec: Data, name: str, source: Data, claim_names: Collection[str]) -> str:
    """Adds a volume, and returns the name that was free for it."""
    volume_names = [volume.get("name") for volume in items(spec, "volumes")]
    name = free_name(name, [*claim_names, *volume_names])
    sequence(spec, "volumes").append({"name": name, **source})
    return name


def _mount(data: Data, volume: str, path: str) -> None:
    if _volume_at(data, path) != volume:  # Two jobs may share one template.
        sequence(data, "volumeMounts").append({"name": volume, "mountPath": path, "readOnly": True})


def _use_bundle_in_probes(data: Data, node: Node) -> None:
    for probe in ("readinessProbe", "livenessProbe", "startupProbe"):
        if node[probe]["exec"]["command"].texts()[:1] == ["lwsboot"]:
            data[probe]["exec"]["command"][0] = BUNDLED_PROGRAM  # The bundle is on no PATH.


# The init container that installs the bundle.


def _place_installer(spec: Data, installer: Data, data: Data) -> None:
    """Puts the installer first. One that is there stays where it is, unless the init container `data` precedes it."""
    init_containers = sequence(spec, "initContainers")
    for init_container in init_containers:
        if init_container is installer:
            return
        if init_container is data:
            break
    others = [init_container for init_container in init_containers if init_container is not installer]
    init_containers[:] = [installer, *others]


def _new_installer(spec: Data, node: Node, image: str | None, volume: str) -> Data:
    """Returns an installer that asks for no more than the container `node`, so whatever admitted the pod still does."""
    taken = [other.get("name") for other in (*items(spec, "initContainers"), *items(spec, "containers"))]
    installer: Data = {
        "name": free_name(_INSTALLER_NAME, taken),
        "image": image or MISSING_IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": list(_INSTALL_COMMAND),
    }
    if resources := _resources_like(node):
        installer["resources"] = resources
    if context := _security_context_like(node):
        installer["securityContext"] = context
    installer["volumeMounts"] = [{"name": volume, "mountPath": _BUNDLE_PATH}]
    return installer


def _resources_like(node: Node) -> Data:
    """Returns the container's amounts of the basic resources.

    An init container's amounts aren't added to the others', so the pod's size and its QoS class stay the same.
    """
    resources = {}
    for kind in ("requests", "limits"):
        if amounts := _copy_fields(node["resources"][kind], _BASIC_RESOURCES):
            resources[kind] = amounts
    limit = amount(node["resources"]["limits"]["cpu"]) or 0
    request = amount(node["resources"]["requests"]["cpu"]) or limit
    if request == limit and limit > _FEW_CPUS and limit.denominator == 1:
        # The kubelet's static CPU manager would pin whole CPUs to it, and may then refuse the pod for lack of more.
        for amounts in resources.values():
            if "cpu" in amounts:
                amounts["cpu"] = f"{limit * 1000 - 500}m"
    return resources


def _security_context_like(node: Node) -> Data:
    """Returns the container's restrictions, and none of its privileges."""
    original = node["securityContext"]
    context = _copy_fields(original, _RESTRICTIONS)
    if capabilities := _copy_fields(original["capabilities"], ("drop",)):
        context["capabilities"] = capabilities
    return context


def _copy_fields(node: Node, keys: Collection[str]) -> Data:
    fields = {}
    for key, child in node.mapping().items():
        if key in keys and child.value is not None:
            fields[key] = editable.from_node(child)
    return fields
