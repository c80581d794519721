"""The whole road on one copy of the data: from an upload to a served model and cold checkpoints.

All of it runs on loopback, in one temporary folder and one volume, and each stage checks what it
claims. It needs PyTorch, boto3, safetensors and the right to mount with FUSE.
"""

import json
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import boto3
import whole_road_job as job
from botocore.config import Config
from safetensors.torch import load_file
from whole_road_site import (
    ADMINISTRATOR,
    Environment,
    Job,
    Report,
    Site,
    check,
    temporary_site,
    wait_until,
)

VOLUME = "headrace://lab"
RECIPE, HELD_OUT, RUN = f"{VOLUME}/train.toml", f"{VOLUME}/held-out.toml", f"{VOLUME}/runs/a"
STEPS = 40
# Sums of floats depend on their order, and so on the world size.
TOLERANCE = 1e-3
# Folders stand for disks, and seconds for days.
POOLS = """\
[[pools]]
name = "hot"
scheme = "replicas:2"
members = ["flash-a", "flash-b"]

[[pools]]
name = "cold"
scheme = "erasure:2+1"
members = ["slow-a", "slow-b", "slow-c"]

[[rules]]
path = "runs"
older_than = "3s"
to = "cold"

[upkeep]
lifecycle_every = "1s"
warm_reads = 100  # Or a checkpoint that the job restores could count as in use, and stay hot.
"""


@dataclass
class Step:
    rows: list[list[int]]
    loss: float
    weights: str | None  # A digest, if the step ended with a save.

    @classmethod
    def of(cls, reports: list[Report]) -> "Step":
        rows = [row for report in reports for row in report["rows"]]
        return cls(rows, sum(report["loss"] for report in reports), reports[0].get("weights"))


def open_site(site: Site) -> tuple[Environment, Environment]:
    print("1. Make a volume with two pools, and start two nodes in each of two zones")
    (site.folder / "pools.toml").write_text(POOLS)
    site.run("volume", "create", "lab", "--config", site.folder / "pools.toml")
    for zone in "east", "east", "west", "west":
        site.serve(zone, "--origin-zone", "east", "--s3", 0, "--cache-size", "256MiB")
    wait_until(
        lambda: all(len(node.ask("members")["nodes"]) == 4 for node in site.nodes),
        "the nodes meet",
    )

    # These hosts have neither the catalog nor the pools: all that they do goes through the nodes.
    keys = site.run("tenant", "add", "team", "--read", VOLUME, "--write", f"{VOLUME}/runs")
    host = {
        "HEADRACE_CLUSTER": ",".join(node.url for node in site.nodes),
        "HEADRACE_ACCESS_KEY": keys["access_key"],
        "HEADRACE_SECRET_KEY": keys["secret_key"],
    }
    return host | {"HEADRACE_ZONE": "east"}, host | {"HEADRACE_ZONE": "west"}


def upload(site: Site) -> list[str]:
    print("2. Upload a crawl with boto3: Python's own source, with repeats and blank pages")
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = sorted({text for file in sources if (text := file.read_text("utf-8")).strip()})
    crawl = [*texts, *texts[::5], " ", "\n"]
    s3 = boto3.client(
        "s3",
        endpoint_url=site.nodes[0].s3,
        aws_access_key_id=ADMINISTRATOR["HEADRACE_ACCESS_KEY"],
        aws_secret_access_key=ADMINISTRATOR["HEADRACE_SECRET_KEY"],
        config=Config(region_name="us-east-1", proxies={}),
    )
    parts = ["".join(json.dumps({"text": text}) + "\n" for text in crawl[n::4]) for n in range(4)]
    for number, part in enumerate(parts):
        s3.put_object(Bucket="lab", Key=f"raw/{number}.jsonl", Body=part.encode())
    size = site.run("volume", "info", "lab/raw")["bytes"]
    check(size == sum(map(len, parts)), f"the volume has {len(crawl)} pages in {size:,} bytes")
    return texts


def clean(mount: Path, texts: list[str]) -> list[str]:
    print("3. Clean it through the mount, as any program would")
    lines = [line for part in mount.glob("raw/*.jsonl") for line in part.read_text().splitlines()]
    kept = sorted({text for line in lines if (text := json.loads(line)["text"]).strip()})
    (mount / "clean").mkdir()
    for name, part in ("train", kept[:-10]), ("held-out", kept[-10:]):
        with (mount / f"clean/{name}.jsonl").open("w") as file:
            file.writelines(json.dumps({"text": text}) + "\n" for text in part)
    check(kept == texts, f"{len(kept)} of {len(lines)} pages are left: the originals, each once")
    return kept


def prepare(site: Site, mount: Path, texts: list[str]) -> None:
    print("4. Prepare it, from the volume into the volume")
    tokens = 0
    for name, steps in ("train", STEPS), ("held-out", 4):
        source, output = f"{VOLUME}/clean/{name}.jsonl", f"{VOLUME}/data/{name}"
        site.run("prepare", source, "--tokenizer", "bytes", "--output", output)
        tokens += site.run("inspect", output)["tokens"]
        recipe = f"seed = 7\nseq_len = 128\nglobal_batch = 12\nsteps = {steps}\n"
        (mount / f"{name}.toml").write_text(f'{recipe}[sources.code]\npath = "data/{name}"\n')
    expected = sum(len(text.encode()) + 1 for text in texts)
    check(tokens == expected, f"there are {tokens:,} tokens: one for each byte and each page's end")


def saved(site: Site) -> dict[int, str]:
    """The committed steps, with their folders."""
    rows = site.run("checkpoint", "list", RUN)
    return {row["step"]: row["path"].removeprefix("headrace://") for row in rows}


def check_traffic(site: Site, reports: list[Report]) -> None:
    for zone, report in zip(("east", "west"), reports, strict=True):
        tokens = (report["step"] + 1) * sum(map(len, report["rows"]))
        served = site.total("served_bytes", zone)
        check(served >= tokens, f"the {zone}'s nodes served its rank {served:,} bytes")
    # A node reads the pools of another zone only when the nodes there are slow to answer.
    relayed = site.total("cross_zone_bytes", "west") - site.total("origin_bytes", "west")
    check(relayed > 0, f"the west fetched {relayed:,} bytes from the east's nodes")


def train_and_fail(site: Site, east: Environment, west: Environment) -> dict[int, Step]:
    print("5. Train on two ranks, one in each zone; lose a node, and then a rank")
    steps = {}
    ranks = Job(site, [east, west], lambda: job.train(RECIPE, RUN))
    for reports in ranks:
        steps[reports[0]["step"]] = Step.of(reports)
        if len(steps) == 9:
            check_traffic(site, reports)
            victim = max(site.nodes[:2], key=lambda node: node.figure("served_bytes"))
        if len(steps) == 10:
            victim.process.kill()
            victim.process.wait()
            print("   killed the east's busiest node, as the save of step 10 began")
        if len(steps) == 29:
            wait_until(lambda: 20 in saved(site), "step 20 is saved")
            check(list(saved(site)) == [10, 20], "the job went on, and saved steps 10 and 20")
        if len(steps) == 30:
            ranks.ranks[1].kill()
            ranks.kill()  # As a launcher does when a rank dies.
            print("   killed a rank, and so the job, as the save of step 30 began")
            break
    return steps


def resume(site: Site, east: Environment, before: dict[int, Step]) -> dict[int, Step]:
    print("6. Resume on three ranks in the east, and compare with a run that nothing broke")
    ranks = Job(site, [east] * 3, lambda: job.train(RECIPE, RUN, evaluate_in="west"))
    after = {reports[0]["step"]: Step.of(reports) for reports in ranks}
    check(min(after) in (20, 30), f"it resumed at step {min(after)}")

    rank = Job(site, [site.storage], lambda: job.train(RECIPE, str(site.folder / "unbroken")))
    unbroken = [Step.of(reports) for reports in rank]
    pairs = [(step, unbroken[number]) for number, step in (*before.items(), *after.items())]
    steps = before | after
    check(
        list(steps) == list(range(STEPS)) and all(a.rows == b.rows for a, b in pairs),
        f"all {STEPS} batches are those of one rank that reads the pools itself",
    )
    difference = max(abs(a.loss - b.loss) for a, b in pairs)
    check(difference < TOLERANCE, f"so are the losses, but for rounding: {difference:.0e} at most")
    folders = {f"lab/runs/a/{e['name']}" for e in site.run("ls", RUN) if e["name"][:5] == "step-"}
    check(folders == set(saved(site).values()), "the killed job has left no half-written save")
    return steps


def evaluate(site: Site, west: Environment, last: Step) -> None:
    print("7. Evaluate in the west, to which the job has had its last weights sent")
    size = site.run("intents", "wait", Path(saved(site)[STEPS]).name)["total_bytes"]
    reports = iter(Job(site, [west], lambda: job.evaluate(HELD_OUT, RUN, STEPS)))
    (untrained,) = next(reports)
    hits = site.total("hit_bytes", "west")
    ((trained,),) = reports
    hits = site.total("hit_bytes", "west") - hits
    check(hits > size / 2, f"of the {size:,} bytes sent, it found {hits:,} in the west's caches")
    check(trained["weights"] == last.weights, "the weights are the trainers', bit for bit")
    check(
        trained["loss"] < untrained["loss"] - 1,
        f"the held-out loss has fallen from {untrained['loss']:.2f} to {trained['loss']:.2f}",
    )


def files_in(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def publish(site: Site, mount: Path, hosts: list[Environment], last: Step) -> None:
    print("8. Merge the last checkpoint, and publish it to a follower in each zone")
    folders = [site.folder / f"server-{host['HEADRACE_ZONE']}" for host in hosts]
    for host, folder in zip(hosts, folders, strict=True):
        site.start("follow", "chat", "--into", folder, "--name", folder.name, host=host)
    site.run("checkpoint", "merge", RUN, "--output", f"{VOLUME}/models/1")
    site.run("publish", f"{VOLUME}/models/1", "--channel", "chat", "--zones", "east,west")
    for folder in folders:
        wait_until((folder / "current").exists, f"{folder.name} has switched")
        check(
            files_in(folder / "current") == files_in(mount / "models/1")
            and job.digest(load_file(folder / "current/model.safetensors")) == last.weights,
            f"{folder.name} has the published files, and in them the trainers' weights",
        )


def sink(site: Site, steps: dict[int, Step]) -> None:
    print("9. Let the old checkpoints sink to the coded pool, and lose three of the five disks")
    folders = saved(site)
    old = [step for step in folders if step < STEPS]
    site.run("volume", "recall", folders[STEPS], "--for", "1h")
    # An intent holds its files in the hot pool too, and evaluation is over.
    for intent in site.run("intents"):
        if intent["kind"] == "checkpoint":
            site.run("intents", "cancel", intent["id"])

    def pools_of(step: int) -> set[str]:
        sizes = site.run("volume", "info", folders[step])["in_pools"]
        return {pool for pool, size in sizes.items() if size > 0}

    wait_until(lambda: all(pools_of(step) == {"cold"} for step in old), "they have sunk")
    wait_until(lambda: pools_of(STEPS) == {"hot"}, "the last checkpoint is in the hot pool")
    site.run("volume", "check", "lab", "--data")

    print("   took both hot disks and a cold one away, which the nodes may now warn of")
    for disk in "flash-a", "flash-b", "slow-a":
        (site.folder / disk).rename(site.folder / f"lost-{disk}")
    *sunk, held = (r for (r,) in Job(site, [site.storage], lambda: job.restore(RUN, [*folders])))
    check(
        sunk == [{"weights": steps[step - 1].weights} for step in old],
        f"steps {old} restore bit for bit from two of the cold pool's three disks",
    )
    check(
        "can be read" in held.get("error", ""),
        f"step {STEPS}, which was held in the hot pool, went with its disks",
    )


def main() -> None:
    with temporary_site() as site:
        east, west = open_site(site)
        texts = upload(site)
        mount = site.mount("lab")
        prepare(site, mount, clean(mount, texts))
        steps = resume(site, east, train_and_fail(site, east, west))
        evaluate(site, west, steps[STEPS - 1])
        publish(site, mount, [east, west], steps[STEPS - 1])
        sink(site, steps)


if __name__ == "__main__":
    main()
