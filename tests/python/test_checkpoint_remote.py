"""Checkpoints on real S3 and HDFS servers."""

import subprocess
import sys

import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from support import command, command_json, objects_of, server, wait_until
from test_checkpoint_ranks import restore, save
from torch_support import bits, on_ranks

import headrace
from headrace.torch import Checkpointer, StorageReader, StorageWriter
from tests.servers.proxy import run_proxy

pytest_plugins = ["hdfs_fixtures"]
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


@pytest.fixture(params=["s3", "hdfs"])
def place(request):
    if request.param == "s3":
        return f"s3://{request.getfixturevalue('bucket')}/run"
    return request.getfixturevalue("hdfs").root + request.getfixturevalue("hdfs_path")


@pytest.fixture
def proxy(minio, bucket, tmp_path, monkeypatch):
    with server(run_proxy(minio.port, tmp_path / "proxy")) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.endpoint)
        yield started


def large(seed):
    torch.manual_seed(seed)
    return {
        "model": {"large": torch.rand(5_000_001), **{str(n): torch.rand(n) for n in range(200)}}
    }


def test_ranks_save_and_reshard(place):
    on_ranks(2, restore, place, ["tp"], on_ranks(3, save, place, ["fsdp"])[0])


def test_everything_else(place, tmp_path):
    with Checkpointer(place, keep_last=1) as checkpoints:
        for step in 1, 2:
            checkpoints.save(step, large(step))
    target = large(0)
    dcp.load(target, storage_reader=StorageReader(place))
    assert bits(target) == bits(large(2))
    dcp.save(large(3), storage_writer=StorageWriter(place, 3, keep_last=1, memory="2MiB"))
    assert [row["step"] for row in command_json("checkpoint", "list", place)] == [3]
    assert sum(entry["name"].startswith("step-") for entry in command_json("ls", place)) == 1
    command("verify", place)
    command("checkpoint", "merge", place, "--output", f"{place}-hf")
    command("checkpoint", "import", f"{place}-hf", tmp_path / "back")
    Checkpointer(tmp_path / "back").restore(target)
    assert bits(target) == bits(large(3))


def test_a_dcp_folder_is_imported_from_s3(bucket, tmp_path):
    dcp.save(large(1), checkpoint_id=tmp_path / "dcp")
    command("cp", "-r", tmp_path / "dcp", f"s3://{bucket}/dcp")
    command("checkpoint", "import", f"s3://{bucket}/dcp", f"s3://{bucket}/run", "--allow-pickle")
    target = large(0)
    Checkpointer(f"s3://{bucket}/run").restore(target)
    assert bits(target) == bits(large(1))


def test_a_bad_network_changes_no_byte_and_leaves_no_upload(minio, bucket, proxy):
    proxy.set(slow_down=0.08, cut=0.08)
    with Checkpointer(f"s3://{bucket}/run", keep_last=1) as checkpoints:
        for step in range(3):
            checkpoints.save(step, large(step))
        target = large(9)
        proxy.set(flip=1, flip_path="model-00000.safetensors.sum")
        assert checkpoints.restore(target) == 2
    assert bits(target) == bits(large(2))
    assert any(request.fault.startswith("cut") for request in proxy.requests())
    files = objects_of(minio, bucket, "run/")
    (shard,) = (data for name, data in files.items() if name.endswith(".safetensors"))
    assert torch.equal(safetensors.torch.load(shard)["model.large"], target["model"]["large"])
    assert sum(name.startswith("commits/") for name in files) == 1


def test_a_save_lands_locally_during_an_outage_and_drains_after_it(bucket, proxy, tmp_path):
    checkpoints = Checkpointer(f"s3://{bucket}/run", local=tmp_path / "local")
    assert checkpoints.list() == []
    proxy.set(outage=True)
    saving = checkpoints.save(1, large(1))
    saving.wait_written()
    assert not saving.wait(0.3)
    assert saving.written and not saving.durable
    proxy.set(outage=False)
    assert saving.wait()
    assert not list(tmp_path.glob("local/*/*"))
    command("verify", f"s3://{bucket}/run")


def test_a_drain_that_was_killed_is_finished_by_the_next_job(minio, bucket, proxy, tmp_path):
    script = """if True:
        import sys, time, torch, headrace.torch
        checkpoints = headrace.torch.Checkpointer(sys.argv[1], local=sys.argv[2])
        checkpoints.save(4, {"a": torch.arange(5_000_000)})
        time.sleep(100)
    """
    place = f"s3://{bucket}/run"
    proxy.set(rtt_ms=300)
    with subprocess.Popen([sys.executable, "-c", script, place, tmp_path / "local"]) as job:
        while not any("partNumber" in request.query for request in proxy.requests()):
            assert job.poll() is None
        job.kill()
    proxy.set(rtt_ms=0)
    wait_until(lambda: proxy.counters().running == 0)
    assert Checkpointer(place).restore({}) is None
    target = {"a": None}
    assert Checkpointer(place, local=tmp_path / "local").restore(target) == 4
    assert torch.equal(target["a"], torch.arange(5_000_000))
    assert not minio.client().list_multipart_uploads(Bucket=bucket).get("Uploads")


def test_a_store_that_cannot_be_read_is_never_taken_for_an_empty_one(bucket):
    with pytest.raises(headrace.StorageError, match="bucket"):
        Checkpointer(f"s3://{bucket}-missing/run").restore({})
