"""Lost answers and gateways, through a relay in front of a real HDFS."""

import re
import socket
import time
from collections import Counter
from dataclasses import replace

import pytest
from hdfs_support import Reply, exception, relay, send_and_follow, serving, store_tests
from support import command

from tests.servers.process import free_port

pytest_plugins = ["hdfs_fixtures"]

LARGE = "WebHdfsCluster.AWriteInPartsArrivesOnce"
SMALL = "WebHdfsCluster.ASmallFileIsCreatedAndReplaced"


class Once:
    """A hook that does `mischief` to the first requests that carry a body."""

    def __init__(self, op, mischief, times=1):
        self.op, self.mischief, self.left = op, mischief, times

    def __call__(self, asked, forward):
        if asked.op != self.op or not asked.body or self.left == 0:
            return forward(asked)
        self.left -= 1
        return self.mischief(asked, forward)


def hang_up(asked, forward):
    forward(asked)


def gateway_timeout(asked, forward):
    forward(asked)
    return Reply(504)


def store_half(asked, forward):
    forward(replace(asked, body=asked.body[: len(asked.body) // 2]))


@pytest.mark.parametrize(
    ("op", "mischief", "times"),
    [
        ("CREATE", store_half, 2),
        ("APPEND", hang_up, 1),  # libcurl sends it again, and that succeeds.
        ("APPEND", store_half, 2),  # Two halves are as long as the whole.
        ("APPEND", gateway_timeout, 1),
    ],
)
def test_a_part_in_doubt_is_stored_once(hdfs, hdfs_path, op, mischief, times):
    hook = Once(op, mischief, times)
    with relay(hdfs, data_node=hook) as root:
        store_tests(LARGE, root + hdfs_path)
    assert hook.left == 0


def test_an_append_that_is_still_open_is_waited_for(hdfs, hdfs_path):
    held = []
    refused = []

    def hold(asked, forward):
        held.append(socket.create_connection(("127.0.0.1", int(asked.query["port"]))))
        head = f"POST {asked.target} HTTP/1.1\r\nContent-Length: {len(asked.body)}\r\n\r\n"
        held[0].sendall(head.encode() + asked.body[:-1])
        return Reply(504)

    once = Once("APPEND", hold)

    def data_node(asked, forward):
        reply = once(asked, forward)
        if b"AlreadyBeingCreated" in reply.body[:200]:
            refused.append(asked)
            held[0].close()
        return reply

    with relay(hdfs, data_node=data_node) as root:
        store_tests(LARGE, root + hdfs_path)
    assert refused


@pytest.mark.parametrize("mischief", [hang_up, gateway_timeout])
def test_a_rename_whose_answer_is_lost_is_settled(hdfs, hdfs_path, mischief):
    seen = set()

    def name_node(asked, forward):
        if asked.op != "RENAME" or asked.path in seen:
            return forward(asked)
        seen.add(asked.path)
        return mischief(asked, forward)

    with relay(hdfs, name_node) as root:
        store_tests(f"{SMALL}:StoreConformance.OneOfRacingWritersWins", root + hdfs_path)
    assert len(seen) == 3 + 8


def test_reads_share_redirects_and_checks(hdfs, hdfs_path):
    counts = Counter()

    def name_node(asked, forward):
        counts[asked.op] += 1
        time.sleep(0.05)
        return forward(asked)

    with relay(hdfs, name_node) as root:
        store_tests("WebHdfsCluster.ManyReadsAtOnceAreRight", root + hdfs_path)
    assert counts["OPEN"] + counts["GETFILESTATUS"] < 200  # Unshared, 200 reads take 400.


def test_the_name_node_is_told_which_data_node_to_avoid(hdfs, hdfs_path):
    hdfs.call("PUT", f"{hdfs_path}/manifest.json", "CREATE", b"{}")
    dead = f"localhost:{free_port()}"
    opens = []

    def name_node(asked, forward):
        if asked.op != "OPEN":
            return forward(asked)
        opens.append(asked.query.get("excludedatanodes"))
        return Reply(307, headers={"Location": f"http://{dead}{asked.target}"})

    with relay(hdfs, name_node) as root:
        message = command("inspect", root + hdfs_path, status=1).stderr
    assert f"at a data node: the endpoint http://{dead} cannot be reached" in message
    assert opens[:2] == [None, "127.0.0.1"]


def test_a_router_that_takes_an_id_for_another_file_is_read_by_name(hdfs, hdfs_path):
    hdfs.call("PUT", f"{hdfs_path}/other", "CREATE", bytes(300_000), permission=666)
    hdfs.call("PUT", hdfs_path, "SETOWNER", owner="alice")
    by_id = []

    def name_node(asked, forward):
        if "/.inodes/" in asked.path:
            by_id.append(asked)
            asked.path = f"/webhdfs/v1{hdfs_path}/other"
        return forward(asked)

    with relay(hdfs, name_node) as root:
        store_tests("WebHdfsCluster.ManyReadsAtOnceAreRight", root + hdfs_path)
    assert 0 < len(by_id) < 100


@pytest.mark.parametrize("redirects", [True, False])
def test_a_gateway_with_no_ids_pages_or_rename_options(hdfs, hdfs_path, redirects):
    active = hdfs.http_ports[hdfs.active]

    def gateway(asked):
        if asked.op == "LISTSTATUS_BATCH":
            return exception("QueryParamException", "no such op", 400)
        if asked.op in ("CREATE", "APPEND") and redirects and "data" not in asked.query:
            there = f"http://{asked.headers['host']}{asked.target}&data=true"
            return Reply(307, headers={"Location": there})
        if asked.body and asked.headers.get("content-type") != "application/octet-stream":
            return Reply(400)
        asked.query.pop("renameoptions", None)
        reply = send_and_follow(active, asked)
        if "STATUS" in asked.op:
            reply.body = re.sub(rb'"fileId":\d+,', b"", reply.body)
        return reply

    tests = [LARGE, SMALL, "*.AFolderIsNot*", "*.AChangeInPlace*", "*.OneOfRacing*", "*.Listings*"]
    with serving(gateway) as port:
        store_tests(":".join(tests), f"webhdfs://127.0.0.1:{port}{hdfs_path}")


def test_a_name_node_that_is_stopping_is_asked_again(hdfs, hdfs_path):
    pages = [Reply(404, b"<html>"), exception("InterruptedException", status=500)]

    def name_node(asked, forward):
        return pages.pop() if asked.op == "RENAME" and pages else forward(asked)

    with relay(hdfs, name_node) as root:
        store_tests(SMALL, root + hdfs_path)
    assert pages == []


def test_a_web_page_is_not_taken_for_an_absent_file():
    for reply in Reply(404, b"<html>"), Reply(200, b"<html>"):
        with serving(lambda asked, reply=reply: reply) as port:
            message = command("inspect", f"webhdfs://127.0.0.1:{port}/x", status=1).stderr
        assert "not as WebHDFS does" in message
