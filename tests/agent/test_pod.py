import os

import pytest

from lwsboot.agent.pod import read
from lwsboot.agent.pod.etc_files import parse_resolv_conf
from lwsboot.core import downward
from lwsboot.core.base import limits
from lwsboot.core.system import files
from tests.support import prepare, refused


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("", {}),
        ('a="\\xc3\\xa9"', {"a": "é"}),
        ('a="1"\r\nb="=\\\\"\r\n', {"a": "1", "b": "=\\"}),
        ('a="\u2028"', {"a": "\u2028"}),
    ],
)
def test_downward_api_format(text, pairs):
    assert downward.parse(text, "labels") == pairs


@pytest.mark.parametrize(
    "line", ["value", "a=1", 'a="', 'a="\\q"', 'a="x\\"', 'a="x"y"', 'a="\\ud800"', 'a="\\U00ffffff"', 'a="\\x4"']
)
def test_a_broken_file_names_its_line(line):
    with refused("labels, line 2", "fieldPath: metadata.labels"):
        downward.parse(f'ok="1"\n{line}', "labels")


def test_a_volume_that_was_made_by_hand_on_windows(tmp_path):
    (tmp_path / "labels").write_text('a="1"\r\n', encoding="utf-8-sig")
    assert read.read_pod({}, str(tmp_path)).labels == {"a": "1"}


def test_resolv_conf():
    parsed = parse_resolv_conf(
        "; x\nsearch old\nnameserver ::1 # y\nsearch corp.svc.x svc.svc.k8s. svc.k8s k8s\nnameserver\n"
    )
    assert (parsed.nameservers, parsed.cluster_suffix()) == (("::1",), ("svc", "k8s"))


def test_a_swap_between_two_files_is_never_seen_half_done(tmp_path, monkeypatch):
    for version in ("1", "2"):
        (tmp_path / f"..{version}").mkdir()
        for name in ("labels", "annotations"):
            (tmp_path / f"..{version}" / name).write_text(f'version="{version}"')
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "..next").symlink_to("..2")
    for name in ("labels", "annotations"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    real = files.read_text

    def swapping(path, *limit):
        if path.endswith("annotations") and (tmp_path / "..next").is_symlink():
            os.rename(tmp_path / "..next", tmp_path / "..data")
        return real(path, *limit)

    monkeypatch.setattr(read, "read_text", swapping)
    pod = read.read_pod({}, str(tmp_path))
    assert pod.labels == pod.annotations == {"version": "2"}


@pytest.mark.parametrize(
    ("name", "make", "fragment"),
    [
        ("podinfo/labels", os.mkfifo, "is a pipe"),
        ("podinfo/labels", os.mkdir, "Is a directory"),
        ("podinfo/annotations", lambda path: os.symlink("/dev/zero", path), "limit of 4 MiB"),
        ("hosts", lambda path: path.write_bytes(b"\n" * (limits.HOSTS_BYTES + 1)), "limit of 32 MiB"),
    ],
)
def test_files_that_are_no_metadata(lws_env, tmp_path, name, make, fragment):
    env = lws_env()
    path = tmp_path / "1of2/etc" / name
    path.unlink()
    make(path)
    with refused(fragment):
        prepare(env)
