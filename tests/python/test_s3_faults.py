"""The S3 store against servers that misbehave: a relay in front of MinIO, or a script."""

# ruff: noqa: F811 (fixtures are imported)
import datetime
import email.utils
import hashlib
import re
import threading
import time
from urllib.parse import quote_plus

import pytest
from s3_support import LARGE, MIB, connect, fails, mock, uploads_of  # noqa: F401

from tests.servers.mock import Reply, error

SIZES = pytest.mark.parametrize("data", [b"small", LARGE], ids=["put", "multipart"])


def publishes(call):
    if call.method == "POST":
        return "uploadId" in call.query
    return call.method == "PUT" and not call.query


def sends_data(call):
    return call.method == "PUT"


def reads(call):
    return call.method == "GET" and "range" in call.headers


class Relay:
    def __init__(self, bucket, minio, mock, connect):
        self.faults = []
        self.port = minio.port
        self.server = mock(self.answer)
        self.store = connect(bucket, AWS_ENDPOINT_URL=self.server.endpoint)
        self.bucket = bucket
        self.boto = minio.client()
        self.lock = threading.Lock()

    def on(self, matches, *faults):
        """The next requests that match get these: replies, or functions of the request."""
        self.faults += [(matches, fault) for fault in faults]

    def answer(self, call):
        with self.lock:
            found = next((entry for entry in self.faults if entry[0](call)), None)
            if found:
                self.faults.remove(found)
        fault = found[1] if found else self.forward
        return fault(call) if callable(fault) else fault

    def forward(self, call):
        return call.forward(self.port)

    def lose_answer(self, call):
        self.forward(call)

    def content(self, name):
        return self.boto.get_object(Bucket=self.bucket, Key=name)["Body"].read()

    def uploads(self):
        return uploads_of(self.boto, self.bucket)


@pytest.fixture
def relay(bucket, minio, mock, connect):
    made = Relay(bucket, minio, mock, connect)
    yield made
    assert made.faults == []


@pytest.fixture
def scripted(mock, connect):
    def start(answer, **variables):
        server = mock(answer)
        keys = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "never-shown"}
        return connect(AWS_ENDPOINT_URL=server.endpoint, **keys | variables), server.calls

    return start


def listing(keys=(), prefixes=(), more=""):
    entries = [f"<Contents><Key>{quote_plus(k)}</Key><Size>1</Size></Contents>" for k in keys]
    entries += [f"<CommonPrefixes><Prefix>{p}</Prefix></CommonPrefixes>" for p in prefixes]
    body = f"{''.join(entries)}{more}<EncodingType>url</EncodingType>"
    return Reply(body=f"<ListBucketResult>{body}</ListBucketResult>".encode())


def test_signatures_are_botocores(scripted):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    store, calls = scripted(lambda call: listing(), AWS_SESSION_TOKEN="a/b+c=", AWS_REGION="r-1")
    for name in "a b+c", "é/../雪//~*'(%41)?&=":
        store.put(name, b"x", False)
        store.list(name)
        store.remove(name)
    signer = S3SigV4Auth(Credentials("key", "never-shown", "a/b+c="), "s3", "r-1")
    assert len(calls) == 8
    for call in calls:
        names, signature = re.findall(
            r"(?:Headers|Signature)=([^,]+)", call.headers["authorization"]
        )
        assert {name for name in call.headers if name.startswith("x-amz")} <= set(names.split(";"))
        request = AWSRequest(
            call.method,
            f"http://{call.headers['host']}{call.target}",
            {name: call.headers[name] for name in names.split(";")},
        )
        request.context["timestamp"] = call.headers["x-amz-date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert signer.signature(text, request) == signature


def test_passing_errors_are_retried(relay):
    relay.on(sends_data, error(400, "RequestTimeout"), error(500, "InternalError"), None)
    relay.on(reads, *[error(503, "SlowDown")] * 3, Reply(502, b"<html>"))
    relay.on(lambda call: call.method == "HEAD", Reply(503))
    relay.store.put("x", b"abcdef")
    relay.store.open("x")
    assert relay.store.get(1, 5) == b"bcde"


def test_a_200_may_carry_an_error(relay):
    relay.on(publishes, error(200, "InternalError"), Reply(200, b"<?xml version='1.0'?>\n  "))
    relay.store.put("x", LARGE)
    assert relay.content("x") == LARGE
    relay.on(publishes, error(200, "InvalidPart", "no good"))
    with fails("cannot write: the server answers 200 InvalidPart: no good"):
        relay.store.put("y", LARGE)
    assert (relay.store.stat("y"), relay.uploads()) == (None, [])


@SIZES
@pytest.mark.parametrize("only_if_absent", [True, False])
def test_a_winner_whose_answer_is_lost_has_won(relay, data, only_if_absent):
    relay.on(publishes, relay.lose_answer)
    relay.store.put("x", data, only_if_absent)
    assert (relay.content("x"), relay.uploads()) == (data, [])


@SIZES
@pytest.mark.parametrize("reply", [None, error(409, "ConditionalRequestConflict")])
def test_a_loser_has_lost_even_to_equal_bytes(relay, connect, data, reply):
    def overtake(call):
        connect(relay.bucket).put("x", data)
        return reply

    relay.on(publishes, overtake)
    with fails(r"\[exists\]"):
        relay.store.put("x", data, True)
    assert relay.uploads() == []


def test_a_conflict_that_nobody_won_is_retried(relay):
    relay.on(publishes, *[error(409, "ConditionalRequestConflict")] * 2)
    relay.store.put("x", b"small", True)
    assert relay.content("x") == b"small"


def test_an_upload_is_not_completed_again_after_a_conflict(relay):
    relay.on(publishes, error(409, "ConditionalRequestConflict"))
    with fails("run the same command again"):
        relay.store.put("x", LARGE, True)
    assert (sum(map(publishes, relay.server.calls)), relay.uploads()) == (1, [])


def test_an_upload_that_was_aborted_under_it_is_no_success(relay):
    relay.store.put("x", b"old")
    relay.on(publishes, *[error(404, "NoSuchUpload")] * 5)
    with fails("NoSuchUpload"):
        relay.store.put("x", LARGE)
    assert relay.content("x") == b"old"


@SIZES
def test_bytes_damaged_on_the_way_are_sent_again(relay, data):
    def damage(call):
        call.body = b"?" + call.body[1:]
        return relay.forward(call)

    for checked_by_md5 in True, False:
        relay.server.calls.clear()
        relay.on(sends_data, damage)
        relay.store.put("x", data)
        assert relay.content("x") == data
        first = next(filter(sends_data, relay.server.calls))
        assert ("content-md5" in first.headers) == checked_by_md5


@SIZES
def test_a_server_without_crcs_gets_md5s(relay, data):
    def refuse_crcs(call):
        if any(name.startswith("x-amz-checksum") for name in call.headers):
            return error(501, "NotImplemented")
        return relay.forward(call)

    relay.server.answer = refuse_crcs
    relay.store.put("x", data)
    relay.server.calls.clear()
    relay.store.put("y", data)
    assert relay.content("x") == relay.content("y") == data
    assert all("content-md5" in call.headers for call in filter(sends_data, relay.server.calls))
    assert len(relay.server.calls) == (5 if data is LARGE else 1)


def test_a_failed_part_aborts_the_upload(relay):
    relay.on(lambda call: call.query.get("partNumber") == "2", error(403, "AccessDenied"))
    with fails("cannot write: access is denied"):
        relay.store.put("x", LARGE)
    assert (relay.store.stat("x"), relay.uploads()) == (None, [])


@pytest.mark.parametrize("abort_works", [True, False])
def test_an_interrupted_writer_aborts_without_waiting_long(relay, abort_works):
    def fail(call):
        works = call.method == "POST" or (call.method == "DELETE" and abort_works)
        return relay.forward(call) if works else error(500, "InternalError")

    relay.server.answer = fail
    relay.store.file.write_bytes(LARGE)
    start = time.monotonic()
    with fails(r"\[cancelled\]"):
        relay.store.interrupt(1000, ["write", "x", str(relay.store.file), False])
    assert time.monotonic() - start < 10
    assert relay.uploads() == ([] if abort_works else ["x"])
    relay.server.answer = relay.forward
    relay.store.clear_abandoned("x", 0)
    assert relay.uploads() == []


def test_many_writers_share_one_budget(scripted):
    opened = threading.Event()

    def swallow(call):
        if call.method == "PUT":
            call.body = b""
            opened.wait(20)
            return Reply(headers={"etag": "e"})
        root = "Initiate" if "uploads" in call.query else "Complete"
        body = f"<{root}MultipartUploadResult><UploadId>u</UploadId></{root}MultipartUploadResult>"
        return Reply(body=body.encode(), headers={"x-amz-checksum-algorithm": "CRC32C"})

    store, calls = scripted(swallow)
    writing = threading.Thread(target=store.write_at_once, args=(6, 57))
    writing.start()
    # The budget holds 32 parts, and the thread that fills them sends one more itself.
    deadline = time.monotonic() + 8
    while sum(map(sends_data, calls)) < 33 and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(0.3)
    held = sum(map(sends_data, calls))
    opened.set()
    writing.join()
    assert (held, sum(map(publishes, calls))) == (33, 6)


def test_a_long_read_is_in_parts_and_survives_cuts(relay):
    def cut(call):
        reply = relay.forward(call)
        reply.cut_at = len(reply.body) // 2
        return reply

    def shorten(call):
        reply = relay.forward(call)
        reply.body = reply.body[:-1]
        return reply

    relay.store.put("x", LARGE)
    relay.store.open_listed("")
    relay.server.calls.clear()
    relay.on(reads, cut, shorten)
    assert relay.store.get(1, len(LARGE)) == LARGE[1:]
    assert {call.method for call in relay.server.calls} == {"GET"}
    assert len({call.headers["range"] for call in relay.server.calls}) == 3


def test_a_stuck_read_is_hedged(relay):
    released = threading.Event()
    relay.store.put("x", b"abc")
    relay.store.open("x")
    relay.on(reads, lambda call: released.wait(20) and None)
    start = time.monotonic()
    assert relay.store.get(0, 3) == b"abc"
    assert time.monotonic() - start < 8
    released.set()


def test_a_server_that_ignores_ranges_or_conditions_gives_no_wrong_bytes(scripted):
    reply = Reply(body=b"old old", headers={"etag": '"1"'})
    store, _ = scripted(lambda call: reply)
    store.open("x")
    assert store.get(0, 7) == b"old old"
    with fails("does not give the range asked for"):
        store.get(4, 7)
    reply = Reply(206, b"old", {"etag": '"1"', "content-range": "bytes 0-2/7"})
    with fails("does not give the range asked for"):
        store.get(4, 7)
    for etag, size in ('"2"', 7), ('"1"', 8):
        reply = Reply(206, b"new", {"etag": etag, "content-range": f"bytes 4-6/{size}"})
        with fails(r"\[changed\]"):
            store.get(4, 7)


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_wrong_clock_is_corrected_once(scripted, hours):
    def keep_time(call):
        now = time.time() + hours * 3600
        signed = datetime.datetime.strptime(call.headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
        is_skewed = abs(signed.timestamp() - now) > 900
        reply = error(403, "RequestTimeTooSkewed") if is_skewed else Reply(body=b"abc")
        reply.headers["date"] = email.utils.formatdate(now, usegmt=True)
        return reply

    store, calls = scripted(keep_time)
    assert store.stat("x") == 3
    calls.clear()
    assert (store.stat("x"), len(calls)) == (3, 1)


def test_a_redirect_is_never_followed(scripted, mock):
    elsewhere = mock(lambda call: Reply())
    headers = {"location": elsewhere.endpoint, "x-amz-bucket-region": "a.b/c"}
    store, _ = scripted(lambda call: Reply(307, headers=headers))
    with fails("307, a redirect, which is not followed"):
        store.stat("x")
    assert elsewhere.calls == []


def test_the_region_of_a_redirect(scripted):
    def only_in_paris(call):
        if "/eu-west-3/" in call.headers["authorization"]:
            return Reply(body=b"abc")
        return Reply(301, headers={"x-amz-bucket-region": "eu-west-3"})

    assert scripted(only_in_paris)[0].stat("x") == 3
    with fails("in the region eu-west-3, not us-east-1"):
        scripted(only_in_paris, AWS_REGION="us-east-1")[0].stat("x")


@pytest.mark.parametrize("told_at", ["/bucket/x", "/bucket/"])
def test_a_region_that_only_a_head_tells(scripted, told_at):
    def only_in_milan(call):
        if "/eu-south-1/" in call.headers["authorization"]:
            return Reply(body=b"abc")
        if (call.method, call.path) == ("HEAD", told_at):
            return Reply(400, headers={"x-amz-bucket-region": "eu-south-1"})
        return error(400, "IllegalLocationConstraintException")

    assert scripted(only_in_milan)[0].stat("x") == 3


@pytest.mark.parametrize("header", ["authorization", "x-amz-security-token"])
@pytest.mark.parametrize("code", ["AccessDenied", "InvalidArgument", "InternalError"])
def test_an_error_that_echoes_the_request_is_not_shown(scripted, header, code):
    store, _ = scripted(
        lambda call: error(403, code, f"bad {call.headers[header]}"),
        AWS_SESSION_TOKEN="never/this+token",
        HEADRACE_PATIENCE="50ms",
    )
    with fails(code) as caught:
        store.stat("x")
    assert not re.search("never|Signature", str(caught.value))


def test_an_archived_object_and_a_web_page(scripted):
    store, _ = scripted(
        lambda call: error(403, "InvalidObjectState") if reads(call) else Reply(body=b"<html/>")
    )
    store.open("x")
    with fails("the object is archived"):
        store.get(0, 1)
    with fails("answer is not S3's"):
        store.list("")


def test_keys_that_may_list_only_a_prefix(scripted):
    def by_policy(call):
        prefix = call.query.get("prefix", "")
        if not prefix.startswith("mine/"):
            return error(403, "AccessDenied")
        return listing([key for key in ("mine/a/x", "mine/locked") if key.startswith(prefix)])

    store, _ = scripted(by_policy)
    assert [store.stat(name) for name in ("mine", "mine/a", "mine/b")] == ["folder", "folder", None]
    for name in "mine/locked", "theirs":
        with fails("access is denied"):
            store.stat(name)


@pytest.mark.parametrize(
    ("headers", "is_md5"),
    [
        ({"x-amz-server-side-encryption": "AES256"}, True),
        ({"x-amz-server-side-encryption": "aws:kms"}, False),
        ({"x-amz-server-side-encryption-customer-algorithm": "AES256"}, False),
        ({"x-amz-checksum-crc32c": "4waSgw==", "x-amz-checksum-type": "COMPOSITE"}, True),
        ({"x-amz-checksum-crc32c": "4waSgw==-2"}, True),
    ],
)
def test_what_only_looks_like_a_checksum(scripted, headers, is_md5):
    md5 = hashlib.md5(b"").hexdigest()
    store, _ = scripted(lambda call: Reply(headers={"etag": f'"{md5}"'} | headers))
    assert store.checksums("x") == [None, md5 if is_md5 else ""]


def test_odd_keys_are_all_reached(scripted):
    keys = ["/x", "a//", "a///c d", "a//b", "a/b"]

    def serve(call):
        if call.method == "HEAD":
            return Reply(404)
        prefix = call.query["prefix"]
        found = [key for key in keys if key.startswith(prefix)]
        deep = [key for key in found if "delimiter" in call.query and "/" in key[len(prefix) :]]
        folders = {key[: key.index("/", len(prefix)) + 1] for key in deep}
        return listing([key for key in found if key not in deep], folders)

    store, _ = scripted(serve)
    assert store.walk("") == keys
    assert store.list("") == ["/", "a/"]
    assert store.list("a") == ["a//", "a/b"]
    assert store.list("a/") == ["a///", "a//b"]
    assert (store.stat("a//"), store.list("a//")) == ("folder", ["a///c d"])


def test_pages_may_be_empty_and_must_go_on(scripted):
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>a+/=</NextContinuationToken>"
    pages = {None: listing(more=more), "a+/=": listing(["f/x"])}
    store, _ = scripted(
        lambda call: pages[call.query.get("continuation-token")] if call.query else Reply(404)
    )
    assert (store.list("f"), store.stat("f")) == (["f/x"], "folder")
    pages["a+/="] = pages[None]
    with fails("does not go on to its next page"):
        store.list("f")


def test_removing_many_heeds_each_keys_error(relay):
    def refuse(code):
        entry = f"<Error><Key>b</Key><Code>{code}</Code></Error>"
        return Reply(body=f"<DeleteResult>{entry}</DeleteResult>".encode())

    for name in "abc":
        relay.store.put(name, b"")
    relay.on(lambda call: "delete" in call.query, refuse("AccessDenied"))
    relay.on(lambda call: call.method == "DELETE", error(403, "AccessDenied"))
    with fails("/b: cannot remove: access is denied"):
        relay.store.remove_many(["a", "b"])
    relay.on(lambda call: "delete" in call.query, refuse("InternalError"), Reply(501))
    relay.store.remove_many(["b"])
    assert relay.store.list("") == ["a", "c"]
    relay.store.remove_many(["a", "c"])
    assert relay.store.list("") == []


def test_an_old_upload_with_a_new_part_is_not_abandoned(scripted):
    old, new = "2020-01-01T00:00:00.000Z", datetime.datetime.now(datetime.timezone.utc).isoformat()

    def serve(call):
        query = call.query
        if "uploads" in query:
            keys = (
                ["f/idle", "f/undated", "f2"] if query.get("key-marker") == "f/a b" else ["f/busy"]
            )
            root = "ListMultipartUploadsResult"
            more = len(keys) == 1
            body = "<EncodingType>url</EncodingType><NextKeyMarker>f/a+b</NextKeyMarker>"
            for key in keys:
                body += f"<Upload><Key>{key}</Key><UploadId>u</UploadId>"
                body += f"<Initiated>{'' if 'undated' in key else old}</Initiated></Upload>"
        else:
            root, more = "ListPartsResult", "part-number-marker" not in query
            when = new if "busy" in call.path and not more else old
            body = "<NextPartNumberMarker>1</NextPartNumberMarker>"
            if "undated" not in call.path:
                body += f"<Part><LastModified>{when}</LastModified></Part>"
        body += f"<IsTruncated>{str(more).lower()}</IsTruncated>"
        return Reply(body=f"<{root}>{body}</{root}>".encode())

    store, calls = scripted(serve)
    store.clear_abandoned("f", 600)
    assert [c.target for c in calls if c.method == "DELETE"] == ["/bucket/f/idle?uploadId=u"]
