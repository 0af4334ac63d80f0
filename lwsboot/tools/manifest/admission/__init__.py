"""The checks for what a cluster refuses in any kind of workload. The entry points are in checks.py."""
