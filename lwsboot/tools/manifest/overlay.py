"""Changes nodes as a controller does. What the user wrote keeps its place in the file, and the rest borrows one."""

from lwsboot.tools.manifest.tree import Node

# These lists are merged item by item. The value is the field that identifies an item.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "schedulingGates": "name",
    "volumeMounts": "mountPath",
}


def to_node(value: object, at: Node, key: str = "") -> Node:
    """Returns plain data as a node, at the line of `at`. Nodes inside the data stay as they are."""
    if isinstance(value, Node):
        return value
    node = Node(None, at.file, at.line, key)
    if isinstance(value, dict):
        node.value = {name: to_node(child, at, name) for name, child in value.items()}
    elif isinstance(value, list):
        node.value = [to_node(item, at) for item in value]
    elif isinstance(value, str):
        node.value = value
        node.is_bare = False
    elif value is not None:
        node.value = str(value).lower()
    return node


def replaced(node: Node, path: str, value: object) -> Node:
    """Returns a copy of the node that has `value` at a dotted path, such as "spec.containers"."""
    key, _, rest = path.partition(".")
    if rest:
        value = replaced(node[key], rest, value)
    child = to_node(value, node[key], key)
    return to_node({**node.mapping(), key: child}, node, node.key)


def merged(base: Node, patch: Node) -> Node:
    """Returns the result of a strategic merge patch. It knows the merge keys of a pod's fields only."""
    if patch.value is None:
        return base
    if isinstance(base.value, dict) and isinstance(patch.value, dict):
        patched = {key: merged(base[key], child) for key, child in patch.value.items()}
        return to_node(base.value | patched, base, base.key)
    if base and base.key in _MERGE_KEYS:
        return _merged_lists(base, patch, _MERGE_KEYS[base.key])
    return patch


def _merged_lists(base: Node, patch: Node, merge_key: str) -> Node:
    items = {item[merge_key].text(): item for item in base}
    for item in patch:
        name = item[merge_key].text()
        # A variable has either a value or a source, so it is replaced as a whole.
        if name in items and base.key != "env":
            items[name] = merged(items[name], item)
        else:
            items[name] = item
    return to_node(list(items.values()), base, base.key)
