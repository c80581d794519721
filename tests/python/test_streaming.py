"""The loader, the host cache and `warm`, on a real S3 server behind the fault proxy."""

import json
import os
import pickle
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import HEADRACE, command, command_json, missing, python, server, take

import headrace
from bench import corpus
from tests.servers.proxy import run_proxy

STEPS = 120

JOB = """
import hashlib, json, sys
import headrace
digest = hashlib.sha256()
for batch in headrace.Loader(json.loads(sys.argv[1])):
    digest.update(batch["input_ids"].tobytes())
print(digest.hexdigest())
"""


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Two shards of 10 MB."""
    folder = tmp_path_factory.mktemp("corpus") / "web"
    for number in range(2):
        corpus.write_pair(folder / f"part-{number}", corpus.web_lengths(6000, number), number)
    command("index", folder, "--output", folder)
    return folder


@pytest.fixture
def proxy(minio, bucket, tmp_path, monkeypatch):
    with server(run_proxy(minio.port, tmp_path / "proxy")) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.endpoint)
        yield started


@pytest.fixture
def remote(minio, bucket, local, proxy):
    client = minio.client()
    for file in local.iterdir():
        client.put_object(Bucket=bucket, Key=f"web/{file.name}", Body=file.read_bytes())
    return f"s3://{bucket}/web"


def recipe_of(path, **keys):
    shape = {"seq_len": 1024, "global_batch": 4, "block_tokens": 1 << 17, "window_blocks": 2}
    return shape | {"epochs": 1, "sources": {"web": {"path": str(path)}}} | keys


def fetched(proxy, suffix=".bin"):
    return sum(request.bytes for request in proxy.requests() if request.path.endswith(suffix))


def size_of(folder, pattern="**/*"):
    return sum(file.stat().st_size for file in Path(folder).glob(pattern) if file.is_file())


def job(path, *before):
    arguments = [*before, sys.executable, "-c", JOB, json.dumps(recipe_of(path))]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def digest(local):
    return python(JOB, json.dumps(recipe_of(local))).stdout


def test_batches_are_the_same_on_a_bad_network(remote, proxy, digest):
    proxy.set(rtt_ms=5, stuck=0.05, slow_down=0.1, cut=0.1, flip=1, flip_path=".bin")
    assert job(remote).communicate(timeout=120)[0] == digest
    assert {"slow_down", "flip"} <= {request.fault for request in proxy.requests()}


def test_a_read_that_is_stuck_is_sent_again(remote, local, proxy):
    dataset, expected = headrace.Dataset(remote, cache_size=0), headrace.Dataset(local)
    dataset[0]
    proxy.set(stuck=0.1, stuck_seconds=20)
    for document in range(0, 6000, 100):
        assert np.array_equal(dataset[document], expected[document])
    stuck = [request for request in proxy.requests() if request.fault.startswith("stuck")]
    assert stuck
    assert all(request.seconds < 20 for request in stuck)
    assert headrace.Loader(recipe_of(local)).stats()["cache"]["hedges"] > 0


def test_fewer_requests_are_sent_to_a_server_that_throttles(remote, local, proxy):
    proxy.set(rtt_ms=5, most_requests=4)
    recipe = {"block_tokens": 8192, "window_blocks": 8, "global_batch": 64}
    loader = headrace.Loader(recipe_of(remote, **recipe))
    assert sum(1 for _ in loader) == len(headrace.Loader(recipe_of(local, **recipe)))
    later = proxy.requests()[300:]
    assert len(later) > 500
    assert sum(request.status == 503 for request in later) < len(later) / 4


def test_a_run_outlasts_an_outage(remote, local, proxy):
    loader = headrace.Loader(recipe_of(remote))
    proxy.set(outage=True)
    signal.signal(signal.SIGALRM, lambda *_: proxy.set(outage=False))
    signal.alarm(3)
    try:
        assert take(loader, STEPS) == take(headrace.Loader(recipe_of(local)), STEPS)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


def test_an_outage_past_its_patience_is_an_error_and_loses_no_step(
    remote, local, proxy, monkeypatch
):
    monkeypatch.setenv("HEADRACE_PATIENCE", "500ms")
    loader = headrace.Loader(recipe_of(remote))
    proxy.set(outage=True)
    with pytest.raises(headrace.StorageError, match=r"127\.0\.0\.1"):
        next(loader)
    proxy.set(outage=False)
    assert take(loader, 5) == take(headrace.Loader(recipe_of(local)), 5)


@pytest.mark.parametrize("stuck_in", ["the constructor", "the first batch", "counting"])
def test_ctrl_c_ends_a_job_that_waits_for_the_store(remote, proxy, stuck_in):
    script = """
import json, sys, headrace
def pause(where):
    if sys.argv[2] == where:
        print(flush=True), input()
pause("the constructor")
loader = headrace.Loader(json.loads(sys.argv[1]))
pause("counting")
len(loader)
pause("the first batch")
next(loader)
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    recipe = recipe_of(remote, packing="whole" if stuck_in == "counting" else "best_fit")
    arguments = [sys.executable, "-c", script, json.dumps(recipe), stuck_in]
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        process.stdout.readline()
        proxy.set(stuck=1, stuck_seconds=60)
        print(file=process.stdin, flush=True)
        while not proxy.counters().running:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=8)[1]


def test_four_jobs_start_at_once_on_the_cache_of_a_killed_one(remote, local, proxy, digest):
    proxy.set(rtt_ms=30)
    with job(remote) as killed:
        while not fetched(proxy):
            time.sleep(0.01)
        killed.kill()
    before = fetched(proxy)
    jobs = [job(remote) for _ in range(4)]
    assert [one.communicate(timeout=120) for one in jobs] == [(digest, "")] * 4
    assert fetched(proxy) - before < 1.25 * size_of(local, "*.bin")  # Hedges may add a little.


@pytest.mark.parametrize("memory", ["512MiB", "1MiB"])
def test_a_cache_far_smaller_than_a_shard_leaves_local_files_alone(remote, local, memory):
    before = {file: file.stat().st_mtime_ns for file in local.iterdir()}
    mixed, plain = (
        recipe_of(path, sources={"far": {"path": str(path)}, "near": {"path": str(local)}})
        for path in (remote, local)
    )
    loader = headrace.Loader(mixed, cache_size="1MB", memory=memory)
    assert take(loader, STEPS) == take(headrace.Loader(plain), STEPS)
    loader.close()
    assert 0 < size_of(os.environ["HEADRACE_CACHE_DIR"]) <= 1_000_000
    assert {file: file.stat().st_mtime_ns for file in local.iterdir()} == before


def test_local_sources_make_no_cache(local):
    next(headrace.Loader(recipe_of(local)))
    assert not Path(os.environ["HEADRACE_CACHE_DIR"]).exists()


def test_an_object_overwritten_while_partly_cached_is_never_mixed(minio, bucket, remote, local):
    dataset = headrace.Dataset(f"{remote}/part-0")  # A bare pair: no checksum would tell.
    first = dataset[0]
    size = (local / "part-0.bin").stat().st_size
    minio.client().put_object(Bucket=bucket, Key="web/part-0.bin", Body=bytes(size))
    assert np.array_equal(dataset[0], first)
    with pytest.raises(headrace.ChangedError, match=r"part-0\.bin"):
        [dataset[document] for document in range(0, 6000, 50)]
    assert not headrace.Dataset(f"{remote}/part-0")[0].any()


def test_a_cache_full_of_wrong_bytes_is_fetched_again(remote, local, proxy):
    command("warm", f"{remote}/part-0")
    pages = Path(os.environ["HEADRACE_CACHE_DIR"]) / "pages-1/pages"
    pages.write_bytes(pages.read_bytes()[::-1])
    loaders = (headrace.Loader(recipe_of(f"{path}/part-0")) for path in (remote, local))
    assert take(next(loaders), STEPS) == take(next(loaders), STEPS)
    assert fetched(proxy) > 1.1 * (local / "part-0.bin").stat().st_size


@pytest.mark.parametrize(
    ("options", "then"),
    [("size=3m", "true"), ("size=3m", 'cat /dev/zero > "$0/full" 2> /dev/null'), ("ro", "true")],
)
def test_a_full_or_read_only_cache_disk_reads_through(
    remote, digest, tmp_path, monkeypatch, options, then
):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("HEADRACE_CACHE_SIZE", "1GiB")
    script = f'mount -t tmpfs -o {options} none "$0" || exit 77; {then}; exec "$@"'
    process = job(remote, "unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path)
    out, said = process.communicate(timeout=120)
    if process.returncode == 77 or said.startswith("unshare"):
        missing(f"a small file system cannot be mounted: {said}")
    assert out == digest, said
    assert said.count("reading through") == (options == "ro" or then != "true")


def test_a_cache_disk_that_fails_midway_reads_through(remote, digest):
    limited = job(remote, "prlimit", "--fsize=2000000")
    out, said = limited.communicate(timeout=120)
    assert out == digest
    assert "File too large" in said


def test_a_remote_pair_starts_on_a_little_of_its_index(minio, bucket, proxy, tmp_path):
    corpus.write_pair(tmp_path / "pair", np.random.default_rng(0).integers(2, 12, 2_000_000), 0)
    for suffix in ".bin", ".idx":
        body = (tmp_path / f"pair{suffix}").read_bytes()
        minio.client().put_object(Bucket=bucket, Key=f"pair{suffix}", Body=body)
    recipes = (
        recipe_of(f"{root}/pair", steps=2, block_tokens=16_384)
        for root in (f"s3://{bucket}", tmp_path)
    )
    assert take(headrace.Loader(next(recipes))) == take(headrace.Loader(next(recipes)))
    assert fetched(proxy, ".idx") < (tmp_path / "pair.idx").stat().st_size / 20


def test_a_state_moves_between_a_folder_and_its_copy_in_a_bucket(remote, local):
    first, second = headrace.Loader(recipe_of(local)), headrace.Loader(recipe_of(remote))
    take(first, 7)
    second.load_state_dict(first.state_dict())
    assert take(second, 20) == take(first, 20)


def test_a_recipe_in_a_bucket_keeps_its_profile(minio, bucket, remote, local, monkeypatch):
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(
        f"[profile far]\nendpoint_url = {minio.endpoint}\nregion = us-east-1\n"
        f"aws_access_key_id = {minio.access_key}\naws_secret_access_key = {minio.secret_key}\n"
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    text = b'seq_len = 64\nglobal_batch = 2\n[sources.web]\npath = "../web"\n'
    minio.client().put_object(Bucket=bucket, Key="runs/r.toml", Body=text)
    place = f"s3://{bucket}/runs/r.toml?profile=far"
    loader = pickle.loads(pickle.dumps(headrace.Loader(place)))
    plain = {"seq_len": 64, "global_batch": 2, "sources": {"web": {"path": local}}}
    assert take(loader, 3) == take(headrace.Loader(plain), 3)
    assert command_json("explain", place, "--step", 2)["segments"]
    dataset = pickle.loads(pickle.dumps(headrace.Dataset(f"{remote}?profile=far")))
    assert np.array_equal(dataset[-1], headrace.Dataset(local)[-1])


def test_a_forked_child_streams_beside_its_parent(remote, local):
    script = """
import json, os, sys, headrace
loader, dataset = headrace.Loader(json.loads(sys.argv[1])), headrace.Dataset(sys.argv[2])
next(loader), dataset[0]
child = os.fork()
total = sum(int(batch["input_ids"].sum()) for batch in loader) + int(dataset[-1].sum())
os.write(1, b"%d " % total)
if child:
    assert os.waitpid(child, 0)[1] == 0
"""
    far, near = (
        python(script, json.dumps(recipe_of(path)), path).stdout for path in (remote, local)
    )
    assert far == near
    assert len(far.split()) == 2


def test_a_forked_child_is_as_patient_as_its_parent(remote, proxy):
    script = """
import os, sys, headrace
dataset = headrace.Dataset(sys.argv[1])
print(flush=True), input()
if os.fork() == 0:
    print(len(dataset[-1]), flush=True)
    os._exit(0)
os.wait()
"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, remote], text=True, **pipes) as process:
        process.stdout.readline()
        proxy.set(outage=True)
        print(file=process.stdin, flush=True)
        time.sleep(3)
        proxy.set(outage=False)
        assert int(process.communicate(timeout=60)[0]) > 0


def test_a_process_exits_cleanly_while_a_daemon_thread_streams(remote):
    script = """
import json, sys, threading, headrace
started = threading.Event()
def consume():
    for _ in headrace.Loader(json.loads(sys.argv[1]), cache_size=0):
        started.set()
threading.Thread(target=consume, daemon=True).start()
started.wait()
"""
    for _ in range(8):
        assert python(script, json.dumps(recipe_of(remote, epochs=1000))).stderr == ""


def write_recipe(file, path):
    file.write_text(
        "seq_len = 1024\nglobal_batch = 4\nblock_tokens = 131072\nwindow_blocks = 2\n"
        f'[sources.web]\npath = "{path}"\n'
    )
    return file


def test_a_warmed_dataset_is_read_without_a_fetch(remote, local, proxy, digest):
    warmed = command_json("warm", remote)
    assert warmed["bytes"] == warmed["fetched_bytes"] == size_of(local)
    assert command_json("warm", remote)["fetched_bytes"] == 0
    before = fetched(proxy, (".bin", ".idx", ".sum"))
    assert job(remote).communicate(timeout=120)[0] == digest
    assert fetched(proxy, (".bin", ".idx", ".sum")) == before


def test_warming_steps_takes_those_of_the_ranks_and_as_many_as_fit(remote, local, proxy, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.toml", remote)
    some = command_json("warm", recipe, "--steps", "100:300", "--ranks", 1, "--world-size", 4)
    assert (some["first_step"], some["end_step"]) == (100, 300)
    assert 200 * 2048 <= fetched(proxy) < size_of(local) / 10

    assert 100 < command_json("warm", recipe, "--cache-size", "8MiB")["end_step"] < 1000
    assert "--steps 0:" in command("warm", recipe, "--steps", "0:2000", status=1).stderr
    assert "the cache holds" in command("warm", remote, status=1).stderr
    assert command_json("warm", recipe, "--cache-size", "64MiB")["end_step"] is None
    assert command_json("warm", recipe)["fetched_bytes"] == 0

    loader = headrace.Loader(recipe)
    loader.seek(41)
    (tmp_path / "state.json").write_text(json.dumps(loader.state_dict()))
    assert command_json("warm", recipe, "--state", tmp_path / "state.json")["first_step"] == 41


def test_warm_shows_progress_on_a_terminal(remote, proxy):
    proxy.set(rtt_ms=300)
    ours, theirs = pty.openpty()
    subprocess.run([HEADRACE, "warm", remote], stderr=theirs, check=True, timeout=120)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "Warming" in shown
    assert "Warmed" in shown


def test_warm_says_what_is_wrong(remote, local, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.toml", remote)
    assert "nothing remote" in command("warm", local).stderr
    assert "no such file" in command("warm", f"{remote}/none", status=1).stderr
    for wrong in (
        [remote, "--steps", "1:2"],
        [remote, "--cache-size", "0"],
        [remote, "--cache-eviction", "newest"],
        [recipe, "--steps", "5:5"],
        [recipe, "--ranks", "0:2"],
        [recipe, "--ranks", "4", "--world-size", "4"],
        [recipe, "--ranks", "0", "--world-size", "3"],
    ):
        assert command("warm", *wrong, status=2).stderr.startswith("error: ")
