"""The operator's guide to backing up and restoring the catalog, run as it is written."""

import os
import re
import subprocess

import pytest
from support import HEADRACE, ROOT, command, command_json, tree_of, write_tree
from volume_fixtures import mounted

from tests.servers.nodes import ADMINISTRATOR

pytest_plugins = ["cluster_fixtures"]


def follow_guide(section, title, folder, status=0):
    page = (ROOT / "docs/operations.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    (code,) = re.findall(rf"^```sh\n(# {title}\b.*?)^```", page, re.M | re.S)
    done = subprocess.run(
        ["sh", "-ec", code],
        cwd=folder,
        env=os.environ | {"PATH": f"{HEADRACE.parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status or (status is None and done.returncode != 0), (
        done.stdout + done.stderr
    )
    return done.stdout


@pytest.mark.parametrize("kind", ["PostgreSQL", "SQLite", "One volume"])
def test_a_lost_catalog_comes_back(kind, shared_postgres, tmp_path, monkeypatch):
    def use_new_catalog(name):
        place = tmp_path / name if kind == "SQLite" else shared_postgres.new_database()
        monkeypatch.setenv("HEADRACE_CATALOG", str(place))

    use_new_catalog("lost.db")
    monkeypatch.setenv("HEADRACE_CACHE_SIZE", "0")
    command("volume", "create", "corpus", "--pool", f"hot=replicas:2:{tmp_path}/a,{tmp_path}/b")
    command("tenant", "add", "admin", "--admin")
    files = {"small": b"in the catalog", "web/large": os.urandom(2**21)}
    mount = tmp_path / "mount"
    with mounted("corpus", mount, "--no-gc"):
        write_tree(mount, files | {"overwritten": os.urandom(2**21)})
        follow_guide("Backing up the catalog", kind, tmp_path)
        write_tree(mount, {"later": os.urandom(2**21), "overwritten": os.urandom(2**21)})
    command("volume", "gc", "corpus", "--grace", "0")

    lost = tmp_path / "gone.db" if kind == "SQLite" else shared_postgres.url("gone")
    monkeypatch.setenv("HEADRACE_CATALOG", str(lost))
    follow_guide("Backing up the catalog", kind, tmp_path, status=None)

    use_new_catalog("new.db")
    follow_guide("Restoring it", kind, tmp_path)
    report = follow_guide("Restoring it", "Each volume", tmp_path, status=1)
    assert "overwritten" in report
    assert "large" not in report
    assert ("admin" in str(command_json("tenant", "list"))) == (kind != "One volume")
    with mounted("corpus", mount, "--no-gc"):
        write_tree(mount, new := {"overwritten": os.urandom(2**21), "new": os.urandom(2**21)})
        assert tree_of(mount) == files | new
    command("volume", "gc", "corpus", "--grace", "0")
    follow_guide("Restoring it", "Each volume", tmp_path)


@pytest.mark.parametrize("kind", ["PostgreSQL", "One volume"])
def test_a_volume_on_nodes_disks_comes_back(kind, nodes, shared_postgres, tmp_path, use):
    use({**ADMINISTRATOR, "HEADRACE_CATALOG": nodes.catalog, "HEADRACE_CACHE_SIZE": 0})
    for name in "disk", "local":
        (tmp_path / name).mkdir()
    flags = "--disk", f"one={tmp_path / 'disk'}"
    node = nodes.start(*flags)
    pool = f"hot=replicas:2:{node.disk('one')}/v,{tmp_path}/local"
    command("volume", "create", "corpus", "--pool", pool)
    write_tree(tmp_path / "files", files := {"large": os.urandom(2**21)})
    command("cp", "-r", tmp_path / "files", "headrace://corpus/files")
    follow_guide("Backing up the catalog", kind, tmp_path)
    command("cp", "-r", tmp_path / "files", "headrace://corpus/later")
    node.stop()

    nodes.catalog = shared_postgres.new_database()
    use({"HEADRACE_CATALOG": nodes.catalog})
    steps = [
        lambda: follow_guide("Restoring it", kind, tmp_path),
        lambda: nodes.start(*flags, like=node),
    ]
    for step in steps if kind == "PostgreSQL" else reversed(steps):
        step()
    follow_guide("Restoring it", "Each volume", tmp_path)
    (tmp_path / "local").rename(tmp_path / "away")
    command("cp", "-r", "headrace://corpus/files", tmp_path / "back")
    assert tree_of(tmp_path / "back") == files
