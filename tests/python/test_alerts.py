"""deploy/prometheus: the rules by promtool, and their names against real metrics."""

import re
import shutil
import subprocess
import urllib.request

import yaml
from cluster_support import MIB, add_tenant, files
from pools_support import folders
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, command, program, wait_until, write_tree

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


def metrics_of_pools(node):
    """Once they have been examined."""
    wait_until(lambda: b"headrace_pools_known 1" in node.request("GET", "/metrics/pools")[2])
    return node.request("GET", "/metrics/pools")[2].decode()


def test_the_pools_metrics_tell_what_a_lost_member_took(sqlite_nodes, origin, tmp_path, use):
    file = write_tree(origin, files(1, 2 * MIB)) / "00.bin"
    for name, copies in ("v", 2), ("w", 1):
        pool = f"hot=replicas:{copies}:{folders(tmp_path / name, copies)}"
        command("volume", "create", name, "--pool", pool)
        command("cp", file, f"headrace://{name}/file")
        shutil.rmtree(tmp_path / name / "d0")
    node = sqlite_nodes.start("--origin", origin)
    found = {
        (sample.labels["volume"], sample.name.removeprefix("headrace_pool_")): sample.value
        for family in text_string_to_metric_families(metrics_of_pools(node))
        for sample in family.samples
        if sample.labels.get("pool") == "hot"
    }
    names = "members", "members_up", "degraded_objects", "unreadable_objects"
    assert [found["v", name] for name in names] == [2, 1, 1, 0]
    assert [found["w", name] for name in names] == [1, 0, 0, 1]
    use(sqlite_nodes.environment())
    keys = add_tenant("reader", "--read", origin)
    assert node.request("GET", "/metrics/pools", keys=keys)[0] == 403


def test_the_alerts_name_only_what_is_exported(sqlite_nodes, recipe, origin, tmp_path):
    command("volume", "create", "v")
    node = sqlite_nodes.start("--origin", origin)
    (origin / "file").write_text("so that there is an intent")
    command("warm", origin, "--wait", "--cluster", node.url)
    text = node.request("GET", "/metrics")[2].decode() + metrics_of_pools(node)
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
