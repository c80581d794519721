"""One copy of the data, under all the protocols."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
from cluster_support import MIB, noise
from gateway_fixtures import B, as_tenant, pool_bytes, read
from nfs_support import ALL, port_of
from support import command, missing, server
from volume_fixtures import mounted
from webhdfs_support import WebHdfs

from tests.servers.libnfs import nfs_mount

pytest_plugins = ["gateway_fixtures"]


def test_what_each_writes_the_others_read_and_the_pool_holds_once(start_on_either, tmp_path):
    # Each protocol has a gateway of its own, so that none can answer from memory.
    s3 = start_on_either().client()
    web = WebHdfs.of(start_on_either("--webhdfs", "0"))
    folder = tmp_path / "mnt"
    with server(nfs_mount(port_of(start_on_either(*ALL)), "/data")) as nfs, mounted("data", folder):
        writers = {
            "s3": lambda name, data: s3.put_object(**B, Key=name, Body=data),
            "hdfs": lambda name, data: web.ask("CREATE", f"/data/{name}", data, overwrite="true"),
            "nfs": lambda name, data: nfs.write(f"/{name}", data),
            "mount": lambda name, data: (folder / name).write_bytes(data),
        }

        def check(name, data):
            assert read(s3, name) == data
            assert web.ask("OPEN", f"/data/{name}") == data
            assert nfs.read(f"/{name}") == data
            assert (folder / name).read_bytes() == data

        for name, write in writers.items():
            write(name, data := noise(9 * MIB, name))
            check(name, data)
        assert pool_bytes(tmp_path) == 4 * 9 * MIB
        etags = set()
        for name, write in writers.items():
            write("shared", data := noise(1000, name))
            check("shared", data)
            etags.add(s3.head_object(**B, Key="shared")["ETag"])
        assert len(etags) == 4


def test_spark_commits_parquet_with_a_token_and_hadoops_client_does_the_rest(
    start_gateway, tmp_path
):
    if shutil.which("java") is None:
        missing("Spark needs Java: run `make servers`")
    gateway = start_gateway("--webhdfs", "0")
    place = WebHdfs.of(gateway).place
    grant = "headrace://data/spark"
    keys = as_tenant(gateway, "spark", "--read", grant, "--write", grant).keys
    assert command("token", place, "--output", tmp_path / "token", env=keys).stdout == ""
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    environment = {name: text for name, text in os.environ.items() if name != "LD_PRELOAD"} | {
        "HADOOP_TOKEN_FILE_LOCATION": str(tmp_path / "token"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(tmp_path),
        "PYSPARK_PYTHON": sys.executable,
        "JAVA_TOOL_OPTIONS": f"-XX:TieredStopAtLevel=1 -Djdk.net.hosts.file={tmp_path}/hosts",
    }
    job = sys.executable, Path(__file__).with_name("spark_job.py"), f"{place}/data/spark"
    done = subprocess.run(
        job, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "read": "a+bb",
        "listed": ["a", "c"],
        "xattr": "\0v",
        "blocks": [6],
        "length": 9,
        "checksum": "MD5-of-0MD5-of-512CRC32C",
        "defaults": 128 * MIB,
        "has_room": True,
        "thrown": [
            *("FileNotFoundException", "FileAlreadyExistsException", "ParentNotDirectoryException"),
            *("PathIsNotEmptyDirectoryException", "AccessControlException"),
        ],
        "sum": sum(range(0, 20_000, 3)),
    }
    with mounted("data", tmp_path / "mnt"):
        clean = tmp_path / "mnt/spark/clean"
        assert {one.name for one in clean.glob("_*")} == {"_SUCCESS"}
        assert sorted(pq.read_table(clean)["id"].to_pylist()) == list(range(0, 20_000, 3))
