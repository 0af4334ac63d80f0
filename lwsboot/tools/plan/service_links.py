"""Picks those variables for Services that can matter to a container. A namespace may give a pod thousands."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from lwsboot.core import frameworks
from lwsboot.core.framework_table import TABLE

_VARIABLE_NAME = re.compile(r"[A-Z0-9_]+")


def that_matter(links_by_prefix: Mapping[str, Mapping[str, str]], texts: Iterable[str]) -> dict[str, str]:
    """Returns the variables of each Service that one of the texts may refer to, or that a framework may read."""
    mentioned: set[str] = set()
    for text in texts:
        mentioned.update(_VARIABLE_NAME.findall(text))
    links: dict[str, str] = {}
    for prefix, variables in links_by_prefix.items():
        if _may_be_a_frameworks(prefix) or not mentioned.isdisjoint(variables):
            links |= variables
    return links


@lru_cache(maxsize=4096)
def _may_be_a_frameworks(prefix: str) -> bool:
    return prefix.lower().startswith(tuple(TABLE)) or frameworks.EXPORTED.fullmatch(f"{prefix}_PORT") is not None
