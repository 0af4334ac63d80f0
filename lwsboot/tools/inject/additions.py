"""What `inject` puts into a pod's spec. Each addition leaves alone what is there already."""

from collections.abc import Collection
from itertools import count

from lwsboot import __version__
from lwsboot.core.base.errors import Error, variable_for
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.admission.pod import amount
from lwsboot.tools.manifest.editable import items, sequence
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet

DEFAULT_IMAGE = f"lwsboot:{__version__}"
_HOME = "/lwsboot"
WRAPPER = [f"{_HOME}/bin/lwsboot", "run", "--"]
_INSTALL = ["lwsboot", "install", _HOME]
_INSTALLER, _BUNDLE_VOLUME, _PODINFO_VOLUME = "lwsboot-install", "lwsboot", "lwsboot-podinfo"
_BASIC_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_FEW_CPUS = 4  # Up to so many, the amount may be a LimitRange's minimum.
_RESTRICTIONS = (
    *("runAsNonRoot", "runAsUser", "runAsGroup", "allowPrivilegeEscalation", "readOnlyRootFilesystem"),
    *("seccompProfile", "appArmorProfile", "seLinuxOptions"),
)


def add_bundle(spec: Data, data: Data, container: Node, image: str | None, claims: Collection[str] = ()) -> None:
    """`claims` names the volumes that the controller adds."""
    installer = next((each for each in items(spec, "initContainers") if each.get("command") == _INSTALL), None)
    mounted = _volume_at(data, _HOME)
    is_prepared = mounted == _BUNDLE_VOLUME and {"name": mounted, "emptyDir": {}} in items(spec, "volumes")
    volume = _volume_at(installer, _HOME) if installer else mounted if is_prepared else None
    if mounted not in (None, volume):
        raise Error(
            f"{container.place}: lwsboot needs a volume and the path {_HOME}, "
            f"and this pod uses one of them for something else: it mounts {mounted} there",
            "Mount that volume elsewhere.",
        )
    volume = volume or _add_volume(spec, _BUNDLE_VOLUME, {"emptyDir": {}}, claims)
    if not mounted:
        _mount(data, volume, _HOME)
    if installer:
        installer["image"] = image or installer.get("image")
    _put_in_time(spec, installer or _installer(spec, container, image, volume), data)
    for kind in ("readinessProbe", "livenessProbe", "startupProbe"):
        if container[kind]["exec"]["command"].texts()[:1] == ["lwsboot"]:
            data[kind]["exec"]["command"][0] = WRAPPER[0]  # The bundle is on no PATH.


def _put_in_time(spec: Data, installer: Data, user: Data) -> None:
    """One that is there stays where it is, unless an init container that needs it comes before it."""
    listed = sequence(spec, "initContainers")
    order = [each for each in listed if each is installer or each is user]
    if not order or order[0] is not installer:
        listed[:] = [installer, *(each for each in listed if each is not installer)]


def add_podinfo(spec: Data, data: Data, container: Node, path: str, claims: Collection[str] = ()) -> None:
    if any(f"{mount['mountPath'].text()}/".startswith(f"{path.rstrip('/')}/") for mount in container["volumeMounts"]):
        path = f"/{_PODINFO_VOLUME}"
        set_variable(data, "podinfo", {"value": path})
    files = [{"path": name, "fieldRef": {"fieldPath": field}} for name, field in kubelet.PODINFO_FIELDS.items()]
    source = {"downwardAPI": {"items": files}}
    ours = (each.get("name") for each in items(spec, "volumes") if each.get("downwardAPI") == source["downwardAPI"])
    _mount(data, next(ours, None) or _add_volume(spec, _PODINFO_VOLUME, source, claims), path)


def _volume_at(container: Data, path: str) -> str | None:
    mounts = items(container, "volumeMounts")
    return next((each.get("name") for each in mounts if str(each.get("mountPath")).rstrip("/") == path), None)


def _add_volume(spec: Data, name: str, source: Data, claims: Collection[str]) -> str:
    name = free_name(name, [*claims, *(each.get("name") for each in items(spec, "volumes"))])
    sequence(spec, "volumes").append({"name": name, **source})
    return name


def _mount(container: Data, volume: str, path: str) -> None:
    if _volume_at(container, path) != volume:  # Two jobs may share one template.
        sequence(container, "volumeMounts").append({"name": volume, "mountPath": path, "readOnly": True})


def free_name(name: str, taken: Collection[object]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if each not in taken)


def _installer(spec: Data, user: Node, image: str | None, volume: str) -> Data:
    """It asks for nothing that the container `user` doesn't, so whatever admitted the pod still does."""
    taken = [each.get("name") for key in ("initContainers", "containers") for each in items(spec, key)]
    installer: Data = {
        "name": free_name(_INSTALLER, taken),
        "image": image or DEFAULT_IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": list(_INSTALL),
    }
    if resources := _resources_like(user):
        installer["resources"] = resources
    if context := _security_context_like(user):
        installer["securityContext"] = context
    installer["volumeMounts"] = [{"name": volume, "mountPath": _HOME}]
    return installer


def _resources_like(user: Node) -> Data:
    """An init container's amounts aren't added to the others', so the pod's size and its QoS class stay the same."""
    resources = {}
    for kind in ("requests", "limits"):
        if amounts := _some_fields(user["resources"][kind], _BASIC_RESOURCES):
            resources[kind] = amounts
    limit = amount(user["resources"]["limits"]["cpu"]) or 0
    request = amount(user["resources"]["requests"]["cpu"]) or limit
    if request == limit > _FEW_CPUS and limit.denominator == 1:
        # The kubelet's static CPU manager would pin whole CPUs to it, and may then refuse the pod for lack of more.
        for amounts in (each for each in resources.values() if "cpu" in each):
            amounts["cpu"] = f"{limit * 1000 - 500}m"
    return resources


def _security_context_like(user: Node) -> Data:
    """Takes over its restrictions, and none of its privileges."""
    given = user["securityContext"]
    context = _some_fields(given, _RESTRICTIONS)
    if capabilities := _some_fields(given["capabilities"], ("drop",)):
        context["capabilities"] = capabilities
    return context


def _some_fields(node: Node, keys: Collection[str]) -> Data:
    return {
        key: editable.from_node(each) for key, each in node.mapping().items() if key in keys and each.value is not None
    }


def set_variable(container: Data, option: str, source: Data) -> None:
    """Refreshes a plain value; one that the user takes from elsewhere stays."""
    entry = next((each for each in items(container, "env") if each.get("name") == variable_for(option)), None)
    if entry is None:
        sequence(container, "env").append({"name": variable_for(option), **source})
    elif "value" in source and not entry.get("valueFrom") and "$(" not in str(entry.get("value")):
        entry.update(source)
