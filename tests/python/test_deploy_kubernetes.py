"""deploy/kubernetes and its image, as far as they can be tried with no cluster and no engine."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from csi_support import Driver, access, expect_fuse, unmount_below
from support import HEADRACE, ROOT, command

from headrace import _core
from headrace.csi import _messages as m
from tests.servers.nodes import ADMINISTRATOR, make_certificate
from tests.servers.process import running

pytest_plugins = ["cluster_fixtures"]

FOLDER = ROOT / "deploy/kubernetes"
LISTED = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
OBJECTS = [
    one
    for file in [*(FOLDER / name for name in LISTED), *FOLDER.glob("examples/*")]
    for one in yaml.safe_load_all(file.read_text())
]


def only(kind):
    (found,) = [one for one in OBJECTS if one["kind"] == kind]
    return found


def test_the_manifests_fit_the_schemas_and_each_other():
    assert {file.name for file in FOLDER.glob("*.yaml")} == {*LISTED, "kustomization.yaml"}
    for one in OBJECTS:
        kubernetes_validate.validate(one, "1.30", strict=True)
    for kind in "StatefulSet", "Deployment", "DaemonSet":
        spec = only(kind)["spec"]
        pod = spec["template"]["spec"]
        assert spec["selector"]["matchLabels"] == spec["template"]["metadata"]["labels"]
        claims = [claim["metadata"] for claim in spec.get("volumeClaimTemplates", [])]
        used = {mount["name"] for one in pod["containers"] for mount in one["volumeMounts"]}
        assert used == {volume["name"] for volume in pod["volumes"] + claims}
    workload = only("StatefulSet")["spec"]
    assert only("Service")["spec"]["selector"] == workload["selector"]["matchLabels"]
    assert only("Service")["metadata"]["name"] == workload["serviceName"]


def test_the_containers_commands_work_together(tmp_path, use):
    """A pod's folders are below `root`, and its addresses on loopback."""

    def local(text):
        text = re.sub(r"(?<![\w.])(?=/(etc|var|csi)/)", str(root), text)
        text = text.replace("s3://", f"{tmp_path}/").replace("0.0.0.0:7400", "127.0.0.1:0")
        return text.replace("$(POD_NAME).nodes.headrace.svc", "127.0.0.1")

    def container(kind, *program):
        own = only(kind)["spec"]["template"]["spec"]["containers"][0]
        values = {one["name"]: local(one["value"]) for one in own["env"] if "value" in one}
        return [*program, *(local(word) for word in own["args"][1:])], values

    expect_fuse()
    use({**ADMINISTRATOR, "HEADRACE_CATALOG": tmp_path / "catalog.db"})
    with tempfile.TemporaryDirectory() as short:  # For the socket's path.
        root, log = Path(short), tmp_path / "log"
        for folder in root / "etc/headrace", root / "etc/headrace-tls", root / "csi":
            folder.mkdir(parents=True)
        (tmp_path / "corpus").mkdir()
        certificate, key = make_certificate(tmp_path, "127.0.0.1")
        for name, file in ("tls.crt", certificate), ("tls.key", key), ("ca.crt", certificate):
            shutil.copy(file, root / "etc/headrace-tls" / name)
        (root / "etc/headrace/node.toml").write_text(local(only("ConfigMap")["data"]["node.toml"]))

        def said():
            return re.search(r"^\{.*\}$", log.read_text(), re.M)

        words, _ = container("StatefulSet", HEADRACE)
        with running([*words, "--cache-size=16MiB"], log=log, is_ready=said):
            words, values = container("DaemonSet", sys.executable, "-m", "headrace.csi")
            values |= {"HEADRACE_CLUSTER": json.loads(said()[0])["url"], "HEADRACE_CACHE_SIZE": "0"}
            with running(
                [*words, f"--mount-log={log}"],
                log=log,
                is_ready=lambda: "listening on" in log.read_text(),
                environment=values,
            ):
                try:
                    use_the_examples(Driver(tmp_path, root / "csi/csi.sock", None), local)
                finally:
                    print(log.read_text())
                    unmount_below(tmp_path)


def use_the_examples(driver, local):
    name = driver.call("Identity/GetPluginInfo", m.Empty(), m.PluginInfo).name
    storage, existing = only("StorageClass"), only("PersistentVolume")["spec"]
    assert name == only("CSIDriver")["metadata"]["name"]
    assert name == storage["provisioner"] == existing["csi"]["driver"]

    (driver.folder / "file").write_bytes(data := b"web" * 100_000)
    command("volume", "create", "corpus")
    command("cp", driver.folder / "file", "headrace://corpus/web/file")
    volume = driver.create("pvc-1", 2**40, {k: local(v) for k, v in storage["parameters"].items()})
    scratch = driver.publish(volume, "scratch")
    handle = existing["csi"]["volumeHandle"]
    source = driver.publish(handle, "source", access(m.ALL_READ, *existing["mountOptions"]))
    shutil.copy(source / "file", scratch)
    assert (scratch / "file").read_bytes() == data
    driver.unpublish(volume, scratch)
    driver.unpublish(handle, source)
    driver.delete(volume)


def test_the_image_has_the_sources_and_the_libraries():
    text = (ROOT / "deploy/Dockerfile").read_text()
    copied = {name for line in re.findall(r"^COPY (\w.*) ", text, re.M) for name in line.split()}
    assert all((ROOT / name).exists() for name in copied)
    build = (ROOT / "CMakeLists.txt").read_text().split("if(HEADRACE_TESTS)")[0]
    assert set(re.findall(r"(?:add_subdirectory|include)\((\w+)", build)) <= copied

    if "bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("the image's packages are Debian 12's")

    def output(*words):
        return subprocess.run(words, capture_output=True, text=True).stdout

    # Of its packages, this lists those that are installed here too.
    packages = [*re.findall(r" (z?lib[\w.-]+)", text), "libc6", "libgcc-s1", "libstdc++6"]
    present = {Path(line).name for line in output("dpkg-query", "-L", *packages).splitlines()}
    needed = re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", HEADRACE, _core.__file__))
    assert "libfuse3.so.3" in needed
    assert {name for name in needed if "san.so" not in name} <= present
