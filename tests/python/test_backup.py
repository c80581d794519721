"""The operator's guide to backing up and restoring the catalog, run as it is written."""

import os
import re
import subprocess

import pytest
from support import HEADRACE, ROOT, command, command_json, tree_of, write_tree
from volume_fixtures import mounted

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
    assert done.returncode == status, done.stdout + done.stderr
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
