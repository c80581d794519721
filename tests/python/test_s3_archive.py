"""Storage classes that need a restore, against a mock."""

# ruff: noqa: F811 (fixtures are imported)
import pytest
from s3_support import MIB, connect, fails, mock  # noqa: F401
from support import command

from tests.servers.archive import Stored, run_archive
from tests.servers.mock import Reply, error
from tests.servers.nodes import run_nodes


@pytest.fixture
def archive(monkeypatch):
    with run_archive() as started:
        for name, value in started.environment().items():
            monkeypatch.setenv(name, value)
        yield started


@pytest.fixture
def store(archive, connect):
    return connect(archive.bucket)


def put(store, name, data, storage_class):
    store.file.write_bytes(data)
    store.put_in_class(name, str(store.file), storage_class)


def restores(server):
    return [call for call in server.calls if "restore" in call.query]


@pytest.mark.parametrize("storage_class", ["GLACIER", "DEEP_ARCHIVE"])
def test_an_object_is_readable_only_while_it_is_restored(archive, store, storage_class):
    put(store, "a b", b"cold", storage_class)
    assert (store.thaw_of("a b"), store.stat("a b"), store.list("")) == ("frozen", 4, ["a b"])
    store.open("a b")
    with fails(r"\[frozen\] s3://archive/a b: cannot read: the object is archived"):
        store.get(0, 4)
    assert archive.refused_reads == 1

    for _ in range(2):  # 202, and then 409.
        store.thaw("a b", 3, "Bulk")
        assert store.thaw_of("a b") == "thawing"
    assert (archive.objects["a b"].days, archive.objects["a b"].tier) == (3, "Bulk")
    with fails(r"\[frozen\]"):
        store.get(0, 4)

    assert archive.finish_restores() == ["a b"]
    assert (store.thaw_of("a b"), store.get(0, 4)) == ("readable", b"cold")
    store.thaw("a b", 7, "Standard")  # 200
    assert (store.thaw_of("a b"), archive.objects["a b"].days) == ("readable", 7)

    archive.expire_restores()
    assert store.thaw_of("a b") == "frozen"
    store.remove("a b")
    assert not archive.objects


def test_an_object_in_parts_gets_its_class(archive, store):
    data = bytes(range(256)) * (33 * MIB // 256)
    put(store, "large", data, "GLACIER")
    assert any("uploads" in call.query for call in archive.calls)
    assert archive.frozen() == ["large"]
    assert archive.objects["large"].data == data


@pytest.mark.parametrize("storage_class", ["", "STANDARD_IA", "GLACIER_IR"])
def test_other_classes_need_no_restore(archive, store, storage_class):
    put(store, "a", b"warm", storage_class)
    store.thaw("a", 1, "Standard")
    assert store.thaw_of("a") == "readable"
    assert archive.objects["a"].storage_class == (storage_class or "STANDARD")
    assert not restores(archive)


def test_mistakes(archive, store):
    put(store, "a", b"x", "DEEP_ARCHIVE")
    for words, mistake in {
        r"\[not found\] s3://archive/b: cannot look up": lambda: store.thaw_of("b"),
        r"\[not found\] s3://archive/b: cannot restore": lambda: store.thaw("b", 1, "Bulk"),
        "at least one day": lambda: store.thaw("a", 0, "Bulk"),
        "Standard, Bulk or Expedited, not .fast": lambda: store.thaw("a", 1, "fast"),
        "a: cannot restore: .* no expedited restores": lambda: store.thaw("a", 1, "Expedited"),
        "it is a folder": lambda: store.thaw("", 1, "Bulk"),
        "c: cannot write: .*InvalidStorageClass": lambda: put(store, "c", b"x", "ICE"),
        "not the name of a storage class": lambda: put(store, "c", b"x", "DEEP ARCHIVE"),
    }.items():
        with fails(words):
            mistake()
    assert archive.frozen() == list(archive.objects) == ["a"]


def scripted(mock, connect, head, restore):
    server = mock(lambda call: restore if call.method == "POST" else Reply(headers=head))
    return server, connect(AWS_ENDPOINT_URL=server.endpoint)


def test_an_archive_tier_of_intelligent_tiering_takes_no_days(archive, mock, connect):
    head = {"x-amz-storage-class": "INTELLIGENT_TIERING", "x-amz-archive-status": "ARCHIVE_ACCESS"}
    server, store = scripted(mock, connect, head, error(403, "ObjectAlreadyInActiveTierError"))
    assert store.thaw_of("a") == "frozen"
    store.thaw("a", 5, "Standard")
    (sent,) = restores(server)
    assert b"<Tier>Standard</Tier>" in sent.body
    assert b"Days" not in sent.body


def test_an_expedited_restore_with_no_room_is_not_retried(archive, mock, connect):
    refusal = error(503, "GlacierExpeditedRetrievalNotAvailable")
    server, store = scripted(mock, connect, {"x-amz-storage-class": "GLACIER"}, refusal)
    with fails("no room for an expedited restore"):
        store.thaw("a", 1, "Expedited")
    assert len(restores(server)) == 1


def test_a_read_through_a_node_is_not_retried(archive, tmp_path, monkeypatch):
    archive.objects["a"] = Stored(b"cold", "GLACIER")
    with run_nodes(tmp_path / "nodes") as nodes:
        nodes.start("--origin", archive.place)
        for name, value in nodes.environment().items():
            monkeypatch.setenv(name, value)
        done = command("cp", f"{archive.place}/a", tmp_path / "a", status=1)
        assert "the object is archived" in done.stderr
        assert archive.refused_reads == 2  # The node's, and then the client's own.


def test_the_mock_can_be_a_pool(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CATALOG", str(tmp_path / "catalog.db"))
    data = bytes(range(256)) * (9 * MIB // 256)
    (tmp_path / "in").write_bytes(data)
    command("volume", "create", "v", "--pool", f"cold={archive.place}/pool")
    command("cp", tmp_path / "in", "headrace://v/file")
    command("cp", "headrace://v/file", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data
    assert sum(len(stored.data) for stored in archive.objects.values()) >= len(data)
