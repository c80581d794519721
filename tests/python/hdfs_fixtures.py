"""One HDFS for the whole session. A test file asks with `pytest_plugins = ["hdfs_fixtures"]`."""

import uuid

import pytest
from support import server

from tests.servers.hdfs import run_hdfs


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with server(run_hdfs(tmp_path_factory.mktemp("hdfs"))) as started:
        yield started


@pytest.fixture
def hdfs_path(hdfs, own_settings, monkeypatch):
    """A path that is not there yet. `hdfs.root + hdfs_path` is its place."""
    monkeypatch.setenv("HADOOP_USER_NAME", "alice")
    return f"/test-{uuid.uuid4().hex[:12]}"
