"""`stats()`, the run log and the Prometheus endpoint, against what the batches held."""

import base64
import json
import time
import urllib.error
import urllib.request
from collections import Counter

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import command, python, server, take, wait_until
from torch_support import on_ranks

import headrace
from bench import corpus
from tests.servers.proxy import run_proxy


def records(folder):
    (file,) = folder.iterdir()
    return [json.loads(line) for line in file.read_text().splitlines()]


def scrape(url, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = direct.open(urllib.request.Request(url, headers=headers), timeout=30).read().decode()
    return {
        (sample.name.removeprefix("headrace_loader_"), *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_the_counts_are_those_of_the_batches(recipe):
    loader = headrace.Loader(recipe, rank=1, world_size=2)
    batches = [next(loader) for _ in range(60)]
    segments = [segment for batch in batches for segment in batch.segments]
    lengths = np.array([segment.length for segment in segments])
    tokens = Counter()
    for segment in segments:
        tokens[segment.source] += segment.length

    stats = loader.stats()
    assert (stats["rank"], stats["step"], stats["batches"], stats["rows"]) == (1, 60, 60, 480)
    assert stats["tokens"] == lengths.sum() == 480 * 64 - stats["padding"]
    assert stats["loss_tokens"] == sum((batch["labels"] != -100).sum() for batch in batches)
    for name, weight in ("web", 0.7), ("code", 0.3):
        source = stats["sources"][name]
        assert source["weight"] == pytest.approx(weight)
        assert source["exposure"] == pytest.approx(tokens[name] / lengths.sum())
        assert int(source["epochs"]) == max(s.epoch for s in segments if s.source == name) > 0
        assert source["fetches"] > source["requests"] == source["failures"] == 0
    samples = stats["samples"]
    assert samples["repeats"] == sum(segment.epoch > 0 for segment in segments)
    assert samples["continued"] == sum(segment.offset > 0 for segment in segments)
    assert samples["lengths"]["p50"] == pytest.approx(np.median(lengths), rel=0.1)
    assert {bin["below"]: bin["segments"] for bin in samples["lengths"]["histogram"]} == Counter(
        1 << int(length).bit_length() for length in lengths
    )
    assert stats["batching"]["attention_cost"] == (lengths**2).sum()
    assert stats["batching"]["shapes"] == [
        {"seq_len": 64, "rows": 8, "batches": 60, "fill": stats["fill"]}
    ]


def test_the_trainers_own_time_is_no_stall(recipe):
    loader = headrace.Loader(recipe)
    for _ in range(6):
        next(loader)
        time.sleep(0.05)
    training = loader.stats()["training"]
    assert training["seconds"] - training["stall_seconds"] >= 0.25
    assert training["step_seconds"]["p50"] >= 0.045


def stats_of_all(recipe):
    loader = headrace.Loader(recipe)
    take(loader, 3)
    return loader.stats(all_ranks=True)


def test_the_skew_between_ranks(recipe):
    ranks = on_ranks(2, stats_of_all, recipe)
    costs = [stats["batching"]["attention_cost"] for stats in ranks]
    for stats in ranks:
        assert stats["batching"]["skew"]["attention_cost"] == {
            "rank": np.argmax(costs),
            "most": max(costs),
            "over_mean": pytest.approx(max(costs) / np.mean(costs)),
        }


def test_the_log_has_the_method_and_ends_with_the_last_counts(recipe, tmp_path):
    with headrace.Loader(recipe, run_log=tmp_path / "logs") as loader:
        take(loader, 3)
        loader.seek(40)
        take(loader, 2)
        method = loader.method()
    start, *_, last = logged = records(tmp_path / "logs")
    assert (start["format"], start["version"], start["method"]) == ("headrace-run-log", 1, method)
    assert [record["step"] for record in logged if record["kind"] == "resume"] == [40]
    assert (last["kind"], last["step"], last["batches"]) == ("stats", 42, 5)


def test_the_log_grows_while_the_trainer_is_busy(recipe, tmp_path):
    loader = headrace.Loader(recipe, run_log=tmp_path / "logs")
    next(loader)
    (file,) = (tmp_path / "logs").iterdir()
    wait_until(lambda: file.read_text().count('"kind":"stats"') >= 2)


def test_a_full_disk_costs_the_log_and_not_the_run(recipe, tmp_path):
    script = """
import json, resource, sys, headrace
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
with headrace.Loader(json.loads(sys.argv[1]), run_log=sys.argv[2]) as loader:
    print(sum(1 for _ in loader))
"""
    done = python(script, json.dumps(recipe | {"steps": 20}), tmp_path / "logs")
    assert done.stdout == "20\n"
    assert done.stderr.count("cannot write") == 1


def test_a_start_that_the_disk_refused_is_written_later(recipe, tmp_path):
    script = """
import json, resource, sys, headrace
resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))
with headrace.Loader(json.loads(sys.argv[1]), run_log=sys.argv[2]) as loader:
    next(loader)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
"""
    python(script, json.dumps(recipe), tmp_path / "logs")
    assert [record["kind"] for record in records(tmp_path / "logs")][:2] == ["start", "stats"]


def test_a_wait_that_ends_in_an_error_is_a_stall(minio, bucket, tmp_path, monkeypatch):
    corpus.write_pair(tmp_path / "web/pair", corpus.web_lengths(6000, 0), 0)
    command("cp", "-r", tmp_path / "web", f"s3://{bucket}/web")
    shape = {"seq_len": 1024, "global_batch": 8, "block_tokens": 1 << 14, "window_blocks": 2}
    recipe = shape | {"epochs": 1, "sources": {"web": {"path": f"s3://{bucket}/web/pair"}}}
    monkeypatch.setenv("HEADRACE_PATIENCE", "2s")
    with server(run_proxy(minio.port, tmp_path / "proxy")) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        loader = headrace.Loader(recipe, cache_size=0, memory="1MiB", prefetch=2)
        next(loader)
        proxy.set(outage=True)
        with pytest.raises(headrace.StorageError):
            list(loader)
    assert loader.stats()["training"]["stall_seconds"] > 0.5


def test_prometheus_gets_the_same_counts(recipe):
    name = 'we"b\\'
    recipe["sources"][name] = recipe["sources"].pop("web")
    loader = headrace.Loader(recipe, rank=1, world_size=2, metrics=0)
    assert loader.metrics_url.startswith("http://127.0.0.1:")
    take(loader, 9)
    stats, metrics, rank = loader.stats(), scrape(loader.metrics_url), ("rank", "1")
    assert metrics["tokens_total", rank] == stats["tokens"]
    assert metrics["source_exposure", rank, ("source", name)] == pytest.approx(
        stats["sources"][name]["exposure"]
    )
    assert metrics["segment_length", ("quantile", "0.95"), rank] == pytest.approx(
        stats["samples"]["lengths"]["p95"]
    )
    assert metrics["segment_length_sum", rank] == stats["tokens"]
    assert metrics["shape_batches_total", rank, ("rows", "8"), ("seq_len", "64")] == 9


def test_metrics_beyond_loopback_demand_credentials(recipe, monkeypatch):
    with pytest.raises(headrace.UsageError, match="HEADRACE_SECRET_KEY"):
        headrace.Loader(recipe, metrics="0.0.0.0:0")
    monkeypatch.setenv("HEADRACE_ACCESS_KEY", "user")
    monkeypatch.setenv("HEADRACE_SECRET_KEY", "word")
    loader = headrace.Loader(recipe, metrics="0.0.0.0:0")
    url = loader.metrics_url.replace("0.0.0.0", "127.0.0.1")
    for pair in b"", b"user:other":
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape(url, Authorization=f"Basic {base64.b64encode(pair).decode()}")
    assert scrape(url, Authorization=f"Basic {base64.b64encode(b'user:word').decode()}")


def test_a_port_that_is_taken_is_named_until_it_is_closed(recipe):
    first = headrace.Loader(recipe, metrics=0)
    port = int(first.metrics_url.split(":")[2].split("/")[0])
    with pytest.raises(headrace.Error, match=str(port)):
        headrace.Loader(recipe, metrics=port)
    first.close()
    second = headrace.Loader(recipe, metrics=port)
    assert scrape(second.metrics_url)
