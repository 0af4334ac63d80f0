"""What the cluster refuses of any kind of workload. Start with checks.py."""
