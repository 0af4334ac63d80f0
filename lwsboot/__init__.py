"""One entrypoint for every pod of a multi-host job on Kubernetes. Programs use `lwsboot.api`."""

__version__ = "0.2.0"
