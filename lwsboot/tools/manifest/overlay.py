"""Nodes as a controller changes them. What the user wrote keeps its place in the file, and the rest borrows one."""

from lwsboot.tools.manifest.tree import Node

_MERGED_BY = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "imagePullSecrets", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
}


def made(value: object, at: Node, key: str = "") -> Node:
    """From plain data, which may hold nodes."""
    if isinstance(value, Node):
        return value
    node = Node(None, at.file, at.line, key)
    if isinstance(value, dict):
        node.value = {name: made(each, at, name) for name, each in value.items()}
    elif isinstance(value, list):
        node.value = [made(each, at) for each in value]
    elif value is not None:
        node.value, node.bare = (value, False) if isinstance(value, str) else (str(value).lower(), True)
    return node


def replaced(node: Node, path: str, value: object) -> Node:
    """A copy with `value` at the end of the path, whose steps have dots between them."""
    key, _, rest = path.partition(".")
    child = replaced(node[key], rest, value) if rest else made(value, node[key], key)
    return made({**node.mapping(), key: child}, node, node.key)


def merged(base: Node, patch: Node) -> Node:
    """As a strategic merge patch does it, for the fields of a pod."""
    if patch.value is None:
        return base
    if isinstance(base.value, dict) and isinstance(patch.value, dict):
        return made(
            {**base.value, **{key: merged(base[key], each) for key, each in patch.value.items()}}, base, base.key
        )
    if not (base and (name := _MERGED_BY.get(base.key))):
        return patch
    items = {each[name].text(): each for each in base}
    for each in patch:  # A variable has either a value or a source, so it is replaced as a whole.
        old = items.get(each[name].text())
        items[each[name].text()] = each if old is None or base.key == "env" else merged(old, each)
    return made([*items.values()], base, base.key)
