"""The monitor's chart and its alert rules. tests/e2e/test_monitor.py installs it."""

import re

import pytest
import yaml

from lwsboot import __version__
from lwsboot.tools.monitor.metrics import Metrics
from lwsboot.tools.status.found_workloads import kinds_with_pods
from tests.delivery.test_tools import run
from tests.support import REPOSITORY

CHART = REPOSITORY / "integrations/monitor"


def rendered(*settings):
    text = run("helm", "template", "m", CHART, "-n", "ml", "--set", ",".join(["image=i:1", *settings])).stdout
    return [each for each in yaml.safe_load_all(text) if each]


def test_the_alert_rules_fire_as_described_and_name_real_metrics():
    run("promtool", "test", "rules", REPOSITORY / "tests/delivery/alerts_test.yaml")
    real = {metric.name for metric in Metrics().registry.collect()}
    named = set(re.findall(r"lwsboot_\w+", (CHART / "alerts.yaml").read_text()))
    assert named and {name.removesuffix("_total") for name in named} <= real


def test_the_chart_is_sound_and_has_the_packages_version():
    run("helm", "lint", "--strict", CHART, "--set", "image=i:1")
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    (rule,) = (each for each in rendered("prometheusOperator.enabled=true") if each["kind"] == "PrometheusRule")
    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())


@pytest.mark.parametrize(
    ("setting", "message"), [("image=", "No image is published"), ("clusterwide=true", "clusterwide")]
)
def test_mistakes_are_refused(setting, message):
    assert message in run("helm", "template", "m", CHART, "--set", f"image=i:1,{setting}", code=1).stderr


@pytest.mark.parametrize(("is_cluster_wide", "kind"), [("false", "Role"), ("true", "ClusterRole")])
def test_the_role_covers_every_kind(is_cluster_wide, kind):
    objects = rendered(f"clusterWide={is_cluster_wide}", "addToViewRole=false")
    assert sorted(each["kind"] for each in objects) == sorted(["Deployment", "ServiceAccount", kind, f"{kind}Binding"])
    (rules,) = (each["rules"] for each in objects if each["kind"] == kind)
    watched = {
        (group, name)
        for rule in rules
        if "watch" in rule["verbs"]
        for group in rule["apiGroups"]
        for name in rule["resources"]
    }
    assert watched == {("", "pods"), ("", "events"), *((each.api_group, each.plural) for each in kinds_with_pods())}
