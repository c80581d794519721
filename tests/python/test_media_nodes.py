"""Media from remote stores, and decoded by nodes."""

import json
import os
import re
import signal
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
from clip_support import pictures, sound_bytes, video_bytes
from cluster_support import add_tenant, upload
from media_run_support import recipe_of, rows_of, steps_of, undecodable
from media_support import index, make_media, members_of, pairs, picture, tar_bytes
from support import command, wait_until

import headrace

pytest_plugins = ["cluster_fixtures"]

MEDIA = {
    "image": {"size": 32, "crop": "random_resized", "flip": True},
    "video": {"size": 24, "frames": 3, "crop": "random", "sampling": "random", "window_seconds": 1},
    "audio": {"rate": 8000, "window_seconds": 0.25},
}


@pytest.fixture(scope="module")
def samples():
    clip = video_bytes(pictures(40, 120, 160))
    made = [{"__key__": f"i{i}", "jpg": picture(i, 500, 500)} for i in range(10)]
    made += [{"__key__": f"v{i}", "mp4": clip} for i in range(4)]
    return [*made, {"__key__": "a", "wav": sound_bytes()}, {"__key__": "b", "png": undecodable()}]


@pytest.fixture
def recipe(origin, samples):
    return recipe_of(make_media(origin / "data", samples), MEDIA, global_batch=16)


class Pair:
    """A loader that is short of CPU, and one that knows no nodes, step by step."""

    def __init__(self, recipe, **options):
        self.loader = headrace.Loader(recipe, threads=1, prefetch=4, **options)
        self._own = headrace.Loader(recipe, cluster="none", prefetch=2)

    def figure(self, name):
        return self.loader.stats().get("media", {}).get(name, 0)

    def step(self):
        for batch in [next(self.loader) for _ in range(30)]:
            assert rows_of(batch) == rows_of(next(self._own))

    def until(self, is_so):
        wait_until(lambda: self.step() or is_so())


def workers_of(node):
    tasks = Path(f"/proc/{node.process.pid}/task").glob("*/children")
    return [int(pid) for children in tasks for pid in children.read_text().split()]


def is_confined(pid):
    return "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()


def test_batches_are_equal_wherever_they_are_decoded(start, recipe):
    (node,) = start(1, "--decode-workers", 1)
    pair = Pair(recipe)
    pair.until(lambda: pair.figure("node_items") >= 20)
    assert node.figure("decoded_items") >= 20
    assert node.figure("failed_decodes") == 0

    (worker,) = workers_of(node)
    process = Path(f"/proc/{worker}")
    assert is_confined(worker)
    assert os.getpriority(os.PRIO_PROCESS, worker) == 19
    assert re.search(r"Max address space +\d+", (process / "limits").read_text())
    assert b"KEY" not in (process / "environ").read_bytes()
    assert len(list((process / "fd").iterdir())) == 3

    pair.loader.close()
    wait_until(lambda: node.figure("decode_held_bytes") == 0)
    never = Pair(recipe, offload=False)
    never.step()
    assert never.figure("node_items") == 0


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_crashes_or_sticks_is_replaced(start, recipe, fault):
    (node,) = start(1, "--decode-workers", 1, "--decode-timeout", "3s")
    pair = Pair(recipe)
    pair.until(lambda: pair.figure("node_items") > 0 and workers_of(node))
    failed = node.figure("failed_decodes")
    (worker,) = workers_of(node)
    os.kill(worker, fault)
    pair.until(lambda: node.figure("failed_decodes") > failed)
    wait_until(lambda: worker not in workers_of(node))
    before = node.figure("decoded_items")
    pair.until(lambda: node.figure("decoded_items") > before and pair.figure("returned_items") > 0)


def test_a_node_that_goes_costs_only_speed(start, recipe):
    first, second = start(2, "--decode-workers", 1)
    pair = Pair(recipe)
    pair.until(lambda: min(first.figure("decoded_items"), second.figure("decoded_items")) > 0)
    (worker,) = workers_of(first)
    first.kill()
    pair.step()
    second.kill()
    pair.step()
    status = Path(f"/proc/{worker}/status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text())


def test_quotas_of_cpu_and_memory(start, recipe, origin, use, nodes):
    (node,) = start(1, "--decode-workers", 2)
    keys = add_tenant("team", "--read", origin, "--cpu", 0)
    use(keys)
    pair = Pair(recipe)
    pair.until(lambda: node.figure("declined_decodes") > 0)
    assert not workers_of(node)
    pair.loader.close()

    node.ask("PATCH", "/v1/tenants/team", {"cpu": 0.05})
    began, pair = time.monotonic(), Pair(recipe)
    pair.until(lambda: node.figure("decoded_items") > 0 and time.monotonic() > began + 3)
    spent = node.figure("decode_microseconds") / 1e6
    assert spent < 0.05 * (time.monotonic() - began) + 1  # A worker's start is paid afterwards.
    pair.loader.close()

    node.stop()
    (small,) = start(1, "--decode-memory", "1KiB")
    pair = Pair(recipe)
    pair.until(lambda: small.figure("declined_decodes") > 0)
    assert small.figure("decoded_items") == 0


def test_a_node_decodes_only_what_a_plan_declares(start, recipe, origin, use):
    (node,) = start(1, "--decode-workers", 1)
    team, other = add_tenant("team", "--read", origin), add_tenant("other", "--read", origin)
    use(team)
    loader = headrace.Loader(recipe, offload=False, prefetch=1)
    media, method = next(loader).media, loader.method()
    item = next(
        i for i in media.items if i.kind == "image" and not media.samples[i.sample].replaces
    )
    usual = {
        "source": method["sources"]["pairs"]["media_id"],
        "document": media.samples[item.sample].document,
        "epoch": 0,
        "element": 0,
        "hash": item.hash,
        "decoder": method["decoders"]["image"]["digest"],
        "within_us": 30_000_000,
    }

    def ask(keys=team, **changes):
        status, _, body = node.request(
            "GET", f"/v1/decoded?{urlencode(usual | changes)}", None, keys
        )
        return body if status == 200 else json.loads(body)["declined"]

    wait_until(lambda: ask() == media.images[item.number].tobytes())
    assert "decoder differs" in ask(decoder="another")
    assert "transform differs" in ask(epoch=1)
    assert "no plan" in ask(source="another")
    assert "no plan" in ask(other)
    assert "no item" in ask(element=5)
    assert "99" in ask(document=99)
    assert "another zone" in ask(zone="far")
    node.ask("PATCH", "/v1/tenants/team", {"read": []})
    assert "no grant" in ask()
    node.ask("PATCH", "/v1/tenants/team", {"read": [str(origin)]})
    loader.close()
    wait_until(lambda: "no plan" in str(ask()))


def test_media_streams_from_s3_through_the_cache(minio, bucket, proxy, tmp_path):
    samples = pairs(60)
    tars = {f"{n}.tar": tar_bytes(members_of(samples[n * 20 : n * 20 + 20])) for n in range(3)}
    place = upload(minio, bucket, "tars", tars)
    remote, _ = index(f"{place}/*.tar", f"s3://{bucket}/index", "--tokenizer", "bytes")
    local = make_media(tmp_path / "local", samples, each=20)
    keys = {"seq_len": 20, "packing": "sample", "epochs": 2}
    expected = steps_of(recipe_of(local, **keys))
    assert steps_of(recipe_of(remote, **keys), cache_size=0) == expected

    path = tmp_path / "recipe.toml"
    path.write_text(
        f'global_batch = 8\nepochs = 2\nmedia.image.size = 8\nsources.a.path = "{remote.place}"'
    )
    command("warm", path)
    before = len(proxy.requests())
    assert len(list(headrace.Loader(path))) == 15
    assert not [r for r in proxy.requests()[before:] if r.method == "GET" and r.range]


def test_nodes_fetch_media_by_the_plan(start, recipe, origin):
    (node,) = start(1, "--decode-workers", 0)
    with headrace.Loader(
        recipe | {"global_batch": 1}, prefetch=1, media_memory=1, cache_size=0
    ) as loader:
        next(loader)
        size = (origin / "data/000.tar").stat().st_size
        wait_until(lambda: node.figure("origin_bytes") > 0.95 * size)
        (intent,) = node.ask("GET", "/v1/intents")
    assert intent["kind"] == "plan"
