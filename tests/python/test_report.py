"""`headrace report`: real runs with one fault each, and logs as they are found."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import ROOT, command, command_json, random_texts, server, take, wait_until

import headrace
from bench import corpus
from tests.servers.proxy import run_proxy

GOLDEN = ROOT / "tests/golden/v1/run-log"
ORDER = ["waiting", "padding", "source", "shard", "rank", "cache", "store", "errors"]

TRAINER = """
import json, sys, time
import headrace
with headrace.Loader(json.loads(sys.argv[1]), **json.loads(sys.argv[2])) as loader:
    for batch in loader:
        time.sleep(float(sys.argv[3]))
"""


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "logs"


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    for name, shards in ("web", 6), ("code", 2):
        for number in range(shards):
            lengths = corpus.web_lengths(1500, number)
            corpus.write_pair(folder / name / f"part-{number}", lengths, number + shards)
        command("index", folder / name, "--output", folder / name)
    return folder


@pytest.fixture
def proxy(minio, bucket, tmp_path, monkeypatch):
    with server(run_proxy(minio.port, tmp_path / "proxy")) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.endpoint)
        yield started


@pytest.fixture
def remote(corpora, bucket, proxy):
    """A recipe. Its windows are small, so that they are fetched all through the run."""
    command("cp", "-r", corpora, f"s3://{bucket}/data")
    sources = {name: {"path": f"s3://{bucket}/data/{name}"} for name in ("web", "code")}
    shape = {"seq_len": 1024, "global_batch": 8, "block_tokens": 1 << 14, "window_blocks": 2}
    return shape | {"steps": 60, "lanes": 2, "sources": sources}


def trainer(recipe, pause=0.0, before=(), environment=None, **options):
    options = json.dumps({"run_log": "logs"} | options)
    arguments = [*before, sys.executable, "-c", TRAINER, json.dumps(recipe), options, str(pause)]
    return subprocess.Popen(arguments, env=os.environ | (environment or {}))


def train(*arguments, **options):
    assert trainer(*arguments, **options).wait(120) == 0


# With these, nothing is fetched far ahead, so a slow read makes the trainer wait.
CRAMPED = {"cache_size": 0, "memory": "1MiB", "prefetch": 2}


def faults(folder="logs"):
    """Each check's subjects, after making sure that the page and the terminal say the same."""
    diagnosis = command_json("report", folder)["diagnosis"]
    assert [check["check"] for check in diagnosis] == ORDER
    printed, page = command("report", folder).stdout, Page().text
    for fault in (fault for check in diagnosis for fault in check["faults"]):
        assert fault["problem"] in printed
        assert fault["problem"] in page
    return {c["check"]: [f["subject"] for f in c["faults"]] for c in diagnosis if c["faults"]}


def causes():
    """A trainer with no work of its own waits, or not, by the machine's mood."""
    return {check: subjects for check, subjects in faults().items() if check != "waiting"}


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.text, self.tags, self.attributes = "", [], set()
        self.feed(Path("report.html").read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_a_sound_run_has_no_fault(remote):
    for rank in [trainer(remote, 0.05, rank=rank, world_size=2) for rank in range(2)]:
        assert rank.wait(120) == 0
    assert faults() == {}


def test_padding(recipe, make_dataset):
    sources = {"web": {"path": make_dataset("short", random_texts(3000, 20, seed=3)).place}}
    padded = {"packing": "bucket", "buckets": [64], "one_per_row": True, "steps": 20}
    train(recipe | padded | {"sources": sources})
    assert causes() == {"padding": [""]}


def test_a_slow_source(remote, proxy):
    proxy.set(rtt_ms=300, only_path="/code/")
    train(remote | {"steps": 30}, **CRAMPED)
    assert faults() == {"waiting": [""], "source": ["code"]}


def test_a_source_that_is_repeated(recipe):
    recipe["sources"]["code"]["weight"] = 7
    train(recipe | {"steps": 100})
    assert causes() == {"source": ["code"]}


def test_a_source_that_runs_out(recipe):
    recipe["sources"]["code"] |= {"weight": 7, "max_epochs": 1}
    train(recipe | {"steps": 40})
    assert causes() == {"source": ["code", "web"]}


def test_an_epoch_of_unequal_sources_is_no_fault(recipe):
    recipe["sources"]["code"]["weight"] = 7
    train(recipe | {"epochs": 1})
    assert causes() == {}


@pytest.mark.parametrize(("path", "check"), [("/code/", "source"), ("", "store")])
def test_ranks_in_lockstep_are_not_blamed_for_what_they_all_read(remote, proxy, path, check):
    proxy.set(rtt_ms=300, only_path=path)
    recipe = remote | {"steps": 150, "global_batch": 16}
    options = CRAMPED | {"run_log": "logs", "world_size": 2}
    with (
        headrace.Loader(recipe, rank=0, **options) as first,
        headrace.Loader(recipe, rank=1, **options) as second,
    ):
        take([first, second])
    assert list(faults()) == ["waiting", check]


@pytest.mark.parametrize("batches", [0, 20])
def test_a_store_that_hangs(remote, proxy, logs, batches):
    loader = headrace.Loader(remote, run_log=logs, **CRAMPED)
    take(loader, batches)
    proxy.set(rtt_ms=8000)
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(take, loader)
        (file,) = logs.iterdir()
        wait_until(lambda: re.search(r'"stuck":{[^}]*"seconds":[3-7]\.', file.read_text()))
        shutil.copytree(logs, "while-it-hangs")
        proxy.set(rtt_ms=0)
        rest.result()
    assert list(faults("while-it-hangs")) == ["waiting", "store"]


def test_a_slow_shard(remote, proxy, bucket):
    proxy.set(rtt_ms=400, only_path="/web/part-2")
    train(remote | {"steps": 150}, **CRAMPED)
    assert faults() == {"waiting": [""], "shard": [f"s3://{bucket}/data/web/part-2"]}


def damage(shard):
    data = bytearray(shard.read_bytes())
    data[1000] ^= 1
    shard.write_bytes(data)
    return str(shard)


@pytest.fixture
def damaged(recipe, tmp_path):
    return damage(tmp_path / "web/shard-00001.bin")


def test_a_damaged_shard(recipe, damaged):
    second = damage(Path("code/shard-00000.bin").resolve())
    train(recipe | {"steps": 30, "on_error": "skip", "error_budget": 1000})
    assert causes() == {"shard": [second, damaged]}


def test_a_batch_that_failed(recipe, damaged):
    assert trainer(recipe | {"steps": 30}).wait(120) == 1
    assert causes() == {"shard": [damaged], "errors": ["0"]}


def test_a_restart_with_other_settings_has_its_own_method(recipe, damaged):
    assert trainer(recipe | {"steps": 30}).wait(120) == 1
    train(recipe | {"steps": 30, "on_error": "skip", "error_budget": 1000})
    assert [m["on_error"] for m in command_json("report", "logs")["methods"]] == ["fail", "skip"]


def set_mean_fetches(log, **seconds):
    *early, last = map(json.loads, log.read_text().splitlines())
    for name, source in last["sources"].items():
        source["fetch_seconds"]["total"] = seconds[name] * source["fetches"]
    log.write_text("".join(json.dumps(line) + "\n" for line in [*early, last]))


def test_a_slow_rank(remote, proxy, minio, logs):
    proxy.set(rtt_ms=700)  # On a busy machine, the others' bursts of fetches take 50 ms each.
    recipe = remote | {"steps": 80, "global_batch": 96, "lanes": 3}
    slow = trainer(recipe, 0.03, rank=1, world_size=3, **CRAMPED)
    for rank in 0, 2:
        train(recipe, 0.07, environment=minio.environment(), rank=rank, world_size=3)
    assert slow.wait(120) == 0
    assert faults() == {"waiting": [""], "rank": ["1"]}

    # A far store or source is no fault while the other ranks hide its latency.
    for seconds in {"web": 0.08, "code": 0.08}, {"web": 0.01, "code": 0.15}:
        for log in sorted(logs.iterdir())[::2]:
            set_mean_fetches(log, **seconds)
        assert faults() == {"waiting": [""], "rank": ["1"]}


def test_a_rank_with_no_log(recipe):
    for rank in 0, 1, 3:
        train(recipe | {"steps": 5}, 0.1, rank=rank, world_size=4)
    assert causes() == {"rank": ["2"]}


def test_a_cache_whose_disk_fails(remote):
    train(remote, 0.01, before=["prlimit", "--fsize=1000000"])
    assert causes() == {"cache": [os.uname().nodename]}


def test_a_cache_that_is_too_small(bucket, tmp_path):
    corpus.write_pair(tmp_path / "large/pair", corpus.web_lengths(80_000, 0), 0)  # 130 MB.
    command("cp", "-r", "large", f"s3://{bucket}/large")
    sources = {"web": {"path": f"s3://{bucket}/large/pair"}}
    recipe = {"seq_len": 4096, "global_batch": 8, "epochs": 3, "sources": sources}
    train(recipe, cache_size="8MiB", memory="64MiB")
    assert causes()["cache"] == [os.uname().nodename]
    shutil.rmtree("logs")
    train(recipe, cache_size="256MiB", memory="64MiB")
    assert "cache" not in causes()


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"slow_down": 0.1}, "with 5xx"), ({"cut": 0.15}, "sent again"), ({"rtt_ms": 150}, "at P99")],
)
def test_a_bad_store(remote, proxy, fault, words):
    proxy.set(seed=1, **fault)
    train(remote | {"steps": 200}, **CRAMPED)
    (store,) = causes().pop("store")
    assert list(causes()) == ["store"]
    assert str(proxy.port) in store
    assert words in Page().text


def test_peers_count_once_and_restarts_again(recipe, logs):
    options = {"run_log": logs, "labels": "shifted", "context_size": 2}
    peers = [headrace.Loader(recipe, context_rank=n % 2, **options) for n in range(4)]
    for _ in range(5):
        stats = [(next(peer), peer.stats())[1] for peer in peers]
    time.sleep(0.01)
    for peer in peers:
        peer.close()
    report = command_json("report", logs)
    assert (report["processes"], report["ranks"], report["tokens"]) == (4, 1, stats[0]["tokens"])
    assert report["loss_tokens"] == stats[0]["loss_tokens"] + stats[1]["loss_tokens"]

    with headrace.Loader(recipe | {"global_batch": 8}, run_log=logs) as edited:
        edited.load_state_dict(peers[0].state_dict())
        take(edited, 5)
    report = command_json("report", logs)
    assert report["tokens"] == stats[0]["tokens"] + edited.stats()["tokens"]
    assert report["methods"] == [peers[0].method(), edited.method()]


def test_the_page_is_whole_and_names_stay_text(recipe):
    name = "</pre><script>alert('x')</script>&amp;"
    recipe["sources"][name] = recipe["sources"].pop("code") | {"weight": 7}
    train(recipe | {"steps": 100})
    assert causes() == {"source": [name]}
    page = Page()
    assert page.tags.count("svg") == 7
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert not re.search(r"\b(nan|inf)\b", page.text)
    last = page.text.rstrip().splitlines()[-1]
    assert [json.loads(last)] == command_json("report", "logs")["methods"]


@pytest.fixture
def log(logs):
    shutil.copytree(GOLDEN, logs)
    return sorted(logs.iterdir())[0]


def test_a_log_as_an_editor_saves_it(log):
    clean = command_json("report", "logs")
    spaced = [json.dumps(json.loads(line)) for line in log.read_text().splitlines()]
    log.unlink()
    log.with_name(log.name.upper()).write_bytes(("\ufeff" + "\r\n\r\n".join(spaced)).encode())
    (log.parent / "notes.txt").write_text("Not a log")
    assert command_json("report", "logs") == clean


def test_a_long_log_is_read_to_its_last_whole_line(log):
    clean = command_json("report", log)
    start, *_, last = log.read_text().splitlines(keepends=True)
    early = json.dumps(json.loads(last) | {"tokens": 1}, separators=(",", ":")) + "\n"
    log.write_text(start + '{"kind":"of a later release"}\n' + early * 3001 + last + last[:-9])
    report = command_json("report", log)
    assert report["tokens"] == clean["tokens"]
    assert f"{log}:3005: not JSON" in report["notes"][0]


def test_a_process_that_was_killed_as_it_began(log):
    clean = command_json("report", "logs")
    log.with_name("rank-00000.1.jsonl").write_text("")
    log.with_name("rank-00000.2.jsonl").write_text(log.read_text()[:50])
    log.with_name("rank-00000.3.jsonl").write_bytes(bytes(4096))
    report = command_json("report", "logs")
    assert len(report["notes"]) == 3
    assert report | {"notes": []} == clean


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.encode("utf-16"), "is UTF-16"),
        (lambda text: text.replace('"version":1', '"version":2').encode(), "a newer Headrace"),
        (lambda _: b'{"text": "a document"}\n', ":1: is not the `start` record"),
        (lambda _: b"\x1f\x8b\x08", ":1: is not the `start` record"),
        (lambda text: text.encode() + b"x" * (65 << 20), "longer than 64"),
    ],
)
def test_a_file_that_is_refused(log, change, words):
    log.write_bytes(change(log.read_text()))
    message = command("report", log, status=1).stderr
    assert str(log) in message
    assert words in message
    assert not Path("report.html").exists()


def test_no_logs(logs):
    assert "logs" in command("report", logs, status=1).stderr
    logs.mkdir()
    assert "holds no run log" in command("report", logs, status=1).stderr


def test_the_page_never_replaces_a_log(log):
    before = log.read_bytes()
    assert "is not an HTML page" in command("report", "logs", "-o", log, status=1).stderr
    assert log.read_bytes() == before
