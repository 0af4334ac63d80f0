"""For controllers whose pods can't see the size of their group, so that it comes from an option or from the API."""

from functools import lru_cache

from lwsboot.core.base.errors import set_option
from lwsboot.core.model.group import MemberList, MissingFactError, Owner, check_size, member
from lwsboot.core.model.options import Options


def grown(options: Options, rank: int) -> Options:
    """Returns the options with a size from --min-size. A pod that was added later counts the group up to itself."""
    if options.size or not options.min_size:
        return options
    settings = {**options.settings, "size": options.settings["min-size"]}
    return options._replace(settings=settings, size=check_size(max(options.min_size, rank + 1), "this pod's index"))


def missing_size(owner: Owner | None, what: str, meaning: str) -> MissingFactError:
    """Returns the error that asks for --size. The pod can't see `what`, and `meaning` says which value to give."""
    fix = set_option("size", "4", meaning)
    return MissingFactError(f"the group size is unknown: a pod can't see {what}", fix, owner)


@lru_cache(maxsize=4)
def numbered_members(prefix: str, numbers: range, suffix: str) -> MemberList:
    """Returns the members <prefix>-<number>.<suffix>."""
    return MemberList(member(f"{prefix}-{number}", suffix) for number in numbers)
