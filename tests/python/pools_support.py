"""What the tests of pools and their lifecycle share."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from support import command, command_json, tree_of, write_tree

QUICK = '[upkeep]\nlook_every = "200ms"\nlifecycle_every = "200ms"\npatience = "1s"\n'


def folders(top, count, start=0):
    return ",".join(f"{top}/d{number}" for number in range(start, start + count))


def config(tmp_path, text):
    (tmp_path / "pools.toml").write_text(text)
    return "--config", tmp_path / "pools.toml"


def store(tmp_path, tree, path="v/in"):
    source = write_tree(Path(tempfile.mkdtemp(dir=tmp_path)) / "tree", tree)
    command("cp", "-r", source, f"headrace://{path}")


def stored(tmp_path, path="v/in"):
    """With no cache, and not through nodes."""
    target = Path(tempfile.mkdtemp(dir=tmp_path))
    command("cp", "-r", f"headrace://{path}", target / "out", "--cluster", "none")
    return tree_of(target / "out")


def pools(name="v"):
    return {pool["name"]: pool for pool in command_json("volume", "info", name)["pools"]}


def health(name="v"):
    return {key: (pool["health"], pool["objects"]) for key, pool in pools(name).items()}


def shards_in(top):
    return sorted(top.glob("*/v-*/*/[0-9a-f]*.*"))


def end_leases(catalog):
    """Those of jobs and of sessions, as the passing of time would."""
    with closing(sqlite3.connect(catalog, timeout=30)) as database, database:
        database.execute("UPDATE volume_jobs SET until_ms = 0")
        database.execute("UPDATE v1_0_sessions SET beat_ms = 0")
