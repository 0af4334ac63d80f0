"""Pods of different releases talk to each other, so version 1 of the protocol is pinned byte for byte."""

from typing import get_args

import pytest

from lwsboot.agent.roll_call import messages
from lwsboot.core.model.fingerprint import Fingerprint, RollCallVerdict

VERDICT = RollCallVerdict("differs", True, ["llm-0-1"], "llm-0-1 has size 2", "Replace it.")
VERDICT_BYTES = (
    b'{"code": "differs", "is_fatal": true, "pods": ["llm-0-1"], "message": "llm-0-1 has size 2", "fix": "Replace it."}'
)
FINGERPRINT = Fingerprint({"size": "3"}, {"MTU": "1500"}, "vllm", "vllm", {"--name": "café", "--seed": None})
ROUTES = [
    messages.Route("10.0.0.1", "", "hold"),
    messages.Route("", "GLOO", "warn"),
    messages.Route("::1", "NCCL", "steer"),
]
CASES = [
    (messages.IdentifyRequest(), b'{"v": 1, "say": "Knock"}\n'),
    (messages.IdentifyReply("llm-0.llm"), b'{"v": 1, "say": "Answer", "pod": "llm-0.llm"}\n'),
    (
        messages.CheckIn("ab12", "llm-0-1", 1, "llm-0.llm", 9903, ROUTES, ["10.0.0.1"], [2], False, 1.5, FINGERPRINT),
        b'{"v": 1, "say": "CheckIn", "identity": "ab12", "name": "llm-0-1", "rank": 1, "leader": "llm-0.llm", '
        b'"port": 9903, "routes": [{"address": "10.0.0.1", "chosen_by": "", "if_unreachable": "hold"}, '
        b'{"address": "", "chosen_by": "GLOO", "if_unreachable": "warn"}, '
        b'{"address": "::1", "chosen_by": "NCCL", "if_unreachable": "steer"}], '
        b'"addresses": ["10.0.0.1"], "dials": [2], "dials_all": false, "clock": 1.5, '
        b'"terms": {"essentials": {"size": "3"}, "traits": {"MTU": "1500"}, "part": "vllm", "program": "vllm", '
        b'"settings": {"--name": "caf\\u00e9", "--seed": null}}}\n',
    ),
    (
        messages.RollCallState(2, 3, ["llm-0-2"], ["it is Pending"], [VERDICT]),
        b'{"v": 1, "say": "State", "here": 2, "size": 3, "missing": ["llm-0-2"], "causes": ["it is Pending"], '
        b'"verdicts": [' + VERDICT_BYTES + b"]}\n",
    ),
    (
        messages.PeerAddresses({"1": ["10.0.0.1", "::1"]}),
        b'{"v": 1, "say": "Addresses", "by_rank": {"1": ["10.0.0.1", "::1"]}}\n',
    ),
    (
        messages.ConnectivityRequest(4, "llm-0-2", 9903, ["10.0.0.2"]),
        b'{"v": 1, "say": "Check", "round": 4, "pod": "llm-0-2", "port": 9903, "addresses": ["10.0.0.2"]}\n',
    ),
    (
        messages.ConnectivityReport(4, {"10.0.0.2": "no reply"}, "a name"),
        b'{"v": 1, "say": "Checked", "round": 4, "unreachable": {"10.0.0.2": "no reply"}, "awaits": "a name"}\n',
    ),
    (
        messages.StartSignal([VERDICT], True),
        b'{"v": 1, "say": "Go", "verdicts": [' + VERDICT_BYTES + b'], "steer_nccl": true}\n',
    ),
    (messages.Ping(), b'{"v": 1, "say": "Ping"}\n'),
]


@pytest.mark.parametrize(("message", "data"), CASES, ids=[type(message).__name__ for message, _ in CASES])
def test_a_message_has_the_bytes_of_version_1(message, data):
    assert messages.encode(message) == data
    decoded = messages.CODEC.decode(data)
    assert (type(decoded), decoded) == (type(message), message)


def test_every_type_of_message_is_pinned():
    assert {type(message) for message, _ in CASES} == set(get_args(messages.Message)) == set(messages.WIRE_NAMES)
