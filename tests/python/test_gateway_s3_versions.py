"""The S3 gateway's versions and their locks."""

import os
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cluster_support import MIB, noise
from gateway_fixtures import (
    B,
    as_tenant,
    code_of,
    collect,
    keys_in,
    pool_bytes,
    read,
    send,
    send_signed,
)
from support import ROOT, command, command_json
from volume_fixtures import mounted

from tests.servers.gateway import S3Gateway
from tests.servers.nodes import run_nodes

pytest_plugins = ["gateway_fixtures"]

DATA = "headrace://data"
BYPASS = {"BypassGovernanceRetention": True}


def set_versioning(s3, status="Enabled"):
    s3.put_bucket_versioning(**B, VersioningConfiguration={"Status": status})


def set_lock(s3, **rule):
    settings = {"Rule": {"DefaultRetention": rule}} if rule else {}
    settings["ObjectLockEnabled"] = "Enabled"
    return code_of(s3.put_object_lock_configuration, ObjectLockConfiguration=settings)


def put(s3, key, body, **arguments):
    return s3.put_object(**B | arguments, Key=key, Body=body).get("VersionId", "null")


def in_days(days):
    return (datetime.now(UTC) + timedelta(days)).replace(microsecond=0)


def listed(s3, **arguments):
    """Each version as its key, its id, whether it is the latest, and its size or None."""
    rows, groups = [], []
    for page in s3.get_paginator("list_object_versions").paginate(**B | arguments):
        for one in page.get("Versions", []) + page.get("DeleteMarkers", []):
            rows.append((one["Key"], one["VersionId"], one["IsLatest"], one.get("Size")))
        groups += [one["Prefix"] for one in page.get("CommonPrefixes", [])]
    return rows + groups


class Model:
    """By key, its versions from the newest, each as an id and bytes or None."""

    def __init__(self, s3, folder, generator):
        self.s3, self.folder, self.generator = s3, folder, generator
        self.keys = {key: [] for key in ("a", "a.b", "d/a", "d/e/f", "d/e0", "d0", "é")}
        self.status = None
        self.unkept = set()

    def bytes(self):
        return self.generator.randbytes(self.generator.choice([0, 9, 5000, 70_000]))

    def add(self, key, name, body):
        assert (name == "null") == (self.status != "Enabled")
        self.keys[key] = [(name, body), *(one for one in self.keys[key] if one[0] != name)]
        (self.unkept.discard if self.status else self.unkept.add)(key)

    def put(self, key):
        body = self.bytes()
        self.add(key, put(self.s3, key, body), body)

    def upload(self, key):
        body, where = self.bytes(), B | {"Key": key}
        where["UploadId"] = self.s3.create_multipart_upload(**where)["UploadId"]
        etag = self.s3.upload_part(**where, PartNumber=1, Body=body)["ETag"]
        parts = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
        answer = self.s3.complete_multipart_upload(**where, MultipartUpload=parts)
        self.add(key, answer.get("VersionId", "null"), body)

    def copy(self, key):
        source = self.generator.choice(list(self.keys))
        for name, body in self.some(source):
            if body is not None:
                where = B | {"Key": source, "VersionId": name}
                answer = self.s3.copy_object(**B, Key=key, CopySource=where)
                assert answer["CopySourceVersionId"] == name
                self.add(key, answer.get("VersionId", "null"), body)

    def delete(self, key):
        answer = self.s3.delete_object(**B, Key=key)
        assert answer.get("DeleteMarker", False) == bool(self.status)
        if self.status:
            self.add(key, answer["VersionId"], None)
        else:
            self.keys[key] = []

    def erase(self, key):
        for name, body in self.some(key):
            answer = self.s3.delete_object(**B, Key=key, VersionId=name)
            assert answer.get("DeleteMarker", False) == (body is None)
            self.keys[key].remove((name, body))
            self.unkept.discard(key)

    def switch(self, _):
        self.status = self.generator.choice(["Enabled", "Enabled", "Suspended"])
        set_versioning(self.s3, self.status)

    def on_mount(self, key):
        path = self.folder / key
        body = self.bytes() if not path.exists() or self.generator.random() < 0.6 else None
        if body is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(body)
        self.follow(key, body)

    def follow(self, key, body):
        """A change on the mount replaces what S3 has not kept, and comes after the rest."""
        versions = self.keys[key]
        if versions and key in self.unkept:
            versions.pop(0)
        self.unkept.discard(key)
        (name,) = [one[1] for one in listed(self.s3) if one[0] == key and one[2]] or [None]
        # A file may come back to where it is kept.
        if (name, body) not in versions[:1] and (body is not None or versions):
            assert (name == "null") == (not versions)
            versions.insert(0, (name, body))
            self.unkept.add(key)

    def rename(self, key):
        source = self.generator.choice([one for one in self.keys if one != key])
        if (self.folder / source).exists():
            (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / source).rename(self.folder / key)
            self.follow(key, self.keys[source][0][1])
            self.follow(source, None)
            self.check(source)

    def some(self, key):
        return self.generator.sample(self.keys[key], min(1, len(self.keys[key])))

    def check(self, key):
        for name, body in self.keys[key]:
            if body is None:
                assert code_of(self.s3.get_object, Key=key, VersionId=name) == "MethodNotAllowed"
            else:
                assert read(self.s3, key, VersionId=name) == body
        if (body := [*self.keys[key], (None, None)][0][1]) is None:
            assert code_of(self.s3.get_object, Key=key) == "NoSuchKey"
            assert not (self.folder / key).exists()
        else:
            assert read(self.s3, key) == (self.folder / key).read_bytes() == body

    def check_listing(self, prefix, delimiter, page):
        rows, groups = [], set()
        for key, versions in self.keys.items():
            head, mark, _ = key[len(prefix) :].partition(delimiter or "\0")
            for number, (name, body) in enumerate(versions if key.startswith(prefix) else []):
                if mark:
                    groups.add(prefix + head + mark)
                else:
                    rows.append((key, name, number == 0, None if body is None else len(body)))
        found = listed(self.s3, Prefix=prefix, Delimiter=delimiter, MaxKeys=page)
        # A directory that the mount has made or emptied is an object too.
        versions = [one for one in found if isinstance(one, tuple) and one[0] in self.keys]
        assert versions == rows if page == 1 else sorted(versions) == sorted(rows)
        prefixes = [one for one in found if isinstance(one, str)]
        assert prefixes == sorted(set(prefixes))
        assert groups <= set(prefixes) <= groups | {"d/", "d/e/", "d/e"}


@pytest.mark.parametrize("seed", [1, 2])
def test_versions_follow_a_model_beside_a_mount(start_on_either, volume_catalog, tmp_path, seed):
    s3, generator = start_on_either().client(), random.Random(seed)
    flags = "--catalog", volume_catalog
    with mounted("data", tmp_path / "mount", "--metadata-ttl", "0s", *flags):
        model = Model(s3, tmp_path / "mount", generator)
        steps = [model.put, model.upload, model.copy, model.delete, *[model.erase] * 3]
        steps += [model.on_mount, model.on_mount, model.rename]
        for turn in range(150):
            key = generator.choice(list(model.keys))
            (model.switch if turn % 20 == 15 else generator.choice(steps))(key)
            model.check(key)
            if turn % 5 == 0:
                choices = ["", "a", "d", "d/"], ["", "", "/", "e"], [1, 2, 3, 1000]
                model.check_listing(*map(generator.choice, choices))
        command("volume", "gc", "data", "--grace", "0s", "--compact", *flags)
        for key in model.keys:
            model.check(key)


def test_racing_writers_and_deleters_at_two_gateways_lose_no_version(start_on_either):
    clients = [start_on_either().client() for _ in range(2)]
    set_versioning(clients[0])

    def work(number):
        s3, body = clients[number % 2], str(number).encode()
        name = put(s3, "d/k", body)
        if number % 3 == 0:
            s3.delete_object(
                **B, Key="d/k", VersionId=s3.delete_object(**B, Key="d/k")["VersionId"]
            )
        if number % 4 == 0:
            s3.delete_object(**B, Key="d/k", VersionId=name)
            return {}
        return {name: body}

    with ThreadPoolExecutor(8) as pool:
        kept = {name: body for one in pool.map(work, range(96)) for name, body in one.items()}
    rows = listed(clients[1])
    assert sorted(one[1] for one in rows) == sorted(kept)
    assert [one[2] for one in rows] == [True] + [False] * 71
    assert {name: read(clients[0], "d/k", VersionId=name) for name in kept} == kept
    assert read(clients[0], "d/k") == kept[rows[0][1]]


def test_a_version_shares_its_bytes_and_holds_them_until_it_is_deleted(s3, tmp_path):
    set_versioning(s3)
    bodies = [noise(2 * MIB, seed) for seed in range(3)]
    names = [put(s3, "a/b/k", body, Metadata={"n": "1"}, Tagging="t=1") for body in bodies]
    marker = s3.delete_object(**B, Key="a/b/k")["VersionId"]
    collect()
    collect()
    assert pool_bytes(tmp_path) == 6 * MIB and keys_in(s3) == []
    expected = {"versions": 4, "version_bytes": 6 * MIB, "trashed": 0, "bytes": 0}
    assert command_json("volume", "info", "data").items() >= expected.items()
    assert code_of(s3.delete_bucket) == "BucketNotEmpty"
    tags = {"TagSet": [{"Key": "t", "Value": "2"}]}
    s3.put_object_tagging(**B, Key="a/b/k", VersionId=names[1], Tagging=tags)
    doomed = [{"Key": "a/b/k", "VersionId": name} for name in (marker, names[2])]
    deleted = s3.delete_objects(**B, Delete={"Objects": doomed})["Deleted"]
    assert [one.get("DeleteMarkerVersionId") for one in deleted] == [marker, None]
    back = s3.get_object(**B, Key="a/b/k")
    assert (back["VersionId"], back["Metadata"]) == (names[1], {"n": "1"})
    assert back["Body"].read() == bodies[1]
    assert s3.get_object_tagging(**B, Key="a/b/k")["TagSet"] == tags["TagSet"]
    assert code_of(s3.get_object, Key="a/b/k", VersionId=names[2]) == "NoSuchVersion"
    assert code_of(s3.get_object, Key="a/b/k", VersionId="3") == "InvalidArgument"
    for name in names:
        s3.delete_object(**B, Key="a/b/k", VersionId=name)
    collect()
    collect()
    assert pool_bytes(tmp_path) == 0 and listed(s3) == []


def test_a_version_that_cannot_come_back_keeps_its_marker(s3):
    set_versioning(s3)
    name, marker = put(s3, "a", b"file"), s3.delete_object(**B, Key="a")["VersionId"]
    put(s3, "a/b", b"inside")
    assert code_of(s3.delete_object, Key="a", VersionId=marker) == "PathConflict"
    assert {one[1] for one in listed(s3) if one[0] == "a"} == {name, marker}
    assert read(s3, "a", VersionId=name) == b"file"


def test_no_protocol_changes_or_removes_a_locked_version(s3, tmp_path):
    assert set_lock(s3) == "InvalidBucketState"
    assert code_of(s3.put_object, Key="k", ObjectLockLegalHoldStatus="ON") == "InvalidRequest"
    set_versioning(s3)
    assert set_lock(s3, Mode="COMPLIANCE", Days=0) == "InvalidRetentionPeriod"
    assert set_lock(s3, Mode="COMPLIANCE", Days=1, Years=1) == "MalformedXML"
    assert set_lock(s3, Mode="COMPLIANCE", Days=2) is None
    body = noise(MIB)
    where = {"Key": "d/k", "VersionId": put(s3, "d/k", body)}
    head = s3.head_object(**B, Key="d/k")
    assert in_days(1.99) < head["ObjectLockRetainUntilDate"] <= in_days(2.01)
    with mounted("data", tmp_path / "mount"):
        with (tmp_path / "mount/d/k").open("r+b") as file:
            file.write(b"changed")
        assert "ObjectLockMode" not in s3.head_object(**B, Key="d/k")
        shutil.rmtree(tmp_path / "mount/d")
    collect()
    collect()
    assert code_of(s3.delete_object, **where, **BYPASS) == "AccessDenied"
    for mode, days in ("COMPLIANCE", 1), ("GOVERNANCE", 9):
        wish = {"Mode": mode, "RetainUntilDate": in_days(days)}
        assert code_of(s3.put_object_retention, **where, Retention=wish, **BYPASS) == "AccessDenied"
    wish = {"Mode": "COMPLIANCE", "RetainUntilDate": in_days(3)}
    s3.put_object_retention(**B, **where, Retention=wish)
    assert s3.get_object_retention(**B, **where)["Retention"] == wish
    suspended = {"Status": "Suspended"}
    code = code_of(s3.put_bucket_versioning, VersioningConfiguration=suspended)
    assert code == "InvalidBucketState"
    assert code_of(s3.delete_bucket) == "BucketNotEmpty"
    assert read(s3, "d/k", VersionId=where["VersionId"]) == body


def test_a_retention_ends_and_a_hold_does_not(s3):
    bucket = {"Bucket": "locked"}
    s3.create_bucket(**bucket, ObjectLockEnabledForBucket=True)
    assert s3.get_bucket_versioning(**bucket)["Status"] == "Enabled"
    assert code_of(s3.create_bucket, ObjectLockEnabledForBucket=True) == "BucketAlreadyOwnedByYou"
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=6)
    lock = {"ObjectLockMode": "COMPLIANCE", "ObjectLockRetainUntilDate": until}
    where = bucket | {"Key": "k"}
    upload = {"UploadId": s3.create_multipart_upload(**where, **lock)["UploadId"]}
    etag = s3.upload_part(**where, **upload, PartNumber=1, Body=b"x")["ETag"]
    upload["MultipartUpload"] = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
    name = s3.complete_multipart_upload(**where, **upload)["VersionId"]
    assert s3.complete_multipart_upload(**where, **upload)["VersionId"] == name
    where["VersionId"] = name
    assert s3.get_object_retention(**where)["Retention"]["RetainUntilDate"] == until
    later = {"Mode": "COMPLIANCE", "RetainUntilDate": until + timedelta(milliseconds=1)}
    s3.put_object_retention(**where, Retention=later)
    end = s3.get_object_retention(**where)["Retention"]["RetainUntilDate"]
    assert end == until + timedelta(seconds=1)
    s3.put_object_legal_hold(**where, LegalHold={"Status": "ON"})
    time.sleep(max(0, (end - datetime.now(UTC)).total_seconds() + 0.05))
    assert code_of(s3.delete_object, **where, **BYPASS) == "AccessDenied"
    s3.put_object_legal_hold(**where, LegalHold={"Status": "OFF"})
    s3.delete_object(**where)
    assert listed(s3, **bucket) == []
    assert code_of(s3.put_object, **bucket, Key="k", **lock) == "InvalidArgument"


def test_only_whoever_governs_the_bucket_loosens_a_lock(gateway, s3):
    team = as_tenant(gateway, "team", "--read", f"{DATA}/t", "--write", f"{DATA}/t").client()
    set_versioning(s3)
    set_lock(s3, Mode="GOVERNANCE", Years=1)
    where = {"Key": "t/k", "VersionId": put(team, "t/k", b"x", ObjectLockLegalHoldStatus="ON")}
    other = {"Key": "k", "VersionId": put(s3, "k", b"x")}
    off = {"LegalHold": {"Status": "OFF"}}
    assert set_lock(team) == "AccessDenied"
    assert code_of(team.put_object_legal_hold, **where, **off) == "AccessDenied"
    assert code_of(team.get_object, **other) == "AccessDenied"
    s3.put_object_legal_hold(**B, **where, **off)
    assert code_of(team.put_object_retention, **where, Retention={}, **BYPASS) == "AccessDenied"
    assert code_of(team.delete_object, **where, **BYPASS) == "AccessDenied"
    assert code_of(s3.delete_object, **where) == "AccessDenied"
    url = s3.generate_presigned_url("put_object", B | {"Key": "t/k"})
    assert "AWSAccessKeyId" in url
    body = b"<LegalHold><Status>ON</Status></LegalHold>"
    assert send(gateway, "PUT", url + "&legal-hold", body)[0] == "NotImplemented"
    assert code_of(s3.delete_object, **where, **BYPASS) is None
    assert listed(team, Prefix="t/") == []


def test_an_old_version_is_only_for_its_owner_and_the_buckets(gateway, s3, tmp_path):
    grants = "--read", DATA, "--write", DATA
    ada = as_tenant(gateway, "ada", *grants, "--user", "1000:100").client()
    set_versioning(s3)
    with mounted("data", tmp_path / "mount", "--metadata-ttl", "0s"):
        (tmp_path / "mount").chmod(0o777)
        (tmp_path / "mount/closed").mkdir(0o700)
        secret = {"Key": "closed/k", "VersionId": put(s3, "closed/k", b"secret")}
        assert code_of(ada.get_object, **secret) == "AccessDenied"
        shutil.rmtree(tmp_path / "mount/closed")
    assert listed(ada) == listed(ada, Delimiter="/") == []
    own = [put(ada, "closed/k", body) for body in (b"1", b"2")]
    assert [one[1] for one in listed(ada)] == own[::-1]
    assert read(ada, "closed/k", VersionId=own[0]) == b"1"
    (marker,) = [one[1] for one in listed(s3) if one[3] is None]
    for name in own:
        ada.delete_object(**B, Key="closed/k", VersionId=name)
    for call, arguments in [
        (ada.get_object, secret),
        (ada.delete_object, secret),
        (ada.delete_object, secret | {"VersionId": marker}),
        (ada.put_object_tagging, secret | {"Tagging": {"TagSet": []}}),
        (ada.copy_object, {"Key": "k", "CopySource": B | secret}),
        (ada.put_bucket_versioning, {"VersioningConfiguration": {"Status": "Suspended"}}),
    ]:
        assert code_of(call, **arguments) == "AccessDenied", call
    assert read(s3, "closed/k", VersionId=secret["VersionId"]) == b"secret"


def test_a_renamed_file_is_not_taken_for_the_version_that_it_covers(s3, tmp_path):
    for key in "a", "b":
        put(s3, key, key.encode())
    set_versioning(s3)
    set_lock(s3)
    for key in "a", "b":
        s3.put_object_legal_hold(**B, Key=key, LegalHold={"Status": "ON"})
    with mounted("data", tmp_path / "mount"):
        (tmp_path / "mount/b").rename(tmp_path / "mount/a")
    assert (read(s3, "a"), read(s3, "a", VersionId="null")) == (b"b", b"a")
    put(s3, "a", b"c")
    versions = listed(s3, Prefix="a", MaxKeys=1)
    assert [read(s3, "a", VersionId=one[1]) for one in versions] == [b"c", b"b", b"a"]


def test_a_lock_is_only_for_bytes_that_the_volume_holds(s3, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/f").write_bytes(body := noise(MIB))
    command("volume", "attach", "data/raw", tmp_path / "raw")
    set_versioning(s3)
    set_lock(s3, Mode="COMPLIANCE", Days=1)
    hold = {"LegalHold": {"Status": "ON"}}
    assert code_of(s3.put_object_legal_hold, Key="raw/f", **hold) == "InvalidRequest"
    name = s3.copy_object(**B, Key="copy", CopySource="data/raw/f")["VersionId"]
    s3.delete_object(**B, Key="raw/f", VersionId="null")
    (tmp_path / "raw/f").write_bytes(b"changed")
    assert read(s3, "copy", VersionId=name) == body


def test_versions_keep_to_their_users_directories_and_permissions(gateway, s3, tmp_path):
    grants = "--read", DATA, "--write", DATA
    ada = as_tenant(gateway, "ada", *grants, "--user", "1000:100").client()
    with mounted("data", folder := tmp_path / "mount", "--metadata-ttl", "0s"):
        folder.chmod(0o777)
        put(s3, "gone/k", b"root's")
        set_versioning(s3)
        s3.delete_object(**B, Key="gone/k")
        put(ada, "own/k", b"1")
        marker = ada.delete_object(**B, Key="own/k")["VersionId"]
        s3.delete_object(**B, Key="own/k", VersionId=marker)
        assert (folder / "own").stat().st_uid == 1000
        name = put(ada, "own/k", b"2")
        (folder / "own/k").chmod(0o600)
        ada.delete_object(**B, Key="own/k", VersionId=name)
        assert (folder / "own/k").stat().st_mode & 0o777 == 0o600
        set_versioning(s3, "Suspended")
        assert code_of(ada.delete_object, Key="gone/k") == "AccessDenied"
        assert read(s3, "gone/k", VersionId="null") == b"root's"
        os.chown(folder / "own", 0, 0)
        (folder / "own").chmod(0o700)
        assert listed(ada, MaxKeys=1) == []


def test_a_missing_key_says_which_marker_hides_it(gateway, s3):
    assert "x-amz-delete-marker" not in send_signed(gateway, "HEAD", "/data/k")[1]
    set_versioning(s3)
    assert "DeleteMarker" not in s3.delete_object(**B, Key="k", IfMatch="*")
    marker = s3.delete_object(**B, Key="k")["VersionId"]
    status, headers, _ = send_signed(gateway, "HEAD", "/data/k")
    assert status == 404
    assert (headers["x-amz-delete-marker"], headers["x-amz-version-id"]) == ("true", marker)
    assert send_signed(gateway, "PUT", f"/data/k?versionId={marker}")[0] == "InvalidArgument"


def test_versions_of_format_1(tmp_path, own_settings, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/golden/v1/versions", tmp_path / "golden"))
    catalog = str(tmp_path / "catalog.db")
    command("volume", "load", "data", "data.dump", "--catalog", catalog)
    with run_nodes(tmp_path / "nodes", catalog=catalog) as nodes:
        node = nodes.start("--s3", "127.0.0.1:0")
        s3 = S3Gateway(node, node.keys).client()
        latest, marker, locked, first = listed(s3, MaxKeys=1)
        assert (latest[2:], marker[2:], first[1]) == ((True, 5), (False, None), "null")
        assert s3.head_object(**B, Key="d/k")["VersionId"] == latest[1]
        assert read(s3, "d/k", VersionId="null") == b"first"
        old = s3.get_object(**B, Key="d/k", VersionId=locked[1])
        assert (old["Body"].read(), old["ObjectLockLegalHoldStatus"]) == (b"locked", "ON")
        assert old["ObjectLockRetainUntilDate"] == datetime(2140, 1, 1, tzinfo=UTC)
        rule = s3.get_object_lock_configuration(**B)["ObjectLockConfiguration"]["Rule"]
        assert rule == {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 3}}


@pytest.mark.parametrize("operation", ["put_object", "delete_object"])
@pytest.mark.parametrize("before", ["off", "Suspended"])
def test_a_write_that_waits_while_versioning_is_enabled_keeps_the_old_version(
    s3, tmp_path, operation, before
):
    put(s3, "k", b"old")
    set_versioning(s3)
    with (
        closing(sqlite3.connect(tmp_path / "catalog.db", 30, isolation_level=None)) as catalog,
        ThreadPoolExecutor() as pool,
    ):
        enabled = catalog.execute("SELECT * FROM v1_0_xattrs WHERE inode = 1").fetchall()
        if before == "off":
            catalog.execute("DELETE FROM v1_0_xattrs WHERE inode = 1")
        else:
            set_versioning(s3, before)
        # As another gateway does, whose commit comes after this one has read the settings.
        catalog.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(getattr(s3, operation), **B, Key="k")
        time.sleep(0.5)
        catalog.executemany("INSERT OR REPLACE INTO v1_0_xattrs VALUES (?, ?, ?)", enabled)
        catalog.execute("COMMIT")
        assert waiting.result().get("VersionId", "null") != "null"
    assert read(s3, "k", VersionId="null") == b"old"
