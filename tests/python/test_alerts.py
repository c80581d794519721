"""deploy/prometheus: the rules by promtool, and their names against real metrics."""

import re
import subprocess
import urllib.request

import yaml
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, command, program

import headrace

pytest_plugins = ["cluster_fixtures"]

FOLDER = ROOT / "deploy/prometheus"
RULES = [
    rule
    for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
]


def test_each_alert_fires_for_its_fault_and_has_advice():
    for words in (
        "check config --syntax-only prometheus.yml",
        "check rules alerts.yml",
        "test rules alerts_test.yml",
    ):
        subprocess.run([program("promtool"), *words.split()], cwd=FOLDER, check=True, timeout=300)
    cases = (FOLDER / "alerts_test.yml").read_text()
    guide = (ROOT / "docs/operations.md").read_text()
    for rule in RULES:
        assert f'alertname="{rule["alert"]}"' in cases
        assert f"`{rule['alert'].removeprefix('Headrace')}`" in guide


def test_the_alerts_name_only_what_is_exported(sqlite_nodes, recipe, origin, tmp_path):
    node = sqlite_nodes.start("--origin", origin)
    (origin / "file").write_text("so that there is an intent")
    command("warm", origin, "--wait", "--cluster", node.url)
    text = node.request("GET", "/metrics")[2].decode()
    with headrace.Loader(recipe, metrics=0) as loader:
        next(loader), next(loader)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(loader.metrics_url, timeout=60) as answer:
            text += answer.read().decode()
    exported = {
        sample.name: {"job", "instance", *sample.labels}
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    exported["up"] = {"job", "instance"}
    for rule in RULES:
        names = re.findall(r"\b(?:headrace_\w+|up)\b", rule["expr"])
        labels = re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])
        labels += re.findall(r'(\w+)="', rule["expr"])
        labels += (
            " ".join(re.findall(r"(?:by|on) \((.*?)\)", rule["expr"])).replace(",", "").split()
        )
        assert names
        for name in names:
            assert set(labels) <= exported[name], rule["alert"]
