"""Only a client at a pod's own address may join."""

from types import SimpleNamespace

import pytest

from lwsboot.agent.dns.resolver import LookupResult, Resolver
from lwsboot.agent.watchdog.admission import Admission, Claim
from lwsboot.agent.watchdog.messages import Join
from tests.support import eventually, name_of


@pytest.mark.parametrize(
    ("address", "rank", "proof"),
    [
        ("192.0.2.1", 1, "proven"),
        ("192.0.2.1", 2, "refused"),
        ("192.0.2.9", 1, "refused"),
        ("127.0.0.6", 1, "unproven"),
    ],
)
def test_a_claim_is_checked_against_dns(launch, monkeypatch, address, rank, proof):
    records = {name_of(1): ("192.0.2.1",)}
    monkeypatch.setattr(Resolver, "look_up", lambda _, member: LookupResult(records.get(member.name, ())))
    admission = Admission(launch("torchrun x", rank=0, size=3))
    claim = Claim(SimpleNamespace(address=address), Join("a", rank, name_of(0)))
    admission.add(claim)
    assert eventually(lambda: list(admission.decisions())) == [(claim, proof)]
