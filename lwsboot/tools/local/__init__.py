"""Runs one group of a workload as processes on this machine."""
