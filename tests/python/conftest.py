import os
import re
import signal
import subprocess
import uuid

import pytest
from support import jsonl, missing, random_texts, server

import headrace
from tests.servers.minio import run_minio

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
# Once the CSI tests have loaded gRPC, its handlers would run in every later test's fork.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
for variable in "RANK", "WORLD_SIZE":
    os.environ.pop(variable, None)
# A shell's background job ignores Ctrl-C, and so would every program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    item.stash[FAILED] = item.stash.get(FAILED, False) or report.failed
    return report


def remove_files(folder):
    """The folder stays, or the next test would get its name, and with it this process's caches."""
    subprocess.run(["find", folder, "-xdev", "-type", "f", "-delete"], capture_output=True)


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, request, tmp_path, tmp_path_factory):
    """No test sees the user's keys or cache, and none can reach AWS."""
    for name in list(os.environ):
        if re.match("AWS_|HADOOP_|HEADRACE_(?!TEST_)", name):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("settings")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(home / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(home / "credentials"))
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("HEADRACE_PATIENCE", "30s")
    yield
    # Together the tests write over 10 GB, and a cache refuses a disk that is nearly full.
    if not request.node.stash.get(FAILED, False):
        remove_files(home)
        remove_files(tmp_path)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with server(run_minio(tmp_path_factory.mktemp("minio"))) as started:
        yield started


@pytest.fixture
def bucket(minio, own_settings, monkeypatch):
    """The name of a new bucket, which the environment leads to."""
    for name, value in minio.environment().items():
        monkeypatch.setenv(name, value)
    name = f"test-{uuid.uuid4().hex[:12]}"
    minio.client().create_bucket(Bucket=name)
    return name


@pytest.fixture
def make_dataset(tmp_path):
    def make(name, texts, **options):
        source = tmp_path / f"{name}.jsonl"
        source.write_bytes(jsonl(texts))
        return headrace.prepare(source, output=tmp_path / name, **{"tokenizer": "bytes"} | options)

    return make


@pytest.fixture
def recipe(make_dataset):
    """Two sources of several shards and windows each."""
    web = make_dataset("web", random_texts(300, 100, seed=1), shard_size="8k")
    code = make_dataset("code", random_texts(60, 300, seed=2), shard_size="8k")
    return {
        "seed": 5,
        "seq_len": 64,
        "global_batch": 16,
        "block_tokens": 1024,
        "window_blocks": 2,
        "sources": {
            "web": {"path": web.place, "weight": 0.7},
            "code": {"path": code.place, "weight": 0.3},
        },
    }


@pytest.fixture(scope="session")
def hub_file():
    import huggingface_hub

    def download(name):
        try:
            return huggingface_hub.hf_hub_download(name, "tokenizer.json")
        except Exception as problem:
            return missing(f"{name} could not be downloaded: {problem}")

    return download


@pytest.fixture(scope="session")
def megatron():
    import torch

    # megatron-core decorates functions with this, and the newest PyTorch has dropped it.
    if not hasattr(torch.jit, "script"):
        torch.jit.script = lambda function: function
    from megatron.core.datasets import indexed_dataset

    return indexed_dataset
