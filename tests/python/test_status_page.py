"""The status page, in a real browser, and the overview that it shows."""

import base64
import hmac
import http.client
import json
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from browser_support import FAR_HOST, Page, run_browser, until
from cluster_support import MIB, add_tenant, fetch, files
from pools_support import folders, store
from selenium.common import JavascriptException
from support import command, jsonl, random_texts, wait_until, write_tree

import headrace
from tests.servers.nodes import ADMINISTRATOR, run_nodes

pytest_plugins = ["cluster_fixtures"]

NONE = "\N{EN DASH}"
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;<script>alert(2)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with run_browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def page(browser):
    home = browser.current_window_handle
    browser.switch_to.new_window("tab")
    page = Page(browser)
    page.network()
    page.complaints()
    yield page
    print(page.text("body"))
    complaints = page.complaints()
    browser.close()
    browser.switch_to.window(home)
    assert not complaints


def overview(node, query="", keys=None):
    status, _, text = node.request("GET", f"/v1/overview{query}", keys=keys)
    assert status == 200, text
    return json.loads(text)


def test_signing_in_never_sends_or_keeps_the_secret(page, tmp_path, origin):
    secret = "longer-than-a-block-of-the-hash-é-" * 3
    keys = ADMINISTRATOR | {"HEADRACE_SECRET_KEY": secret}
    with run_nodes(tmp_path / "nodes", keys=keys) as nodes:
        node = nodes.start("--origin", origin)
        url = node.url.replace("127.0.0.1", FAR_HOST) + "/"
        an_hour_fast = "const now = Date.now; Date.now = () => now() + 3600000"
        page.browser.execute_cdp_cmd(
            "Page.addScriptToEvaluateOnNewDocument", {"source": an_hour_fast}
        )
        page.browser.get(url)
        assert not page.run("return isSecureContext")
        page.sign_in(ADMINISTRATOR)
        until(lambda: "does not know this key" in page.text("#refusal"))
        assert node.id not in page.browser.page_source

        page.sign_in(keys)
        page.row("nodes", Id=node.id, State="up")
        page.browser.refresh()
        page.row("nodes", Id=node.id)
        requests = page.network()
        asked = {one["request"]["url"] for one in requests if one.get("documentURL") == url}
        assert {one.split("?")[0] for one in asked} - {"data:,"} == {url, url + "v1/overview"}
        kept = page.run(
            "return [sessionStorage, localStorage].map(JSON.stringify) + document.cookie"
        )
        seen = json.dumps(requests) + kept + page.browser.current_url
        assert "Headrace first:" in seen
        assert secret[:20] not in seen
        assert base64.b64encode(f"first:{secret}".encode()).decode()[:24] not in seen

        page.click("#sign-out")
        assert node.id not in page.text("body")
        page.browser.refresh()
        until(page.asks_for_key)


def test_the_key_that_a_browser_keeps_reads_only_the_overview(sqlite_nodes, origin):
    node = sqlite_nodes.start("--origin", origin)
    status, headers, text = node.request("GET", "/", keys={})
    assert (status, headers["www-authenticate"]) == (401, "Headrace")
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert node.request("GET", "/")[::2] == (200, text)
    assert node.request("GET", "/v1/overview", keys={})[0] == 401
    assert node.request("GET", "/v1/overview?span=year")[0] == 400

    def signed(key, text):
        return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()

    def status_of(method, target):
        now = int(time.time() * 1000)
        derived = signed(ADMINISTRATOR["HEADRACE_SECRET_KEY"], "overview")
        proof = f"Headrace first:{now}:" + signed(derived, f"{method}\n{target}\n{now}\n")
        with closing(http.client.HTTPConnection(node.url.split("/")[-1])) as connection:
            connection.request(method, target, headers={"Authorization": proof})
            return connection.getresponse().status

    assert status_of("GET", "/v1/overview?span=1d") == 200
    assert status_of("POST", "/v1/overview") == 401
    for target in "/v1/tenants", "/v1/status", "/v1/overview/../tenants", "/metrics":
        assert status_of("GET", target) == 401


def test_with_no_keys_it_opens_and_follows_the_cluster(page, tmp_path, origin, use):
    tree = files(4, 2 * MIB)
    write_tree(origin / "read", tree)
    write_tree(origin / "unread", files(3, MIB, seed=1))
    with run_nodes(tmp_path / "nodes", keys={}) as nodes:
        small = "--origin", origin, "--cache-size", 0, "--memory", "32MiB"
        east, west = (nodes.start(*small, "--zone", zone) for zone in ("east", "west"))
        use({"HEADRACE_CLUSTER": east.url})
        page.open(east.url)
        assert not page.asks_for_key()
        wait_until(lambda: overview(east)["history"])

        cluster = headrace.Cluster()
        right, wrong = (cluster.warm(origin / name)["id"] for name in ("read", "unread"))
        page.row("intents", Id=right, State="ready", Progress="100% of 8 MiB", Moved="8 MiB")
        page.row("intents", Id=wrong, State="ready", Waste="3 MiB unread")
        assert fetch(origin / "read") == tree
        cluster.cancel(wrong)
        page.row("intents", Id=right, Read="8 MiB", Waste=NONE)
        page.row("intents", Id=wrong, State="cancelled", Waste="3 MiB wasted")
        page.row("zones", Zone="east", Nodes="1 up", Cache="11 MiB of 32 MiB", Hits="100%")

        until(lambda: "Cache fill" in page.text("figure") and "17%" in page.text("figcaption"))
        until(lambda: "of 8 MiB in" in page.text("#tiles"))
        drawn = "return [...document.querySelectorAll('.line')].map((one) => one.getTotalLength())"
        assert [length > 0 for length in page.run(drawn)] == [True] * 4
        for span in "1h", "1d":
            history = overview(east, f"?span={span}")["history"]
            assert sum(point["hit_bytes"] for point in history) == 8 * MIB

        page.choose("zone", "west")
        until(lambda: [row["Id"] for row in page.rows("nodes")] == [west.id])
        assert "latest 0%" in page.text("figcaption")

        east.freeze()
        until(lambda: "This node does not answer" in page.text("#alarms"))
        assert page.rows("nodes")
        east.thaw()
        until(lambda: not page.text("#alarms"))


def test_a_job_shows_its_steps_and_its_stalls(page, sqlite_nodes, origin, tmp_path, use):
    (tmp_path / "in.jsonl").write_bytes(jsonl(random_texts(200, 2000, seed=1)))
    headrace.prepare(tmp_path / "in.jsonl", output=origin / "web", tokenizer="bytes")
    recipe = tmp_path / f"{HOSTILE}.toml"
    recipe.write_text(f'seq_len = 4096\nglobal_batch = 128\nsources.web.path = "{origin}/web"')
    node = sqlite_nodes.start("--origin", origin)
    use(sqlite_nodes.environment())
    page.open(node.url, ADMINISTRATOR)
    with headrace.Loader(recipe, rank=0, world_size=2) as loader:
        next(loader)
        idle = page.row("jobs", Recipe=str(recipe), Ranks="2", Step="1", State="idle")
        assert idle["Stalls"] == "0%"

        stop = threading.Event()

        def train_in_no_time():
            while not stop.is_set():
                next(loader)

        trainer = threading.Thread(target=train_in_no_time)
        trainer.start()
        try:
            page.row("jobs", State="stalling")
        finally:
            stop.set()
            trainer.join()
        stats = loader.stats()
        page.row("jobs", Step=f"{stats['step']:,}")
        (job,) = overview(node)["jobs"]
        assert 0 < job["stall_seconds"] <= stats["wait_seconds"]
    until(lambda: "No loader" in page.text("#jobs"))


def test_names_stay_text_and_a_tenant_sees_only_its_own(page, sqlite_nodes, origin, tmp_path, use):
    mine = write_tree(origin / "open" / HOSTILE, {"a": b"1"})
    hidden = write_tree(origin / "hidden", {"a": b"2"})
    command("volume", "create", "v", "--pool", f"hot=replicas:2:{folders(tmp_path / HOSTILE, 2)}")
    store(tmp_path, files(1, 2 * MIB))
    shutil.rmtree(tmp_path / HOSTILE / "d1")
    node = sqlite_nodes.start("--origin", origin, "--zone", "__proto__")
    use(sqlite_nodes.environment())
    keys = add_tenant("constructor", "--read", origin / "open")
    node.ask("POST", "/v1/intents", {"place": str(hidden), "id": "not-theirs"})
    node.ask("POST", "/v1/intents", {"place": str(hidden), "id": "not-theirs-ended"})
    node.ask("DELETE", "/v1/intents/not-theirs-ended")
    assert node.request("POST", "/v1/intents", {"place": str(mine)}, keys)[0] == 200
    (tmp_path / "in.jsonl").write_bytes(jsonl(["some text"]))
    headrace.prepare(tmp_path / "in.jsonl", output=hidden / "web", tokenizer="bytes")
    shape = {"seq_len": 8, "global_batch": 1, "sources": {"web": {"path": str(hidden / "web")}}}
    with headrace.Loader(shape) as loader:
        node.ask("POST", "/v1/intents", {"state": loader.state_dict(), "id": "not-their-job"})
    renewal = "POST", "/v1/intents/not-their-job/renew"
    assert node.request(*renewal, {"job": {"step": "many"}})[0] == 400
    assert node.request(*renewal, {"job": {}}, keys)[0] == 404
    node.ask(*renewal, {"job": {"recipe": "x" * 10_000, "host": HOSTILE, "stall_ratio": 7}})
    with closing(sqlite3.connect(sqlite_nodes.catalog, timeout=60)) as catalog, catalog:
        catalog.execute("UPDATE intents SET job = json_set(job, '$.reported_ms', 1) WHERE job > ''")

    page.open(node.url, ADMINISTRATOR)
    page.row("intents", Place=str(mine), Tenant="constructor", Zones="__proto__")
    page.row("jobs", Recipe="x" * 200, Host=HOSTILE, Stalls="100%", State="silent")
    page.row("pools", Volume="v", Pool="hot", Health="degraded", Members="1 of 2 up", Degraded="1")
    assert f"{HOSTILE}/d1 is down" in page.text("#pools")
    assert page.run("return document.querySelectorAll('img, script').length") == 1
    with pytest.raises(JavascriptException, match="TrustedHTML"):
        page.run("document.body.innerHTML = arguments[0]", HOSTILE)
    assert all("TrustedHTML" in complaint for complaint in page.complaints())

    page.click("#sign-out")
    page.sign_in(keys)
    page.row("intents", Place=str(mine))
    assert (len(page.rows("intents")), page.rows("jobs"), page.text("#pools")) == (1, [], "")
    told = json.dumps(overview(node, keys=keys))
    assert not [word for word in ("not-their", "hidden", "pools", "catalog.db") if word in told]
    command("tenant", "set", "constructor", "--new-key")
    until(page.asks_for_key)
    assert not page.rows("intents")


def test_thousands_of_nodes_and_intents_are_capped(page, sqlite_nodes, origin):
    write_tree(origin, {"a": b"1"})
    node = sqlite_nodes.start("--origin", origin, "--zone", "home")
    node.ask("POST", "/v1/intents", {"place": str(origin), "id": "first"})
    wait_until(lambda: node.ask("GET", "/v1/intents/first")["state"] == "ready")
    with closing(sqlite3.connect(sqlite_nodes.catalog, timeout=60)) as catalog, catalog:
        catalog.row_factory = sqlite3.Row

        def insert_like_first(table, changes):
            first = dict(catalog.execute(f"SELECT * FROM {table}").fetchone())
            rows = [first | change(first) for change in changes]
            marks = ", ".join(f":{column}" for column in first)
            catalog.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

        def dead(name, zone):
            return lambda row: {
                "id": name,
                "member": json.dumps(json.loads(row["member"]) | {"id": name, "zone": zone}),
                "seen_ms": row["seen_ms"] - 3_600_000,
            }

        insert_like_first("nodes", [dead(f"n{i}", f"z{i % 200}") for i in range(2000)])
        insert_like_first("intents", [lambda _, i=i: {"id": f"i{i}"} for i in range(1000)])
    wait_until(lambda: sum(overview(node)["intents"]["states"].values()) == 1001)
    assert len(node.request("GET", "/v1/overview")[2]) < 100_000

    page.open(node.url, ADMINISTRATOR)
    for section, shown, of in ("nodes", 100, 2001), ("zones", 50, 201), ("intents", 10, 1001):
        assert len(page.rows(section)) == shown
        assert f"Showing {shown} of {of:,}" in page.text(f"#{section}")
    assert "2,000 dead" in page.text("#tiles")
    page.choose("zone", "z1")
    until(lambda: len(page.rows("nodes")) == 10)


def test_it_says_when_the_catalog_is_out_of_reach(page, nodes, cut_off, origin):
    catalog, cut = cut_off
    write_tree(origin, {"a": b"1"})
    other = nodes.start("--origin", origin)
    node = nodes.start("--origin", origin, "--catalog", catalog)
    node.ask("POST", "/v1/intents", {"place": str(origin), "id": "first"})
    page.open(node.url, ADMINISTRATOR)
    page.row("intents", Id="first")
    cut()
    until(lambda: "The catalog does not answer" in page.text("#alarms"))
    assert "Not known" in page.text("#intents")
    page.row("nodes", Id=other.id, Cache=NONE)
    assert page.row("nodes", Id=node.id)["Cache"].endswith("of 576 MiB")
