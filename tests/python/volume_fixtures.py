"""Volumes for the tests: on either database, and mounted."""

import json
import os
import subprocess
import uuid
from contextlib import contextmanager

import pytest
from support import HEADRACE, command, missing, server

from tests.servers.postgres import run_postgres


@pytest.fixture(scope="session")
def volume_postgres(tmp_path_factory):
    with server(run_postgres(tmp_path_factory.mktemp("postgres"))) as started:
        yield started


@pytest.fixture(params=["sqlite", "postgres"])
def volume_catalog(request, tmp_path, own_settings, monkeypatch):
    """An empty catalog of each kind, which the environment leads to."""
    if request.param == "sqlite":
        place = str(tmp_path / "catalog.db")
    else:
        place = request.getfixturevalue("volume_postgres").new_database()
    monkeypatch.setenv("HEADRACE_CATALOG", place)
    return place


def new_volume(pool, *flags):
    """The name of a new volume of two ranges, in the environment's catalog."""
    name = f"v{uuid.uuid4().hex[:8]}"
    command("volume", "create", name, "--pool", f"hot={pool}", "--ranges", "2", *flags)
    return name


@contextmanager
def mounted(name, folder, *flags, **options):
    """Yields the mount's process, which may be killed. Its warnings go to the test's stderr."""
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.W_OK):
        missing("the tests of the mount need root and /dev/fuse")
    arguments = [HEADRACE, "mount", name, folder, "--foreground", "--json", *map(str, flags)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, **options) as process:
        try:
            assert (said := process.stdout.readline()), "the mount did not start"
            assert json.loads(said)["pid"] > 0
            yield process
            if process.poll() is None:
                command("umount", folder)
                assert process.wait(30) == 0, f"the mount ended with status {process.returncode}"
        finally:
            process.kill()
            process.wait()
            subprocess.run([HEADRACE, "umount", "--lazy", folder], capture_output=True)


def refused(action):
    """The errno value that it fails with, or 0."""
    try:
        action()
    except OSError as error:
        return error.errno
    return 0
