"""Who may do what at the S3 gateway."""

import datetime
import hashlib
import os
import time
from unittest import mock

import pytest
import requests
from gateway_fixtures import B, as_tenant, code_of, keys_in, read, send, send_signed, sign
from support import command
from volume_fixtures import mounted

from tests.servers.gateway import S3Gateway
from tests.servers.nodes import run_nodes

pytest_plugins = ["gateway_fixtures"]

DATA = "headrace://data"
EVERY_ROUTE = [
    ("GET", "/"),
    *[
        (method, f"/data{query}")
        for method in ("GET", "PUT", "DELETE")
        for query in ("", "?tagging", "?acl")
    ],
    *[("GET", f"/data?{name}") for name in ("versions", "uploads", "location", "list-type=2")],
    *[("GET", f"/data?{name}") for name in ("versioning", "object-lock")],
    *[
        (method, f"/data/k?{name}")
        for method in ("GET", "PUT")
        for name in ("retention", "legal-hold")
    ],
    ("POST", "/data?delete"),
    *[
        (method, f"/data/k{query}")
        for method in ("GET", "PUT", "DELETE")
        for query in ("", "?tagging", "?partNumber=1&uploadId=1")
    ],
    ("POST", "/data/k?uploads"),
    ("POST", "/data/k?uploadId=1"),
]


def test_no_request_without_a_valid_key_reads_or_changes_anything(gateway, s3):
    s3.put_object(**B, Key="k", Body=b"secret")
    wrong = S3Gateway(gateway.node, {**gateway.keys, "HEADRACE_SECRET_KEY": "x"})
    unknown = S3Gateway(gateway.node, {**gateway.keys, "HEADRACE_ACCESS_KEY": "x"})
    idle, body = as_tenant(gateway, "idle"), b"<Tagging><TagSet/></Tagging>"
    for method, target in EVERY_ROUTE:
        assert send(gateway, method, target, body)[0] == "AccessDenied", (method, target)
        assert send_signed(wrong, method, target, body)[0] == "SignatureDoesNotMatch"
        assert send_signed(unknown, method, target, body)[0] == "InvalidAccessKeyId"
        if target != "/" and (method, target) != ("PUT", "/data"):
            assert send_signed(idle, method, target, body)[0] == "AccessDenied", (method, target)
    assert send(gateway, "HEAD", "/data/k")[0] == 403
    assert idle.client().list_buckets()["Buckets"] == []
    assert (keys_in(s3), read(s3, "k")) == (["k"], b"secret")


def test_a_signature_covers_the_whole_request(gateway, s3):
    s3.put_object(**B, Key="k", Body=b"old")
    signed = sign(
        gateway, "PUT", "/data/k", {"x-amz-content-sha256": hashlib.sha256(b"new").hexdigest()}
    )
    assert send(gateway, "PUT", "/data/k", b"bad", signed)[0] == "XAmzContentSHA256Mismatch"
    assert send(gateway, "PUT", "/data/other", b"new", signed)[0] == "SignatureDoesNotMatch"
    assert send(gateway, "DELETE", "/data/k", b"new", signed)[0] == "SignatureDoesNotMatch"
    assert (
        send(gateway, "PUT", "/data/k", b"new", signed | {"x-amz-copy-source": "data/x"})[0]
        == "AccessDenied"
    )
    long_ago = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=16)
    with mock.patch("botocore.auth.get_current_datetime", lambda: long_ago):
        assert send_signed(gateway, "PUT", "/data/k", b"new")[0] == "RequestTimeTooSkewed"
    assert read(s3, "k") == b"old"
    assert send(gateway, "PUT", "/data/k", b"new", signed)[0] == 200


@pytest.mark.parametrize("version", ["s3", "s3v4"])
def test_a_presigned_url_does_one_thing_for_a_while(gateway, version):
    s3, where = gateway.client(signature_version=version), B | {"Key": "a b+é/~k"}
    put, get = (s3.generate_presigned_url(name, where) for name in ("put_object", "get_object"))
    brief = s3.generate_presigned_url("get_object", where, ExpiresIn=1)
    assert send(gateway, "PUT", put, b"x")[0] == 200
    assert send(gateway, "GET", get)[2] == read(s3, where["Key"]) == b"x"
    assert keys_in(s3) == [where["Key"]]
    for method, url in (
        ("DELETE", get),
        ("GET", put),
        ("GET", get.replace("~k", "other")),
        ("GET", f"{get}&tagging"),
    ):
        assert send(gateway, method, url)[0] == "SignatureDoesNotMatch"
    assert send(gateway, "PUT", put, headers={"x-amz-copy-source": "data/x"})[0] in (
        "AccessDenied",
        "SignatureDoesNotMatch",
    )
    time.sleep(1.1)
    assert send(gateway, "GET", brief)[0] == "AccessDenied"


@pytest.mark.parametrize("version", ["s3", "s3v4"])
def test_a_form_is_held_to_its_policy(gateway, version):
    s3 = gateway.client(signature_version=version)
    form = s3.generate_presigned_post(
        "data",
        "in/${filename}",
        {"Content-Type": "a/b"},
        [{"Content-Type": "a/b"}, ["content-length-range", 2, 300000]],
    )

    def post(data, **fields):
        with requests.Session() as session:
            session.trust_env = False
            return session.post(
                form["url"], form["fields"] | fields, files={"file": ("f.txt", data)}
            ).status_code

    assert post(data := b"\r\n--x" * 50000) == 204
    assert [post(b"x"), post(bytes(300001))] == [400, 400]
    assert (
        post(b"xx", key="out")
        == post(b"xx", **{"x-amz-meta-a": "1"})
        == post(b"xx", policy="e30=")
        == 403
    )
    assert (keys_in(s3), read(s3, "in/f.txt")) == (["in/f.txt"], data)
    assert s3.head_object(**B, Key="in/f.txt")["ContentType"] == "a/b"


def test_grants_go_by_prefix_and_hold_through_links_and_copies(gateway, s3, tmp_path):
    for key in "team/a", "team2/a", "shared/a":
        s3.put_object(**B, Key=key, Body=key)
    (folder := tmp_path / "mount").mkdir()
    with mounted("data", folder):
        (folder / "team/good").symlink_to("../shared/a")
        (folder / "team/bad").symlink_to("../team2/a")
    team = as_tenant(
        gateway,
        "team",
        "--read",
        f"{DATA}/team",
        "--write",
        f"{DATA}/team",
        "--read",
        f"{DATA}/shared",
    ).client()
    team.head_bucket(**B)
    team.copy_object(**B, Key="team/copy", CopySource="data/shared/a")
    assert keys_in(team, Prefix="team/") == ["team/a", "team/copy", "team/good"]
    assert read(team, "team/good") == b"shared/a"
    assert code_of(team.get_object, Key="team/bad") == "NoSuchKey"
    for call, arguments in [
        (team.get_object, {"Key": "team2/a"}),
        (team.get_object, {"Bucket": "absent", "Key": "a"}),
        (team.list_objects_v2, {"Prefix": "team"}),
        (team.put_object, {"Key": "shared/b"}),
        (team.copy_object, {"Key": "team/b", "CopySource": "data/team2/a"}),
        (team.delete_object_tagging, {"Key": "team/good"}),
        (team.create_bucket, {"Bucket": "mine"}),
    ]:
        assert code_of(call, **arguments) == "AccessDenied", arguments
    done = team.delete_objects(**B, Delete={"Objects": [{"Key": "team/good"}, {"Key": "shared/a"}]})
    assert [(one["Key"], one["Code"]) for one in done["Errors"]] == [("shared/a", "AccessDenied")]
    assert read(s3, "shared/a") == b"shared/a"
    command("tenant", "remove", "team")
    assert code_of(team.get_object, Key="team/a") == "InvalidAccessKeyId"


def test_a_rule_keeps_bytes_from_other_zones_gateways(start_gateway):
    here, there = (start_gateway("--zone", zone).client() for zone in "ab")
    here.put_object(**B, Key="home/k", Body=b"x")
    command("rule", "add", f"{DATA}/home", "--zone", "a")
    assert read(here, "home/k") == b"x"
    assert code_of(there.get_object, Key="home/k") == "AccessDenied"
    assert code_of(here.copy_object, Key="out", CopySource="data/home/k") == "AccessDenied"


def test_a_tenant_with_a_user_has_that_users_permissions(gateway, s3, tmp_path):
    holder = as_tenant(gateway, "ada", "--read", DATA, "--write", DATA, "--user", "1000:100,44")
    ada = holder.client()
    (folder := tmp_path / "mount").mkdir()
    with mounted("data", folder, "--metadata-ttl", "0s"):
        for name, mode, group in ("closed", 0o700, 0), ("group", 0o770, 44), ("tmp", 0o1777, 0):
            s3.put_object(**B, Key=f"{name}/k", Body=b"x")
            os.chown(folder / name, 0, group)
            (folder / name).chmod(mode)
        s3.put_object(**B, Key="private")
        (folder / "private").chmod(0o600)
        ada.put_object(**B, Key="group/deep/own", Body=b"y")
        for path in folder / "group/deep", folder / "group/deep/own":
            assert (path.stat().st_uid, path.stat().st_gid) == (1000, 100)
    assert keys_in(ada) == ["group/deep/own", "group/k", "private", "tmp/k"]
    for call, arguments in [
        (ada.get_object, {"Key": "private"}),
        (ada.get_object, {"Key": "closed/k"}),
        (ada.get_object, {"Key": "closed/absent"}),
        (ada.list_objects_v2, {"Prefix": "closed/"}),
        (ada.put_object, {"Key": "top"}),
        (ada.put_object, {"Key": "new/k"}),
        (ada.put_object, {"Key": "group/k"}),
        (ada.create_multipart_upload, {"Key": "top"}),
        (ada.delete_object, {"Key": "tmp/k"}),
        (ada.delete_object_tagging, {"Key": "group/k"}),
        (ada.copy_object, {"Key": "tmp/c", "CopySource": "data/private"}),
    ]:
        assert code_of(call, **arguments) == "AccessDenied", arguments
    ada.delete_object(**B, Key="group/k")
    status, _, text = gateway.node.request(
        "GET", f"/v1/stat?place={DATA}/private", keys=holder.keys
    )
    assert status == 403 and b"only gateways" in text
    assert "1000:100" in command("tenant", "set", "ada", "--user", "ada", status=2).stderr


def test_with_no_key_it_serves_only_loopback_and_no_web_page(tmp_path):
    with run_nodes(tmp_path, keys={}) as nodes:
        keys = {"HEADRACE_ACCESS_KEY": "any", "HEADRACE_SECRET_KEY": "thing"}
        gateway = S3Gateway(nodes.start("--s3", "0"), keys)
        gateway.client().create_bucket(**B)
        assert send(gateway, "PUT", "/data/k", b"x")[0] == 200
        for headers in {"Origin": "http://example.test"}, {"Host": "example.test"}:
            assert send(gateway, "GET", "/data/k", headers=headers)[0] == "AccessDenied"
        refused = command(
            "serve", "--listen", "0", "--s3", "0.0.0.0:0", "--catalog", nodes.catalog, status=2
        )
        assert "only loopback" in refused.stderr
