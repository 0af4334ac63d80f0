"""To kubectl, what `inject` prints means what it was given, plus the additions. MANIFESTS says how many are tried."""

import json
import os
import re
import subprocess
from collections import defaultdict

import pytest

from lwsboot.tools.inject import steps
from lwsboot.tools.manifest import text_edits
from tests.delivery.spellings import Generator
from tests.support import REPOSITORY

SEEDS, BATCH = int(os.environ.get("MANIFESTS", "200")), 50
WRAPPER = ["/lwsboot/bin/lwsboot", "run", "--"]
CASES = sorted((REPOSITORY / "tests/data/inject").iterdir())
MAY_BE_NEW = {"env", "volumes", "volumeMounts", "initContainers"}
SETTINGS = {"subdomain", "serviceName", "dnsPolicy", "env.lwsboot/A", "env.lwsboot/NCCL_DEBUG"}


def read_by_kubectl(path):
    """Numbers stay as kubectl spells them, and apart from text."""
    done = subprocess.run(["kubectl", "label", "--local", "-f", path, "read=yes", "-o", "json"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    decoder, text, at = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode), done.stdout.decode(), 0
    while at < len(text):
        value, at = decoder.raw_decode(text, at)
        at += 1
        yield from value["items"] if value["kind"] == "List" else [value]


def is_ours(item, before):
    is_named_so = isinstance(item, dict) and re.fullmatch(r"LWSBOOT_\w+|lwsboot(-[a-z]+)?(-2)?", item.get("name", ""))
    is_a_mount = isinstance(item, dict) and item.get("mountPath") in ("/lwsboot", "/etc/podinfo")
    return (is_named_so or is_a_mount) and item not in (before or ())


def without_additions(after, before):
    if isinstance(after, dict) and isinstance(before, dict):
        kept = {}
        for key, value in after.items():
            old = before.get(key)
            if key in MAY_BE_NEW and isinstance(value, list):
                value = [each for each in value if not is_ours(each, old)]
            is_added = (
                key in SETTINGS or value == [] or (key in ("metadata", "annotations") and "lwsboot" in str(value))
            )
            if not (is_added and not old):
                kept[key] = without_additions(value, old)
            elif key in before:
                kept[key] = old
        return kept
    if isinstance(after, list) and isinstance(before, list):
        after = after[3:] if after[:3] == WRAPPER and before[:3] != WRAPPER else after
        return [*map(without_additions, after, before), *after[len(before) :]]
    return re.sub(r"/lwsboot/bin/lwsboot run (--ray running )?-- ", "", after) if isinstance(after, str) else after


def check(before, after):
    assert all(each["kind"] == "Service" and each["spec"]["clusterIP"] == "None" for each in after[len(before) :])
    for old, new in zip(before, after[: len(before)], strict=True):
        is_a_workload = old["kind"] not in ("Trial", "Service")
        assert (without_additions(new, old) if is_a_workload else new) == old
        assert ("/lwsboot/bin/lwsboot" in str(new)) == is_a_workload


def by_seed(objects):
    found = defaultdict(list)
    for each in objects:
        found[each["metadata"]["name"].partition("-")[0]].append(each)
    return found


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_generated_manifests(tmp_path, monkeypatch, first):
    monkeypatch.setattr(text_edits._WholeDocumentEditor, "change", lambda *_: pytest.fail("the file was laid out anew"))
    seeds, choices = range(first, first + BATCH), steps.InjectOptions("my-lwsboot:1")
    for folder in ("before", "after"):
        (tmp_path / folder).mkdir()
    for seed in seeds:
        text, name = Generator(seed).text(), f"{seed}.yaml"
        (tmp_path / "before" / name).write_bytes(text.encode())
        injected = steps.inject(text, name, choices)
        (tmp_path / "after" / name).write_bytes(injected.encode())
        assert steps.inject(injected, name, choices) == injected, seed
    before, after = (by_seed(read_by_kubectl(tmp_path / folder)) for folder in ("before", "after"))
    assert len(before) == len(after) == BATCH
    for name in before:
        check(before[name], after[name])


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.name)
def test_known_cases(tmp_path, path):
    injected = tmp_path / path.name
    injected.write_text(steps.inject(path.read_text(), path.name, steps.InjectOptions("my-lwsboot:1")))
    check(list(read_by_kubectl(path)), list(read_by_kubectl(injected)))
