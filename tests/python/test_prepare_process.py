"""`prepare` as a process: killed, out of space, on a terminal, and over many documents."""

import gzip
import os
import pty
import resource
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import HEADRACE, command, files_of, jsonl, python, random_texts

import headrace


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet"])
def test_killed_twice_it_goes_on_and_equals_an_unbroken_run(tmp_path, name):
    texts = random_texts(1000, 1000, seed=1) * 8
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(jsonl(texts), compresslevel=1))
    else:
        pq.write_table(pa.table({"text": texts}), tmp_path / name, row_group_size=700)
    arguments = "prepare", tmp_path / name, "--tokenizer", "bytes", "--shard-size", "32k", "-o"
    out = tmp_path / "out"
    for shard in 3, 40:
        with subprocess.Popen([HEADRACE, *arguments, out]) as process:
            while not (out / f"shard-{shard:05}.bin").exists():
                assert process.poll() is None
                time.sleep(0.001)
            process.kill()
        assert "unfinished" in command("inspect", out, status=1).stderr
    first = (out / "shard-00001.bin").stat()
    assert "Resuming" in command(*arguments, out).stderr
    assert (out / "shard-00001.bin").stat().st_mtime_ns == first.st_mtime_ns
    command(*arguments, tmp_path / "unbroken")
    assert files_of(out) == files_of(tmp_path / "unbroken")


def test_a_write_that_the_kernel_refuses_leaves_no_dataset(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl(random_texts(1000, 1000, seed=2)))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = "prepare", "a.jsonl", "--tokenizer", "bytes", "--output", "out"
    done = command(*arguments, cwd=tmp_path, preexec_fn=limit_files, status=1)
    assert "shard-00000.bin: cannot write: File too large" in done.stderr
    assert not (tmp_path / "out").exists()


def test_memory_does_not_grow_with_the_documents(tmp_path):
    # A small parent, since a child's peak starts from its parent's.
    measure = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    million = gzip.compress(b'{"text":"a"}\n' * 1_000_000)
    peak_kib = {}
    for millions in 5, 31:
        (source := tmp_path / f"{millions}.jsonl.gz").write_bytes(million * millions)
        flags = "--tokenizer", "bytes", "--threads", 2, "--output", tmp_path / str(millions)
        peak_kib[millions] = int(python(measure, HEADRACE, "prepare", source, *flags).stdout)
    assert peak_kib[31] < peak_kib[5] + 16 * 1024
    dataset = headrace.Dataset(tmp_path / "31")
    assert len(dataset) == dataset.origin(-1)["line"] == 31_000_000


def test_the_progress_bar_shows_on_a_terminal_only(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl(["a"]))
    arguments = "prepare", tmp_path / "a.jsonl", "--tokenizer", "bytes", "--output"
    ours, theirs = pty.openpty()
    subprocess.run([HEADRACE, *arguments, tmp_path / "shown"], stderr=theirs, check=True)
    assert b"Preparing [" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    piped = command(*arguments, tmp_path / "piped")
    assert (piped.stdout, piped.stderr[:20]) == ("", "Prepared 1 document ")


def test_an_interrupt_stops_the_function_and_the_next_call_finishes(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl(random_texts(1000, 1000, seed=3) * 4))
    options = {"tokenizer": "bytes", "output": tmp_path / "out", "shard_size": "256k"}

    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        headrace.prepare(tmp_path / "a.jsonl", progress=interrupt, **options)
    with pytest.raises(headrace.NotFoundError, match="unfinished"):
        headrace.Dataset(tmp_path / "out")
    assert len(headrace.prepare(tmp_path / "a.jsonl", **options)) == 4000
