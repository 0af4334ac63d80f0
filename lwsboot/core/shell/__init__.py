"""Reads a shell script without running it: which programs it starts, with which arguments and variables.

`parser` makes a tree of `syntax`, and `machine` walks it. What can't be known is marked so in `values`, and stays so.
"""
