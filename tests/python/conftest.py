import os

import pytest
from support import jsonl, missing, random_texts

import headrace

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
for variable in "RANK", "WORLD_SIZE":
    os.environ.pop(variable, None)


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
