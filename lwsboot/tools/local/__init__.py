"""Runs a group as processes on this machine."""
