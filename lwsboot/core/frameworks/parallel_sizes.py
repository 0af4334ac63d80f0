"""Checks that a framework's parallel sizes, or its total of processes, fit the number of pods."""

from math import prod

from lwsboot.core.frameworks.setup import Setup


def product(setup: Setup, size_flags: tuple[str, ...]) -> int | None:
    """Returns the product of the sizes, or None if one of them is unknown or zero."""
    sizes = [setup.given.number(flag, 1) for flag in size_flags]
    return prod(size or 0 for size in sizes) or None


def check_positive(setup: Setup, size_flags: tuple[str, ...]) -> None:
    """Checks that no size is zero."""
    for flag in size_flags:
        setup.check.record("parallel size", setup.given.get(flag))
        if setup.given.number(flag) == 0:
            source = setup.given[flag].source
            setup.check.conflict(f"{source} is 0", "Make it 1 or more, or remove it.", "parallel-size", setting=source)


def divide_total(setup: Setup, total: int | None, meaning: str, example: str, setting: str = "") -> None:
    """Checks that `total` processes divide among the pods, and notes how many each pod then has."""
    if not total:
        return
    size = setup.group.size
    if total % size:
        setup.check.conflict(
            f"{meaning} is {total}, which does not divide among the group's {size} pods",
            f"Make it a multiple of {size}, such as with {example}, or change the group's size.",
            "parallel-size",
            setting=setting,
        )
    elif not setup.group.is_alone:
        setup.workload.processes = total // size


def divide_product(setup: Setup, size_flags: tuple[str, ...], example: str) -> None:
    """Checks that the product of the sizes divides among the pods."""
    if setup.given.may_hide_flags:
        return
    sizes = [setup.given[flag] for flag in size_flags if flag in setup.given]
    if sizes:
        factors = " times ".join(f"{size.source} {size.value}" for size in sizes)
        divide_total(setup, product(setup, size_flags), f"the number of processes ({factors})", example)
    elif setup.group.size == 1:
        setup.workload.processes = 1
    elif setup.call:
        setup.check.conflict(
            f"no parallel size is given, so {setup.framework} has 1 process for {setup.group.size} pods and will "
            "refuse to start",
            f"Add {example}, or set LWSBOOT_SCOPE to pod for independent replicas.",
            "no-parallel-size",
        )


def check_aligned(setup: Setup, flag: str) -> None:
    """Checks a size whose units, such as replicas or stages, must each lie within one pod or fill whole pods."""
    units = setup.given.number(flag)
    size = setup.group.size
    if units and units % size and size % units:
        source = setup.given[flag].source
        setup.check.conflict(
            f"{source} is {units}, which neither divides the group's {size} pods nor is a multiple",
            "Change it, or the group's size.",
            "parallel-size",
            setting=source,
        )
