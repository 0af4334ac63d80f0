"""An error or a note names the flag or variable at fault in a field, by which `plan` finds its line."""

import pytest

from lwsboot.core.base.errors import Error
from tests.core.controllers.pods import pod, pytorch, role_based
from tests.support import LWS, lws_case


@pytest.mark.parametrize(
    ("case", "flags", "setting"),
    [
        (lws_case(1, 2), {"size": 3}, "--size"),
        (lws_case(1, 2), {"scope": "job"}, "--scope"),
        (lws_case(1, 2) | {"env": {"LWSBOOT_SIZE": "3"}}, {}, "LWSBOOT_SIZE"),
        (lws_case(1, 2) | {"env": {"LWS_LEADER_ADDRESS": "llm-0"}}, {}, "LWS_LEADER_ADDRESS"),
        (lws_case(1, 2) | {"env": {}, "annotations": {LWS + "size": "two"}}, {}, ""),
        (pytorch("worker", 0), {"tasks": "master=1", "roll_call": "on"}, "--tasks"),
        (role_based(0), {}, "RBG_LWP_GROUP_SIZE"),
        (pod("a"), {"rank_from": "MISSING"}, "--rank-from"),
        (pod("a"), {"size": 2}, "--size"),
    ],
)
def test_errors(start, case, flags, setting):
    with pytest.raises(Error) as caught:
        start(case, **flags)
    assert caught.value.setting == setting


def test_the_note_about_an_unknown_group(start):
    (note,) = start(role_based(1), "python x.py", framework="none").notes
    assert (note.event, note.setting) == ("unknown-group", "RBG_LWP_GROUP_SIZE")
