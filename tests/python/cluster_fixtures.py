"""Nodes for one test. A test file asks with `pytest_plugins = ["cluster_fixtures"]`."""

import uuid

import pytest
from support import server

from tests.servers.nodes import ADMINISTRATOR, run_nodes
from tests.servers.postgres import PASSWORD, USER, run_postgres
from tests.servers.proxy import run_proxy


@pytest.fixture(scope="session")
def shared_postgres(tmp_path_factory):
    with server(run_postgres(tmp_path_factory.mktemp("postgres"))) as started:
        yield started


@pytest.fixture
def nodes(tmp_path, shared_postgres):
    """None is running yet. They share PostgreSQL, and have an administrator."""
    with run_nodes(tmp_path / "nodes", catalog=shared_postgres.new_database()) as cluster:
        yield cluster
        for log in sorted(cluster.folder.glob("*.log")):
            print(log.read_text(errors="replace"))
        # A sanitizer's finding, or a crash, must not pass for a node that was meant to die.
        for node in cluster.living:
            node.thaw()
            node.process.terminate()
        assert {node.process.wait(60) for node in cluster.started} <= {0, -9}


@pytest.fixture
def sqlite_nodes(tmp_path, use):
    """None is running yet. The environment has their catalog and their administrator."""
    with run_nodes(tmp_path / "nodes") as nodes:
        use({**ADMINISTRATOR, "HEADRACE_CATALOG": nodes.catalog})
        yield nodes
        assert {node.stop() for node in nodes.living} <= {0}


@pytest.fixture
def origin(tmp_path):
    (tmp_path / "origin").mkdir()
    return tmp_path / "origin"


@pytest.fixture
def use(monkeypatch):
    """Sets variables for this process and those that it starts."""

    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_all


@pytest.fixture
def start(nodes, origin, use):
    """Starts nodes in front of the folder `origin`, and makes this process their client."""

    def start_some(count=1, *flags, **options):
        origins = () if "--origin" in flags else ("--origin", origin)
        started = [nodes.start(*origins, *flags, **options) for _ in range(count)]
        use(nodes.environment())
        return started

    return start_some


@pytest.fixture
def proxy(minio, bucket, tmp_path, use):
    """All who start from now on reach the bucket through it."""
    with server(run_proxy(minio.port, tmp_path / "proxy")) as started:
        use({"AWS_ENDPOINT_URL": started.endpoint})
        yield started


@pytest.fixture
def cut_off(nodes, shared_postgres):
    """Another way into the catalog, and a function that shuts it."""
    role = f"role_{uuid.uuid4().hex[:12]}"
    shared_postgres.sql(nodes.catalog, f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{PASSWORD}'")

    def cut():
        shared_postgres.sql(nodes.catalog, f"ALTER ROLE {role} NOLOGIN")
        shared_postgres.sql(
            nodes.catalog,
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'",
        )

    return nodes.catalog.replace(f"//{USER}:", f"//{role}:"), cut
