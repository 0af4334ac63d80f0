"""Reads and edits manifests, and knows each kind of workload."""
