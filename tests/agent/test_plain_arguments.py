"""The parser that spares a pod the import of click reads a command line as click does, or leaves it to click."""

import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lwsboot import cli
from lwsboot.agent import plain_arguments, probe
from lwsboot.cli import commands
from lwsboot.core.system import arguments

WORDS = st.sampled_from(
    [
        *("--wait", "--wait=none", "--wait=", "--size", "--framework", "--framework=torch", "--port=1=2", "--wai"),
        *("--", "-", "--help", "-h", "-wait", "wait", "--log_format", "none", "", "4", "torchrun", "a b"),
    ]
)


@settings(max_examples=1000)
@given(st.lists(WORDS, max_size=6))
@example(["--wait", "--", "--", "torchrun"])
@example(["--size", "4", "--wait=none", "torchrun", "--size", "--", "4"])
def test_run_is_read_as_by_click(words):
    if plain := plain_arguments.split(words):
        flags, command = arguments.parse_start("run", words)
        assert (list(plain[0].items()), plain[1]) == (list(flags.items()), command or ())


@pytest.mark.parametrize(
    ("line", "flags", "command"),
    [
        ("-- vllm serve m --port 1", {}, "vllm serve m --port 1"),
        ("--wait none --size=4 torchrun --size 8", {"size": "4", "wait": "none"}, "torchrun --size 8"),
    ],
)
def test_usual_lines_need_no_click(line, flags, command):
    assert plain_arguments.split(line.split()) == (flags, tuple(command.split()))


@pytest.mark.parametrize("line", ["--help", "--wait", "--wiat none x", "--framework vllm --framework ray x"])
def test_unusual_lines_are_left_to_click(line):
    assert plain_arguments.split(line.split()) is None


@pytest.mark.parametrize(
    "line",
    [
        *("ready", "live --serve-port 8000 --path=/health", "ready --size 4 --serve-port=1", "Ready", "ready --path="),
        *("--serve-port 1 ready", "ready --serve-port +1", "ready --serve-port 1 --serve-port 2"),
    ],
)
def test_probe_is_read_as_by_click(line, monkeypatch):
    calls = []
    monkeypatch.setattr(probe, "run", lambda *given: calls.append(given))
    monkeypatch.setattr(sys, "argv", ["lwsboot", "probe", *line.split()])
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    commands.dispatch(["probe", *line.split()], "lwsboot")
    assert not stopped.value.code
    assert len(calls) == 2 and calls[0] == calls[1]
