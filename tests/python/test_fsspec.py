"""The fsspec file system: fsspec's own tests, and the libraries that read through it."""

import errno
import multiprocessing
import pickle

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from cluster_support import MIB, add_tenant, noise
from fsspec.tests import abstract
from support import jsonl, python
from volume_fixtures import mounted, new_volume

import headrace
from headrace.fsspec import HeadraceFileSystem
from tests.servers.nodes import run_nodes

TABLE = pa.table({"n": range(50_000), "part": [n % 3 for n in range(50_000)]})


@pytest.fixture
def volume(own_settings, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("volume")
    monkeypatch.setenv("HEADRACE_CATALOG", str(folder / "catalog.db"))
    yield new_volume(folder / "pool"), folder
    HeadraceFileSystem.clear_instance_cache()


@pytest.fixture(params=["direct", "node"])
def top(request, volume, monkeypatch):
    """A folder's path, for a process that has the catalog, or only a tenant's key."""
    name, folder = volume
    if request.param == "direct":
        yield f"{name}/top"
        return
    place = f"headrace://{name}/top"
    with run_nodes(folder) as nodes:
        nodes.start("--origin", place)
        monkeypatch.delenv("HEADRACE_CATALOG")
        for variable, value in nodes.environment().items():
            monkeypatch.setenv(variable, value)
        for variable, value in add_tenant("team", "--read", place, "--write", place).items():
            monkeypatch.setenv(variable, value)
        yield f"{name}/top"


@pytest.fixture
def fs(top):
    return HeadraceFileSystem()


class TestAbstract(
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
    abstract.AbstractPutTests,
    abstract.AbstractFixtures,
):
    @pytest.fixture
    def fs(self, top):
        return HeadraceFileSystem()

    @pytest.fixture
    def fs_path(self, top):
        return top


def test_the_scheme_is_registered(volume):
    script = """
import sys, fsspec
with fsspec.open(sys.argv[1], "wt", compression="gzip") as file:
    file.write("text")
"""
    python(script, f"headrace://{volume[0]}/x.gz")
    with HeadraceFileSystem().open(f"{volume[0]}/x.gz", "rt", compression="gzip") as file:
        assert file.read() == "text"


def test_a_file_is_read_in_any_order_and_by_lines(fs, top):
    lines = [noise(n * n % 9000, n).replace(b"\n", b"") + b"\n" for n in range(500)]
    data = b"".join(lines)
    with fs.open(f"{top}/x", "wb") as file:
        file.writelines(lines)
    with fs.open(f"{top}/x") as file:
        assert list(file) == lines
        file.seek(-10, 2)
        assert pickle.loads(pickle.dumps(file)).read() == file.read(100) == data[-10:]
        file.seek(len(b"".join(lines[:50])))
        assert [file.readline(5), file.readline()] == [lines[50][:5], lines[50][5:]]
    for start, end in (5, 9), (-7, None), (None, -MIB), (9, 5), (len(data) - 1, len(data) + 9):
        assert fs.cat_file(f"{top}/x", start, end) == data[start:end]


def test_a_file_appears_whole_or_not_at_all(fs, top):
    with pytest.raises(KeyError), fs.open(f"{top}/failed", "wb") as file:
        file.write(noise(9 * MIB))
        raise KeyError
    with pytest.raises(FileExistsError), fs.open(f"{top}/raced", "xb") as file:
        file.write(b"second")
        fs.pipe(f"{top}/raced", b"first")
    with fs.transaction:
        with fs.open(f"{top}/deferred", "wb") as file:
            file.write(b"later")
        assert not fs.exists(f"{top}/deferred")
    assert fs.cat(f"{top}/*") == {f"{top}/deferred": b"later", f"{top}/raced": b"first"}


def test_refusals_are_the_usual_errors(fs, top):
    fs.pipe(f"{top}/a/x", b"x")
    for number, refused in (
        (errno.ENOENT, lambda: fs.open(f"{top}/none")),
        (errno.ENOENT, lambda: fs.ls(f"{top}/none")),
        (errno.ENOENT, lambda: fs.rm(f"{top}/none")),
        (errno.ENOENT, lambda: fs.mkdir(f"{top}/none/below", create_parents=False)),
        (errno.EEXIST, lambda: fs.mkdir(f"{top}/a")),
        (errno.EISDIR, lambda: fs.open(f"{top}/a")),
        (errno.ENOTDIR, lambda: fs.rmdir(f"{top}/a/x")),
        (errno.ENOTEMPTY, lambda: fs.rm(f"{top}/a")),
    ):
        with pytest.raises(headrace.StorageError, match=top) as refusal:
            refused()
        assert refusal.value.errno == number
    with pytest.raises(headrace.UsageError, match="headrace mount"):
        fs.open(f"{top}/a/x", "ab")
    assert not fs.exists("absent/x")


def test_a_move_is_a_rename(fs, top):
    fs.pipe({f"{top}/a/x": b"x", f"{top}/a/y": b"y", f"{top}/into/z": b"z"})
    version = fs.info(f"{top}/a/x")["version"]
    fs.mv(f"{top}/a", f"{top}/b/c", recursive=True)
    assert fs.info(f"{top}/b/c/x")["version"] == version
    fs.mv(f"{top}/b/c/*", f"{top}/into/")
    assert fs.find(top) == [f"{top}/into/{name}" for name in "xyz"]


def test_a_link_is_read_through_and_removed_alone(volume, tmp_path):
    name, fs = volume[0], HeadraceFileSystem()
    fs.pipe({f"{name}/kept/x": b"x", f"{name}/gone/y": b"y"})
    with mounted(name, tmp_path / "mount"):
        (tmp_path / "mount/gone/link").symlink_to("../kept")
        (tmp_path / "mount/link").symlink_to("kept")
    assert fs.cat_file(f"{name}/gone/link/x") == b"x"
    assert fs.glob(f"{name}/gone/**/x") == []
    fs.rm(f"{name}/gone/*", recursive=True)
    fs.rm([f"{name}/gone", f"{name}/link"], recursive=True)
    assert fs.find(name, withdirs=True) == [name, f"{name}/kept", f"{name}/kept/x"]


def test_a_move_loses_nothing(fs, top):
    tree = {"d/f": b"f", "d/old/g": b"g", "a[1]": b"literal", "a1": b"matched"}
    fs.pipe({f"{top}/{name}": data for name, data in tree.items() if "[" not in name})
    fs.pipe_file(f"{top}/a[1]", b"literal")
    fs.mv(f"{top}/d/f", f"{top}/d/")
    fs.mv(f"{top}/d/old", f"{top}/d", recursive=True)
    for source, target in ("d/*", "d/old/"), ("d", "d/old"):
        with pytest.raises(OSError, match="Invalid argument"):
            fs.mv(f"{top}/{source}", f"{top}/{target}", recursive=True)
    fs.mkdir(f"{top}/out")
    for source in "a[1]", "d":
        fs.mv(f"{top}/{source}", f"{top}/out", recursive=True)
    found = {path.split("/", top.count("/") + 1)[-1]: fs.cat_file(path) for path in fs.find(top)}
    assert found == {"out/d/f": b"f", "out/d/old/g": b"g", "out/a[1]": b"literal", "a1": b"matched"}
    assert not fs.exists(f"{top}/d")


def test_it_is_pickled_and_forked(fs, top):
    data = noise(3 * MIB)
    fs.pipe(f"{top}/old", data)
    assert pickle.loads(pickle.dumps(fs)).cat_file(f"{top}/old") == data
    files = [fs.open(f"{top}/old"), fs.open(f"{top}/new", "wb")]
    start = files[0].read(10)
    files[1].write(noise(9 * MIB))

    def copy():
        fs.pipe(f"{top}/copy", start + files[0].read())
        files.clear()

    child = multiprocessing.get_context("fork").Process(target=copy)
    child.start()
    child.join()
    assert child.exitcode == 0 and not fs.exists(f"{top}/new")
    files[1].close()
    assert fs.cat_file(f"{top}/copy") == data
    assert fs.cat_file(f"{top}/new") == noise(9 * MIB)


def test_a_remote_pool_is_read_through_the_host_cache(volume, bucket, minio):
    name, fs, data = new_volume(f"s3://{bucket}/pool"), HeadraceFileSystem(), noise(20 * MIB)
    fs.pipe(f"{name}/x", data)
    with fs.open(f"{name}/x") as file:
        assert b"".join(iter(lambda: file.read(100_000), b"")) == data
    for entry in minio.client().list_objects_v2(Bucket=bucket)["Contents"]:
        minio.client().delete_object(Bucket=bucket, Key=entry["Key"])
    assert HeadraceFileSystem(skip_instance_cache=True).cat_file(f"{name}/x") == data


def test_pyarrow_writes_and_reads(fs, top):
    pq.write_table(TABLE, f"{top}/one.parquet", filesystem=fs, row_group_size=5000)
    assert pq.read_table(f"{top}/one.parquet", filesystem=fs) == TABLE
    options = {"format": "parquet", "filesystem": fs}
    ds.write_dataset(
        TABLE, f"{top}/set", partitioning=["part"], partitioning_flavor="hive", **options
    )
    found = ds.dataset(f"{top}/set", partitioning="hive", **options)
    rows = found.to_table(filter=ds.field("part") == 1)["n"].to_pylist()
    assert sorted(rows) == list(range(1, 50_000, 3))


def test_pandas_writes_and_reads(top):
    frame, place = TABLE.to_pandas(), f"headrace://{top}"
    frame.to_parquet(f"{place}/x.parquet")
    frame.to_csv(f"{place}/x.csv", index=False)
    assert pd.read_parquet(f"{place}/x.parquet").equals(frame)
    assert pd.read_csv(f"{place}/x.csv").equals(frame)


def test_datasets_reads_and_saves(fs, top, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)  # It tells the hub.

    place, options = f"headrace://{top}", {"split": "train", "cache_dir": str(tmp_path)}
    fs.pipe({f"{top}/raw/{n}.jsonl": jsonl([f"a{n}", f"b{n}"]) for n in range(2)})
    pq.write_table(TABLE, f"{top}/x.parquet", filesystem=fs)
    texts = datasets.load_dataset("json", data_files=f"{place}/raw/*.jsonl", **options)
    assert list(texts["text"]) == ["a0", "b0", "a1", "b1"]
    rows = datasets.load_dataset(
        "parquet", data_files=f"{place}/x.parquet", streaming=True, **options
    )
    assert [row["n"] for row in rows.take(3)] == [0, 1, 2]
    texts.save_to_disk(f"{place}/saved")
    assert list(datasets.load_from_disk(f"{place}/saved")["text"]) == list(texts["text"])
