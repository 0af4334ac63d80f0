"""The `lwsboot` command, and the names under which other tools call it."""

import gc

from lwsboot.core.system import signals


def main(name: str = "lwsboot", *first: str) -> None:
    """Runs the command line. `name` is the program as its help shows it, and `first` goes before the arguments."""
    # PID 1 loses any signal that has no handler, so this comes before the slow imports.
    signals.exit_on_signals()

    # Imports make many objects and little garbage. By default, Python would search them for it many times.
    gc.set_threshold(20_000)

    from lwsboot import cli

    cli.main(name, *first)


def for_kubectl() -> None:
    """Runs as the kubectl plugin `kubectl lwsboot`."""
    main("kubectl lwsboot")


def for_kustomize() -> None:
    """Runs `lwsboot krm`. Before 5.7, Kustomize can't give a function arguments."""
    main("lwsboot", "krm")


if __name__ == "__main__":
    main()
