"""The WebHDFS gateway: its answers beside Hadoop's, its guards, and Python's clients."""

import base64
import socket
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from cluster_support import MIB, noise
from gateway_fixtures import WEIGHS, as_tenant, collect, pool_bytes
from support import ROOT, command, command_json, conformance, wait_until
from volume_fixtures import mounted
from webhdfs_support import WebHdfs

from tests.servers.hdfs import SUPERUSER
from tests.servers.nodes import make_certificate, run_nodes

pytest_plugins = ["gateway_fixtures", "hdfs_fixtures"]

ON = "--webhdfs", "0"
DENIED = "AccessControlException"
BLOCK = {"blocksize": 128 * MIB, "replication": 1}
# They name the servers, or the moment.
OWN_MEMBERS = {
    *("accessTime", "modificationTime", "fileId", "owner", "group", "childrenNum"),
    *("hosts", "names", "topologyPaths", "locations", "blockToken"),
    *("blockId", "blockPoolId", "generationStamp"),
}


def calls():
    """Paths start with '~', for a new directory."""
    yield "MKDIRS", "~/d/e", {"permission": "750"}
    for name, size in ("f", 1000), ("d/g", 70_000), ("empty", 0), ("a b+c%é;=", 3), ("h", 9):
        yield "CREATE", f"~/{name}", BLOCK | {"body": noise(size, name)}
    for path in "~", "~/f", "~/d", "~/empty", "~/a b+c%é;=", "~/absent", "~/absent/x":
        for op in (
            *("GETFILESTATUS", "LISTSTATUS", "LISTSTATUS_BATCH", "OPEN", "GETFILECHECKSUM"),
            *("GETCONTENTSUMMARY", "GETQUOTAUSAGE", "GETFILEBLOCKLOCATIONS", "GETACLSTATUS"),
            *("GET_BLOCK_LOCATIONS", "GETFILELINKSTATUS", "LISTXATTRS"),
        ):
            yield op, path, {}
    yield "LISTSTATUS_BATCH", "~", {"startAfter": "e"}
    for offset, length in (
        (5, 7),
        (990, 99),
        (0, 0),
        (1000, 1),
        (2000, 1),
        (-1, 1),
        (0, -1),
        ("x", 1),
    ):
        yield "OPEN", "~/f", {"offset": offset, "length": length}
    for path, options in (
        ("~/f", {}),
        ("~/d", {"overwrite": "true"}),
        ("~/f/x", {}),
        ("~/p/q", {"createparent": "false"}),
        ("~/h", {"overwrite": "TRUE", "permission": "600"}),
        ("~/h", {"createflag": "create,overwrite"}),
        ("~/m/n/o", {"permission": "400"}),
        ("~/i", {"permission": "888"}),
        ("~/i", {"overwrite": "maybe"}),
    ):
        yield "CREATE", path, BLOCK | options | {"body": b"new"}
        yield "GETFILESTATUS", path.replace("~/f/x", "~/f"), {}
    for path in "~/f", "~/d", "~/absent":
        yield "APPEND", path, {"body": b"more"}
        yield "SETPERMISSION", path, {"permission": "1751"}
        yield "SETTIMES", path, {"modificationtime": 1234567}
        yield "SETREPLICATION", path, {"replication": 1}
        yield "CHECKACCESS", path, {"fsaction": "rw-"}
        yield "GETFILESTATUS", path, {}
    yield "OPEN", "~/f", {}
    for path, size in ("~/h", 9), ("~/h", 3), ("~/h", 0), ("~/d", 0), ("~/absent", 0), ("~/h", -1):
        yield "TRUNCATE", path, {"newlength": size}
    for path in "~/f", "~/f/x", "~/d":
        yield "MKDIRS", path, {}
    for name in "c1", "c2", "c3":
        yield "CREATE", f"~/{name}", BLOCK | {"body": name.encode()}
    for sources in "~/d/g", "~/c1", "~/c2,~/c2", "~/absent", "~/c3,~/c2":
        yield "CONCAT", "~/c1", {"sources": sources}
    yield "OPEN", "~/c1", {}
    for name, value, flag in (
        ("user.a", "0x00ff", "CREATE"),
        ("user.a", "0x00", "CREATE"),
        ("user.b", "x", "REPLACE"),
        ("user.b", '"text"', "CREATE,REPLACE"),
        ("nothing", "x", "CREATE"),
    ):
        yield "SETXATTR", "~/f", {"xattr_name": name, "xattr_value": value, "flag": flag}
    for name, encoding in (
        ("user.a", "hex"),
        ("user.a", "base64"),
        ("user.b", "text"),
        ("user.c", "hex"),
    ):
        yield "GETXATTRS", "~/f", {"xattr_name": name, "encoding": encoding}
    for _ in range(2):
        yield "REMOVEXATTR", "~/f", {"xattr_name": "user.a"}
    yield "LISTXATTRS", "~/f", {}
    yield "SETQUOTA", "~/m", {"namespacequota": 10}
    yield "GETQUOTAUSAGE", "~/m", {}
    for options in {}, {"renameoptions": "NONE"}, {"renameoptions": "OVERWRITE"}:
        for name in "r/file", "r/other", "r/full/x", "r/tree/x":
            yield "CREATE", f"~/{name}", BLOCK | {"body": name.encode()}
        yield "MKDIRS", "~/r/hollow", {}
        for source, target in (
            *(("absent", "x"), ("file", "file"), ("file", "absent/x"), ("file", "other/x")),
            *(("tree", "tree/below"), ("tree", "tree"), ("tree", "other"), ("tree", "full")),
            *(("tree", "hollow"), ("file", "other"), ("file", "full"), ("other", "new")),
        ):
            yield "RENAME", f"~/r/{source}", options | {"destination": f"~/r/{target}"}
        yield "LISTSTATUS", "~/r", {}
        for path, recursive in ("r", "false"), ("r/new", "false"), ("r", "true"), ("r", "true"):
            yield "DELETE", f"~/{path}", {"recursive": recursive}
    yield "RENAME", "~/f", {"destination": "relative"}
    yield "LISTSTATUS", "~", {}


def shared_part(value):
    if isinstance(value, dict):
        return {name: shared_part(one) for name, one in value.items() if name not in OWN_MEMBERS}
    return [shared_part(one) for one in value] if isinstance(value, list) else value


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(*ON)


@pytest.fixture
def web(gateway):
    return WebHdfs.of(gateway)


@pytest.fixture
def hadoop(hdfs):
    return WebHdfs(
        f"http://127.0.0.1:{hdfs.http_ports[hdfs.active]}", None, {"user.name": SUPERUSER}
    )


def test_it_answers_as_hadoop_does_call_by_call(start_on_either, hadoop):
    ours, top = WebHdfs.of(start_on_either(*ON)), f"/data/{uuid.uuid4().hex}"
    differences = []
    for op, path, options in calls():
        given = {k: v.replace("~", top) if isinstance(v, str) else v for k, v in options.items()}
        own, other = (shared_part(one.ask(op, top + path[1:], **given)) for one in (ours, hadoop))
        if own != other:
            differences.append(f"{op} {path} {options.get('destination')}: {own} != {other}")
    assert not differences, "\n".join(differences)


def test_the_checksum_of_several_blocks_is_hadoops(web, hadoop):
    data, path = noise(MIB) * 257, f"/data/{uuid.uuid4().hex}"
    for one in web, hadoop:
        assert one.ask("CREATE", path, data, **BLOCK) == b""
    for op, options in (
        ("GETFILECHECKSUM", {}),
        ("GETFILEBLOCKLOCATIONS", {"offset": 200 * MIB, "length": 99 * MIB}),
    ):
        own, other = (shared_part(one.ask(op, path, **options)) for one in (web, hadoop))
        assert own == other and isinstance(own, dict)
    hadoop.ask("DELETE", path)


def test_our_own_store_conforms_on_it(gateway, web):
    token = command("token", web.place, env=gateway.keys).stdout.strip()
    conformance(f"{web.place}/data/store", {"HEADRACE_HDFS_TOKEN": token})


def test_fsspec_and_pyarrow(gateway, web):
    token = command_json("token", web.place, env=gateway.keys)["token"]
    port = int(web.endpoint.rpartition(":")[2])
    files = fsspec.filesystem("webhdfs", host="127.0.0.1", port=port, token=token)
    data = noise(3 * MIB)
    with files.open("/data/a/f", "wb", block_size=MIB) as file:
        for start in range(0, len(data), MIB):
            file.write(data[start : start + MIB])
    files.copy("/data/a/f", "/data/a/g")
    assert files.cat_file("/data/a/g", 5, -1) == data[5:-1]
    assert files.ukey("/data/a/f") == files.ukey("/data/a/g")
    pq.write_table(table := pa.table({"n": range(1000)}), "/data/t.parquet", filesystem=files)
    assert pq.read_table("/data/t.parquet", filesystem=files) == table
    assert files.find("/data") == ["/data/a/f", "/data/a/g", "/data/t.parquet"]
    assert files.ls("/") == ["/data"]
    files.rm("/data/a", recursive=True)
    with pytest.raises(FileNotFoundError):
        files.info("/data/a/f")
    with pytest.raises(PermissionError, match="headrace volume create"):
        files.mkdir("/absent/x")


def test_large_directories_are_listed_in_pages_and_removed(web, tmp_path):
    names = sorted(f"{number}-{'x' * 60}" for number in range(2500))
    with mounted("data", tmp_path / "mnt"):
        (folder := tmp_path / "mnt/d/e").mkdir(parents=True)
        for name in [*names, "\udcff"]:
            (folder / name).touch()
        (folder.parent / "link").symlink_to("e")
    assert web.names("/data/d/link") == names
    seen = [""]
    while True:
        page = web.ask("LISTSTATUS_BATCH", "/data/d/e", startAfter=seen[-1])
        seen += [one["pathSuffix"] for one in page["partialListing"]["FileStatuses"]["FileStatus"]]
        if not page["remainingEntries"]:
            break
    assert seen[1:] == names
    assert web.ask("CREATESYMLINK", "/data/x/l", destination="/data/d/e", createParent=True) == b""
    assert web.ask("GETLINKTARGET", "/data/x/l") == "../d/e"
    assert web.ask("DELETE", "/data/x", recursive=True)
    assert web.ask("GETCONTENTSUMMARY", "/data")["fileCount"] == 2502
    assert web.ask("DELETE", "/data", recursive=True) is False
    assert web.ask("DELETE", "/data/d", recursive=True) and web.names("/data") == []
    assert web.ask("CREATESNAPSHOT", "/data") == "UnsupportedOperationException"


def test_a_tree_that_is_renamed_is_not_deleted_any_further(web, tmp_path):
    with mounted("data", tmp_path / "mnt"):
        (folder := tmp_path / "mnt/tree/a/b").mkdir(parents=True)
        for number in range(6000):
            (folder / f"{number:04}").touch()
    with ThreadPoolExecutor() as other:
        deleting = other.submit(web.ask, "DELETE", "/data/tree", recursive=True)
        while web.ask("GETFILESTATUS", "/data/tree/a/b/0000") != "FileNotFoundException":
            pass
        is_renamed = web.ask("RENAME", "/data/tree", destination="/data/kept")
        left = web.ask("GETCONTENTSUMMARY", "/data/kept")
    assert deleting.result() == ("IOException" if is_renamed else True)
    assert web.ask("GETCONTENTSUMMARY", "/data/kept") == left


def test_odd_requests_and_rules_lose_nothing(gateway, web):
    for name in "a", "b", "b ", "z/eu/f", "y/x/f", "job/f", "t/1:2":
        web.ask("CREATE", f"/data/{name}", name.encode())
    assert web.ask("TRUNCATE", "/data/a", newlength="null") == "IllegalArgumentException"
    assert web.ask("CONCAT", "/data/a", sources=",") == "IllegalArgumentException"
    web.ask("CONCAT", "/data/a", sources="/data/b ")
    assert [web.ask("OPEN", f"/data/{name}") for name in "ab"] == [b"ab ", b"b"]
    web.ask("CREATESYMLINK", "/data/y/l", destination="/data/a")
    assert web.ask("LISTSTATUS", "/data/y")["FileStatus"][0]["length"] == 3
    assert web.ask("GETXATTRS", "/") == [] and web.ask("GETSTATUS", "/")["used"] > 0
    url = f"{web.endpoint}/webhdfs/v1/data/t?op=LISTSTATUS"
    answer = requests.get(url, auth=web.auth, headers={"User-Agent": "Java/17"}, timeout=60)
    assert "rename /data/t/1:2" in answer.json()["RemoteException"]["message"]

    def outliving_its_job():
        before = gateway.node.figure("gateway_received_bytes")
        yield noise(MIB)
        wait_until(lambda: gateway.node.figure("gateway_received_bytes") > before)
        assert web.ask("DELETE", "/data/job", recursive=True)

    assert web.ask("CREATE", "/data/job/late", outliving_its_job()) == "FileNotFoundException"
    assert "job" not in web.names("/data")
    for path in "z/eu", "q/x":
        command("rule", "add", f"headrace://data/{path}", "--zone", "eu")
    wait_until(lambda: web.ask("OPEN", "/data/q/x/f") == DENIED)
    assert web.ask("DELETE", "/data/z", recursive=True) == DENIED
    assert web.ask("RENAME", "/data/y", destination="/data/q") == DENIED


def test_only_a_valid_token_or_key_reads_or_changes_anything(gateway, web, start_gateway):
    web.ask("CREATE", "/data/f", b"f")
    ada = as_tenant(gateway, "ada", "--read", "headrace://data")

    def with_token(text):
        return WebHdfs(web.endpoint, None, {"delegation": text})

    def made(keys, *flags):
        return command("token", web.place, *flags, env=keys).stdout.strip()

    token = made(ada.keys)
    wait_until(lambda: with_token(token).ask("OPEN", "/data/f") == b"f")
    fetched = WebHdfs.of(ada).ask("GETDELEGATIONTOKEN", "/", renewer="yarn")["urlString"]
    assert with_token(fetched).ask("GETHOMEDIRECTORY", "/") == "/user/ada"
    assert (
        WebHdfs(web.endpoint).ask("RENEWDELEGATIONTOKEN", "/", token=fetched) > time.time() * 1000
    )
    assert with_token(token).ask("GETDELEGATIONTOKEN", "/") == "IOException"
    assert with_token(token).ask("DELETE", "/data/f", doas="admin") == DENIED
    assert web.ask("DELETE", "/data/f", doas="ada") == DENIED
    brief = made(gateway.keys, "--ttl", "1s")
    wait_until(lambda: with_token(brief).ask("OPEN", "/data/f") == "InvalidToken")
    for stranger, expected in (
        (WebHdfs(web.endpoint), "SecurityException"),
        (WebHdfs(web.endpoint, None, {"user.name": "ada"}), "SecurityException"),
        (WebHdfs(web.endpoint, (web.auth[0], "wrong")), "SecurityException"),
        (
            with_token(made(gateway.keys | {"HEADRACE_SECRET_KEY": "wrong-and-long"})),
            "InvalidToken",
        ),
        (with_token(token[:30]), "InvalidToken"),
        (with_token("%"), "InvalidToken"),
    ):
        for op in "OPEN", "LISTSTATUS", "CREATE", "DELETE", "GETDELEGATIONTOKEN":
            assert stranger.ask(op, "/data/f", data="true", overwrite="true") == expected
    page = {"Origin": "http://page.example"}
    url = f"{web.endpoint}/webhdfs/v1/data/f?op=TRUNCATE&newlength=0"
    assert requests.post(url, auth=web.auth, headers=page, timeout=60).status_code == 401
    trusting = start_gateway(*ON, "--trust-user-names").node.said["webhdfs"]
    for name, op, expected in (
        ("ada", "OPEN", b"f"),
        ("ada", "DELETE", DENIED),
        ("eve", "OPEN", DENIED),
    ):
        assert WebHdfs(trusting, None, {"user.name": name}).ask(op, "/data/f") == expected
    command("tenant", "set", "ada", "--new-key")
    wait_until(lambda: with_token(token).ask("OPEN", "/data/f") == "InvalidToken")
    assert web.ask("OPEN", "/data/f") == b"f"


def test_a_token_of_version_1_is_still_taken(web):
    token = (ROOT / "tests/golden/v1/gateways/webhdfs_token.txt").read_text().strip()
    assert WebHdfs(web.endpoint, None, {"delegation": token}).names("/") == ["data"]


def test_grants_and_permissions_both_hold(gateway, web):
    for path in "/data/ada/f", "/data/secret/f", "/data/drop/f", "/data/ada/root/f":
        web.ask("CREATE", path, b"f")
    web.ask("CREATESYMLINK", "/data/ada/out", destination="/data/secret")
    web.ask("SETPERMISSION", "/data/drop", permission="777")
    grants = "--read", "headrace://data/ada", "--write", "headrace://data/ada"
    ada = WebHdfs.of(
        as_tenant(gateway, "ada", *grants, "--write", "headrace://data/drop", "--user", "1234:100")
    )
    wait_until(lambda: web.ask("SETOWNER", "/data/ada", owner="ada", group="100") == b"")
    assert ada.names("/data") == ["ada", "drop"] and ada.names("/data/drop") == []
    assert ada.ask("CREATE", "/data/ada/new/f", b"new") == b""
    assert ada.ask("GETFILESTATUS", "/data/ada/new/f")["owner"] == "ada"
    for op, path, options in (
        ("OPEN", "/data/secret/f", {}),
        ("OPEN", "/data/ada/out/f", {}),
        ("OPEN", "/data/drop/f", {}),
        ("GETFILESTATUS", "/data/secret/absent", {}),
        ("GETFILESTATUS", "/absent", {}),
        ("LISTSTATUS", "/data/ada/out", {}),
        ("GETCONTENTSUMMARY", "/data", {}),
        ("CREATE", "/data/ada/out/x", {}),
        ("MKDIRS", "/data/ada/out/x", {}),
        ("RENAME", "/data/drop/f", {"destination": "/data/ada/mine"}),
        ("RENAME", "/data/ada/new", {"destination": "/data/secret/x"}),
        ("CONCAT", "/data/drop/f", {"sources": "/data/drop/f"}),
        ("CREATE", "/data/ada/f", {"overwrite": "true"}),
        ("APPEND", "/data/ada/f", {}),
        ("TRUNCATE", "/data/ada/f", {"newlength": 0}),
        ("SETPERMISSION", "/data/ada/f", {"permission": "777"}),
        ("SETOWNER", "/data/ada/new", {"owner": "0"}),
        ("SETXATTR", "/data/ada/f", {"xattr_name": "user.a", "flag": "CREATE"}),
        ("SETQUOTA", "/data/ada", {"namespacequota": 9}),
        ("CHECKACCESS", "/data/ada/f", {"fsaction": "-w-"}),
        ("DELETE", "/data/ada/root", {"recursive": "true"}),
    ):
        assert ada.ask(op, path, b"x", **options) == DENIED, (op, path)
    assert ada.ask("GETTRASHROOT", "/data/ada/new/f") == "/data/ada/.Trash-ada"
    escape = {"destination": "/data/ada/../secret/x"}
    assert ada.ask("RENAME", "/data/ada/new", **escape) == "IllegalArgumentException"
    assert web.names("/data/secret") == ["f"] and web.ask("OPEN", "/data/ada/root/f") == b"f"


def test_bodies_stream_and_one_that_is_cut_off_changes_nothing(gateway, web, tmp_path):
    web.ask("CREATE", "/data/f", b"old")
    key = base64.b64encode(":".join(web.auth).encode()).decode()
    for line in (
        "PUT /webhdfs/v1/data/f?op=CREATE&overwrite=true",
        "POST /webhdfs/v1/data/f?op=APPEND",
    ):
        head = f"{line}&data=true HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic {key}\r\n"
        with socket.create_connection(("127.0.0.1", int(web.endpoint.rpartition(":")[2]))) as wire:
            wire.sendall(f"{head}Content-Length: {40 * MIB}\r\n\r\n".encode() + noise(20 * MIB))
            wait_until(lambda: pool_bytes(tmp_path) > 0)
        wait_until(lambda: collect() or pool_bytes(tmp_path) == 0)
    assert web.ask("OPEN", "/data/f") == b"old"
    piece = noise(MIB)
    assert web.ask("APPEND", "/data/f", (piece for _ in range(400))) == b""
    assert web.ask("OPEN", "/data/f", offset=3 + 399 * MIB) == piece
    assert not WEIGHS or gateway.peak_mib() < 256


def test_tls_and_a_node_with_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CATALOG", str(tmp_path / "catalog.db"))
    command("volume", "create", "data")
    certificate, key = make_certificate(tmp_path, "127.0.0.1")
    monkeypatch.setenv("HEADRACE_HDFS_CA_FILE", str(certificate))
    (tmp_path / "f").write_bytes(data := noise(MIB))
    with run_nodes(tmp_path, keys={}) as nodes:
        node = nodes.start(
            *ON, "--tls-cert", certificate, "--tls-key", key, "--ca-file", certificate
        )
        place = node.said["webhdfs"].replace("https", "swebhdfs") + "/data/f"
        command("cp", tmp_path / "f", place)
        command("cp", place, tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == data
