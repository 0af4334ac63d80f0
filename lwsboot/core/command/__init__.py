"""Reads a command line: the programs that it runs, and their flags."""
