"""Kerberos, delegation tokens and TLS, on a real pair of name nodes."""

import json
import ssl

import pytest
from hdfs_support import Reply, after, exception, serving, store_tests
from support import command, jsonl, random_texts, server, texts_of

import headrace
from tests.servers.hdfs import run_hdfs

TEXTS = random_texts(5, 200, seed=1)
FILE = {"FileStatus": {"type": "FILE", "length": 2, "modificationTime": 1}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with server(run_hdfs(tmp_path_factory.mktemp("secure"), secure=True)) as started:
        # Then the standby is asked first.
        started.order("standby")
        started.order("activate", 1)
        yield started


@pytest.fixture
def secure(cluster, own_settings, monkeypatch, tmp_path):
    """The cluster, for a user who has no ticket yet."""
    monkeypatch.setenv("KRB5_CONFIG", str(cluster.kerberos.settings))
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "tickets"))
    monkeypatch.setenv("KRB5_CLIENT_KTNAME", str(tmp_path / "none"))
    return cluster


@pytest.fixture
def prepare(tmp_path):
    (tmp_path / "text.jsonl").write_bytes(jsonl(TEXTS))

    def run(place, status=0):
        options = "--tokenizer", "bytes", "--output", place
        return command("prepare", tmp_path / "text.jsonl", *options, status=status).stderr

    return run


def test_one_token_serves_a_process_and_another_follows_it(secure, prepare, tmp_path):
    place = f"{secure.root}/{tmp_path.name}"
    assert "wants Kerberos, and there is no valid ticket" in prepare(place, status=1)
    secure.kerberos.log_in("alice", tmp_path / "tickets")
    secure.order("forget-tokens")
    prepare(place)
    assert secure.order("forget-tokens") == "1"
    dataset = headrace.Dataset(place)
    assert secure.order("forget-tokens") == "1"
    # A ticket that lapses in mid-run is waited for.
    (tmp_path / "tickets").unlink()
    with after(0.5, lambda: secure.kerberos.log_in("alice", tmp_path / "tickets")):
        assert texts_of(dataset) == TEXTS
    assert secure.order("forget-tokens") == "1"


@pytest.mark.parametrize("form", ["WRITABLE", "PROTOBUF"])
def test_a_token_file_is_read_again_once_its_token_dies(
    secure, prepare, tmp_path, monkeypatch, form
):
    place = f"{secure.root}/{tmp_path.name}"
    monkeypatch.setenv("HADOOP_TOKEN_FILE_LOCATION", str(tmp_path / "tokens"))
    assert "HADOOP_TOKEN_FILE_LOCATION" in prepare(place, status=1)
    token = secure.order("token", "alice", form, tmp_path / "tokens")
    prepare(place)
    dataset = headrace.Dataset(place)
    secure.order("forget-tokens")
    message = command("inspect", place, status=1).stderr
    assert "the delegation token is not valid here, or has expired" in message
    assert str(tmp_path / "tokens") in message
    assert token[:20] not in message
    secure.order("token", "alice", form, tmp_path / "tokens")
    assert texts_of(dataset) == TEXTS


def test_a_token_in_a_variable(secure, tmp_path, monkeypatch):
    place = f"{secure.root}/{tmp_path.name}"
    token = secure.order("token", "alice", "WRITABLE", tmp_path / "tokens")
    monkeypatch.setenv("HEADRACE_HDFS_TOKEN", token)
    store_tests("WebHdfsCluster.AWriteInPartsArrivesOnce", place)
    for wrong in token[:30], token.replace(token[4:8], "zzzz", 1), "nonsense&op=DELETE":
        monkeypatch.setenv("HEADRACE_HDFS_TOKEN", wrong)
        message = command("inspect", place, status=1).stderr
        assert "the delegation token is not valid" in message
        assert wrong[-12:] not in message


def test_tls_needs_a_trusted_certificate(secure, prepare, tmp_path, monkeypatch):
    place = f"{secure.tls_root}/{tmp_path.name}"
    secure.kerberos.log_in("alice", tmp_path / "tickets")
    assert "HEADRACE_HDFS_CA_FILE" in prepare(place, status=1)
    monkeypatch.setenv("HEADRACE_HDFS_CA_FILE", str(secure.ca_file))
    prepare(place)
    assert texts_of(headrace.Dataset(place)) == TEXTS


def test_a_token_never_leaves_tls_or_is_shown(secure, monkeypatch):
    monkeypatch.setenv("HEADRACE_HDFS_CA_FILE", str(secure.ca_file))
    monkeypatch.setenv("HEADRACE_HDFS_TOKEN", "never-print-this")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(secure.ca_file, secure.folder / "key.pem")
    in_the_clear = []

    def name_node(asked):
        if "delegation" not in asked.query:
            return Reply(401, headers={"WWW-Authenticate": "Negotiate"})
        if "/echo" in asked.path:
            return exception("IOException", f"{asked.query['delegation']} in {asked.target}")
        if asked.op == "LISTSTATUS_BATCH":
            return exception("FileNotFoundException", status=404)
        if asked.op == "OPEN":
            return Reply(307, headers={"Location": f"http://127.0.0.1:{plain}{asked.target}"})
        return Reply(200, json.dumps(FILE).encode())

    with serving(in_the_clear.append) as plain, serving(name_node, tls) as port:
        for name, words in ("x", "not encrypted"), ("echo", "delegation=..."):
            message = command("inspect", f"swebhdfs://127.0.0.1:{port}/{name}", status=1).stderr
            assert words in message
            assert "never-print" not in message
    assert in_the_clear == []


@pytest.mark.parametrize("gives_tokens", [False, True])
def test_a_gateway_that_takes_no_tokens_gets_its_cookie_back(secure, tmp_path, gives_tokens):
    secure.kerberos.log_in("alice", tmp_path / "tickets")
    uses = []  # Of each cookie, which expires after two.

    def gateway(asked):
        headers = {}
        if asked.headers.get("authorization", "").startswith("Negotiate "):
            uses.append(0)
            headers["Set-Cookie"] = f'hadoop.auth="n={len(uses)}"; Path=/; HttpOnly'
        elif asked.headers.get("cookie") == f'hadoop.auth="n={len(uses)}"' and uses[-1] < 2:
            uses[-1] += 1
        else:
            return Reply(401, headers={"WWW-Authenticate": "Negotiate"})
        if asked.op == "GETDELEGATIONTOKEN":
            token = {"Token": {"urlString": f"token{len(uses)}"} if gives_tokens else None}
            return Reply(200, json.dumps(token).encode(), headers)
        if asked.op == "GETFILESTATUS":
            body = {"FileStatus": FILE["FileStatus"] | {"type": "DIRECTORY"}}
        else:  # Six pages.
            number = int(asked.query.get("startAfter", "0.txt")[0]) + 1
            entries = {"FileStatus": [FILE["FileStatus"] | {"pathSuffix": f"{number}.txt"}]}
            page = {"partialListing": {"FileStatuses": entries}, "remainingEntries": 6 - number}
            body = {"DirectoryListing": page}
        return Reply(200, json.dumps(body).encode(), headers)

    with serving(gateway) as port:
        place = f"webhdfs://127.0.0.1:{port}/texts"
        assert "6.txt" in command("ls", place).stdout
    assert uses.count(2) >= 2
