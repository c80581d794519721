"""GPUDirect Storage, with the host's memory for a GPU's and a stand-in for cuFile."""

import contextlib
import os
import random
import types
from pathlib import Path

import google_crc32c
import pytest
import torch
import torch.distributed.checkpoint as dcp
from support import BUILD, command, missing, python
from torch_support import bits, flip

import headrace
from headrace.torch import Checkpointer, StorageReader, StorageWriter, _crc, _devices, _gpudirect

MIB = 1 << 20
pytestmark = pytest.mark.filterwarnings("error:GPUDirect")


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    if not (library := BUILD / "tests/libcufile_stand_in.so").exists():
        missing("the stand-in for cuFile needs NVIDIA's headers, from PyTorch's wheels for CUDA")
    monkeypatch.setenv("HEADRACE_CUFILE", str(library))
    monkeypatch.setattr(_gpudirect, "_BUFFER_BYTES", 2 * MIB)
    monkeypatch.setattr(_gpudirect, "_finish_work", lambda device: None)
    monkeypatch.setattr(
        _gpudirect,
        "_devices",
        types.SimpleNamespace(**vars(_devices) | {"is_cuda": lambda t: True}),
    )
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)


def state_of(seed):
    torch.manual_seed(seed)
    model = {
        "wide": torch.rand(1001, 1303),
        "bias": torch.rand(77),
        "turned": torch.rand(1500, 701).bfloat16().t(),
        "bytes": torch.randint(255, (3 * MIB + 5,), dtype=torch.uint8),
    }
    return {"model": model, "steps": torch.randint(2**62, (300_001,))}


STATE_BYTES = 1001 * 1303 * 4 + 1500 * 701 * 2 + 3 * MIB + 300_001 * 8


@pytest.mark.parametrize("piece", [512, 4096, 32768])
def test_the_checksums_are_crc32c(piece):
    dice = random.Random(piece)
    for size in 1, piece - 1, piece, 3 * piece + 7, 4 * MIB + piece + 1:
        data = dice.randbytes(size + 3)
        parts = [data[at : at + piece] for at in range(3, len(data), piece)]
        expected = [google_crc32c.value(p) ^ google_crc32c.value(bytes(len(p))) for p in parts]
        tensor = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        assert _crc.remainders(tensor[3:], piece) == expected


@pytest.mark.parametrize("fault", ["", "short", "unpinned"])
def test_large_tensors_go_both_ways_through_cufile(tmp_path, monkeypatch, fault):
    monkeypatch.setenv("CUFILE_FAULT", fault)
    saved, target = state_of(1), state_of(2)
    with Checkpointer(tmp_path, memory="1MiB", gpudirect=True) as checkpoints:
        checkpoints.save(1, saved).wait()
        checkpoints.restore(target)
        stats = checkpoints.stats()
    assert bits(target) == bits(saved)
    assert 0.85 * STATE_BYTES < stats["gpudirect_bytes"] < STATE_BYTES
    assert stats["restore"]["gpudirect_bytes"] > 0.8 * STATE_BYTES
    assert STATE_BYTES < stats["restore"]["bytes_read"] < 1.1 * STATE_BYTES
    command("verify", tmp_path)


def test_a_save_writes_only_what_exceeds_its_memory(tmp_path):
    for memory, least, most in (64, 0, 0), (8, 2, 6):
        with Checkpointer(
            tmp_path / "run", memory=memory * MIB, local=tmp_path / "spool", gpudirect=True
        ) as checkpoints:
            checkpoints.save(memory, state_of(1)).wait()
            assert least * MIB <= checkpoints.stats()["gpudirect_bytes"] <= most * MIB
    command("verify", tmp_path / "run")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unsupported", "does not take it: its error is 5008"),
        ("refused", "its error is 5012"),
        ("failing", "Input/output error"),
        ("memory", "no memory left"),
    ],
)
def test_a_failure_costs_only_speed(tmp_path, monkeypatch, fault, cause):
    monkeypatch.setenv("CUFILE_FAULT", fault)
    if fault == "memory":
        real, calls = _crc.remainders, iter(range(1000))

        def remainders(data, piece):
            if next(calls) > 2:  # In the middle of the second write.
                raise torch.cuda.OutOfMemoryError
            return real(data, piece)

        monkeypatch.setattr(_crc, "remainders", remainders)
    saved, target = state_of(1), state_of(2)
    with Checkpointer(tmp_path, memory="1MiB", gpudirect=True) as checkpoints:
        with pytest.warns(UserWarning, match=cause):
            checkpoints.save(1, saved).wait()
        with pytest.warns(UserWarning, match=cause):
            checkpoints.restore(target)
    assert bits(target) == bits(saved)


def test_a_bit_flipped_on_the_way_never_reaches_a_tensor(tmp_path, monkeypatch):
    Checkpointer(tmp_path).save(1, saved := state_of(1)).wait()
    monkeypatch.setenv("CUFILE_FAULT", "flipping")
    with pytest.warns(UserWarning, match="does not match its checksum"):
        Checkpointer(tmp_path, gpudirect=True).restore(target := state_of(2))
    assert bits(target) == bits(saved)


def test_damage_is_named_as_without_cufile(tmp_path):
    checkpoints = Checkpointer(tmp_path, gpudirect=True)
    checkpoints.save(1, {"model": {"a": torch.ones(MIB)}}).wait()
    flip(Path(checkpoints.list()[0]["path"], "model-00000.safetensors"))
    target = torch.zeros(MIB)
    with pytest.raises(headrace.CorruptError, match=r"tensor .model\.a. is damaged"):
        checkpoints.restore({"model": {"a": target}})
    assert set(target.tolist()) == {0, 1}


def test_any_box_in_any_type(tmp_path):
    whole = torch.rand(6, 500, 700)
    Checkpointer(tmp_path).save(1, {"a": whole}).wait()
    place = headrace._core.Place(os.fsencode(tmp_path))
    checkpoint = headrace._core.Checkpoint(place, place.choose(None), None)
    for index, is_direct in [
        ((slice(1, 4), slice(0, 500), slice(0, 700)), True),
        ((slice(5, 6), slice(33, 499), slice(0, 700)), True),
        ((slice(0, 6), slice(0, 500), slice(1, 700)), False),
        ((slice(2, 3), slice(7, 9), slice(0, 700)), False),
    ]:
        into = torch.zeros(whole[index].shape, dtype=torch.float64)
        target = _devices.Target(0, whole.dtype, [axis.start for axis in index], into)
        assert (_gpudirect.read_into(checkpoint, [target], True) > 0) == is_direct
        assert torch.equal(into, whole[index].double())


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_the_dcp_plug_ins(tmp_path, monkeypatch):
    monkeypatch.setenv("CUFILE_FAULT", "refused")  # The warnings show that it was called twice.
    saved, target = state_of(1), state_of(2)
    with pytest.warns(UserWarning, match="cannot write"):
        dcp.save(saved, storage_writer=StorageWriter(tmp_path, memory="1MiB", gpudirect=True))
    with pytest.warns(UserWarning, match="cannot read"):
        dcp.load(target, storage_reader=StorageReader(tmp_path, gpudirect=True))
    assert bits(target) == bits(saved)


def test_a_remote_place_goes_by_the_host(bucket):
    with Checkpointer(f"s3://{bucket}/run", memory="1MiB", gpudirect=True) as checkpoints:
        checkpoints.save(1, saved := state_of(1)).wait()
        checkpoints.restore(target := state_of(2))
        assert checkpoints.stats()["restore"]["gpudirect_bytes"] == 0
    assert bits(target) == bits(saved)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    Checkpointer(tmp_path / "run").save(1, {"a": torch.ones(MIB)}).wait()
    monkeypatch.setenv("HEADRACE_CUFILE", str(tmp_path / "absent.so"))
    script = """if True:
        import os, sys
        from headrace import _core
        place = _core.Place(os.fsencode(sys.argv[1]))
        checkpoint = _core.Checkpoint(place, place.choose(None), None)
        buffer = _core.GpuBuffer(4096, 2**23, print)
        assert not buffer.read(checkpoint, 0, [0], [2**20], print)
        print(buffer.failure)
    """
    assert f"cannot be loaded: {tmp_path}/absent.so" in python(script, tmp_path / "run").stdout
