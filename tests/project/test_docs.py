"""The manual's commands, outputs, links and lists match the product."""

import os
import re
import subprocess

import pytest

from lwsboot.core.base import limits
from lwsboot.core.option_table import NOT_BY_ANNOTATION, SPECS
from lwsboot.core.render import json_output
from lwsboot.tools import lint
from tests.support import PATH, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
SOURCE = re.sub(r'"\n\s*f?"', "", "".join(path.read_text() for path in (REPOSITORY / "lwsboot").rglob("*.py")))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def read(name):
    return (REPOSITORY / "docs" / name).read_text(encoding="utf-8")


@each_page
def test_commands_give_the_shown_output(page):
    def rerun(match):
        done = subprocess.run(
            match[1], shell=True, cwd=REPOSITORY, env={"PATH": PATH}, stdout=subprocess.PIPE, text=True
        )
        assert done.stdout, match[1]
        return f"```console\n$ {match[1]}\n{done.stdout.rstrip()}\n```"

    text = page.read_text(encoding="utf-8")
    current = re.sub(r"(?s)```console\n\$ ([^\n]*)\n.*?```", rerun, text)
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(text := current, encoding="utf-8")
    assert current == text


def test_the_tables_of_findings_are_made_from_the_rules():
    def table(match):
        rows = [
            f"| `{rule.code}` | {rule.explanation}{' (warning)' * (rule.severity == 'warning')} | {rule.remedy} |\n"
            for topic in match[1].split()
            for rule in lint.TOPICS[topic]
        ]
        return f"<!-- rules: {match[1]} -->\n\n| Code | Cause | Fix |\n| --- | --- | --- |\n{''.join(rows)}"

    text = read("reference/plan.md")
    current = re.sub(r"<!-- rules: (.*) -->\n\n(\|.*\n)*", table, text)
    if os.environ.get("UPDATE_DOCS"):
        (REPOSITORY / "docs/reference/plan.md").write_text(text := current, encoding="utf-8")
    assert current == text
    assert re.findall(r"(?m)^\| `([a-z][-a-z]*)` \|", text) == list(lint.RULES)


@each_page
def test_links_and_make_targets_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^-\w ]", "", heading).lower().replace(" ", "-") for heading in headings]
    for target in re.findall(r"(?m)(?:^|`)make ([-\w]+)", text):
        assert f"\n{target}:" in (REPOSITORY / "Makefile").read_text()


def test_every_option_export_and_field_is_listed(launch):
    page = read("reference/options.md")
    assert re.findall(r"(?m)^\| `--([-\w]+)", page) == list(SPECS)
    assert re.findall(r"(?m)^\| `--([-\w]+).*†", page) == [name for name in SPECS if name in NOT_BY_ANNOTATION]
    assert [name for name in (*launch().env, *json_output.as_json(launch())) if f"`{name}`" not in page] == []


def test_the_stated_limits_are_the_real_ones():
    stated = [
        int(number.replace(",", "")) * {"MiB": 2**20, "KiB": 2**10, "": 1}[unit]
        for number, unit in re.findall(r"\| ([\d,]+) ?(\w*) \|", read("reference/limits.md"))
    ]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]


def test_troubleshooting_quotes_real_messages():
    quotes = re.findall(r"(?m)^\| `([^`]+)` \|", read("guides/troubleshooting.md"))
    assert len(quotes) > 20
    assert [quote for quote in quotes if quote not in SOURCE] == []


def test_the_paths_in_the_architecture_exist():
    paths = re.findall(r"`((?:core|agent|tools|cli|bundle|tests)/[a-z0-9_/.]*)`", read("architecture.md"))
    assert len(paths) > 50
    assert [
        path for path in paths if not any((root / path).exists() for root in (REPOSITORY, REPOSITORY / "lwsboot"))
    ] == []
