"""The S3 store on a real server, with boto3 as a second opinion."""

# ruff: noqa: F811 (fixtures are imported)
import hashlib
import json
import subprocess
import time

import pytest
from s3_support import LARGE, connect, fails, uploads_of, write_config  # noqa: F401
from support import command, conformance, server

from tests.servers.minio import run_minio


@pytest.fixture
def boto(minio):
    return minio.client()


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """In another region, with TLS from a private authority and one bucket."""
    folder = tmp_path_factory.mktemp("secure")
    (folder / "certs").mkdir()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for arguments in (
        "-subj /CN=authority -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
        "-subj /CN=server -keyout certs/private.key -out certs/public.crt -CA ca.crt -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1,DNS:far.localhost"
        " -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {arguments}".split(), cwd=folder, check=True, capture_output=True)
    keys = {"access_key": "far-key", "secret_key": "another/secret"}
    with server(
        run_minio(folder, region="eu-west-3", ca_file=folder / "ca.crt", **keys)
    ) as started:
        started.client().create_bucket(Bucket="far")
        yield started


def test_conformance(bucket, boto):
    conformance(f"s3://{bucket}/below")
    assert uploads_of(boto, bucket) == []


def test_conformance_over_tls_on_a_virtual_host(secure):
    # The certificate is for far.localhost and not for localhost, so a path would fail.
    write_config("[default]\ns3 =\n  addressing_style = virtual\n")
    conformance("s3://far", secure.environment(f"https://localhost:{secure.port}"))


def test_a_profile_reaches_another_cloud(bucket, secure, connect):
    write_config(
        f"[profile far]\nendpoint_url = {secure.endpoint}\nca_bundle = {secure.ca_file}\n"
        f"aws_access_key_id = {secure.access_key}\naws_secret_access_key = {secure.secret_key}\n"
    )
    store = connect("far", "far")
    store.put("by-profile", b"abc")
    assert secure.client().get_object(Bucket="far", Key="by-profile")["Body"].read() == b"abc"
    assert store.server() == f"{secure.endpoint}?profile=far"


def test_a_region_is_followed_only_if_none_is_set(secure, connect):
    unset = secure.environment() | {"AWS_REGION": "", "AWS_DEFAULT_REGION": ""}
    assert connect("far", **unset).stat("none") is None
    with fails("the bucket is in the region eu-west-3, not us-west-2"):
        connect("far", **unset | {"AWS_REGION": "us-west-2"}).stat("none")


def test_an_untrusted_certificate_is_refused(secure, connect):
    with fails("certificate.*AWS_CA_BUNDLE"):
        connect("far", **secure.environment() | {"AWS_CA_BUNDLE": ""}).stat("x")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "does not know the access key from the environment"),
        ({"AWS_SECRET_ACCESS_KEY": "never-wrong"}, "the secret key from the environment is wrong"),
        ({"AWS_SESSION_TOKEN": "never-valid"}, "the session token from the environment is not"),
        ({"AWS_ACCESS_KEY_ID": ""}, "no credentials were found"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "have no secret key"),
        ({"AWS_NO_SIGN_REQUEST": "true"}, "access is denied to unsigned requests"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "127.0.0.1:1 cannot be reached"),
        ({"AWS_ENDPOINT_URL": "http://me:never@127.0.0.1:1"}, "AWS_ENDPOINT_URL must be a URL"),
        ({"AWS_PROFILE": "none"}, "there is no AWS profile 'none'"),
    ],
)
def test_a_wrong_setting_is_named_promptly(bucket, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    start = time.monotonic()
    is_usage = words.startswith(("AWS_", "there is no AWS profile"))
    message = command("inspect", f"s3://{bucket}/data", status=2 if is_usage else 1).stderr
    assert time.monotonic() - start < 8
    assert f"s3://{bucket}" in message
    assert words in message
    assert "never" not in message


def test_a_missing_bucket_is_not_a_missing_object(bucket, connect):
    store = connect("no-such-bucket")
    for operation in store.stat, store.open, store.list, store.remove:
        with fails(r"\[not found\] s3://no-such-bucket/x: .* the bucket does not exist"):
            operation("x")
    with fails("the bucket does not exist"):
        store.put("x", b"")
    with fails("the bucket does not exist"):
        store.stat("")
    assert connect(bucket).stat("") == "folder"
    with fails(r"\[not found\] .*/x: cannot open: there is no such object"):
        connect(bucket).open("x")


def test_the_bucket_itself_is_never_written_or_removed(bucket, boto, connect):
    store = connect(bucket)
    store.remove("")
    with fails("it is a folder"):
        store.put("", b"")
    with fails("an object's key has 1 to 1,024 bytes"):
        store.remove_many([""])
    assert store.stat("") == "folder"


def test_a_public_bucket_that_may_not_be_listed(bucket, boto, connect):
    boto.put_object(Bucket=bucket, Key="x", Body=b"abc")
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    statement = rule | {"Resource": f"arn:aws:s3:::{bucket}/*"}
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    boto.put_bucket_policy(Bucket=bucket, Policy=json.dumps(policy))
    store = connect(bucket, AWS_NO_SIGN_REQUEST="true", AWS_SECRET_ACCESS_KEY="unused")
    store.open("x")
    assert (store.stat("x"), store.get(1, 3)) == (3, b"bc")
    with fails("cannot list: access is denied"):
        store.list("")


def test_boto3_reads_what_is_written_and_both_know_its_checksums(bucket, boto, connect):
    store = connect(bucket)
    store.put("small", b"123456789")
    store.put("large", LARGE)
    boto.put_object(Bucket=bucket, Key="foreign", Body=b"123456789")
    assert boto.get_object(Bucket=bucket, Key="large")["Body"].read() == LARGE
    assert boto.head_object(Bucket=bucket, Key="large")["ETag"].endswith('-3"')
    md5 = hashlib.md5(b"123456789").hexdigest()
    assert store.checksums("small") == [0xE3069283, md5]
    assert store.checksums("foreign") == [None, md5]
    # The server has joined the parts' CRCs itself, and agreed.
    assert store.checksums("large") == [0x151C0003, ""]


def test_markers_are_folders(bucket, boto, connect):
    for key in "a/", "a/empty/", "a/full/", "a/full/x", "a/implied/y":
        boto.put_object(Bucket=bucket, Key=key)
    store = connect(bucket)
    assert store.list("a") == ["a/empty/", "a/full/", "a/implied/"]
    assert store.walk("a") == ["a/empty/", "a/full/", "a/full/x", "a/implied/y"]
    assert (store.stat("a/empty"), store.list("a/empty")) == ("folder", [])
    with fails("it is a folder"):
        store.open("a/full")
    store.remove("a/empty")
    store.remove("a/full")
    assert store.walk("") == ["a/", "a/full/", "a/full/x", "a/implied/y"]


def test_keys_that_xml_cannot_hold(bucket, boto, connect):
    names = [" ", "a\x01b", "a\nb", "a\rb"]
    store = connect(bucket)
    for name in [*names, "kept"]:
        store.put(name, b"x")
    assert store.list("") == [*names, "kept"]
    store.remove_many([*names, "absent"])
    assert store.list("") == ["kept"]


def test_a_reader_outlives_an_overwrite_on_a_versioned_bucket(bucket, boto, connect):
    boto.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    old = boto.put_object(Bucket=bucket, Key="x", Body=b"old old")["VersionId"]
    opened, listed = connect(bucket), connect(bucket)
    opened.open("x")
    listed.open_listed("")
    assert listed.get(0, 3) == b"old"
    boto.put_object(Bucket=bucket, Key="x", Body=b"new")
    assert opened.get(4, 7) == b"old"
    boto.delete_object(Bucket=bucket, Key="x")
    assert listed.get(4, 7) == b"old"
    boto.delete_object(Bucket=bucket, Key="x", VersionId=old)
    with fails(r"\[changed\]"):
        opened.get(0, 3)


def test_only_idle_uploads_at_or_below_a_key_are_cleared(bucket, boto, connect):
    keys = ["run", "run-2/x", "run/a b+c", "runs"]
    for key in keys:
        boto.create_multipart_upload(Bucket=bucket, Key=key)
    store = connect(bucket)
    store.clear_abandoned("run", 3600)
    assert uploads_of(boto, bucket) == keys
    store.clear_abandoned("run", 0)
    assert uploads_of(boto, bucket) == ["run-2/x", "runs"]
    store.clear_abandoned("", 0)
    assert uploads_of(boto, bucket) == []


def test_a_role_from_a_real_sts(bucket, minio, connect):
    write_config(
        "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = keys\n"
        f"[profile keys]\naws_access_key_id = {minio.access_key}\n"
        f"aws_secret_access_key = {minio.secret_key}\n"
    )
    store = connect(bucket, "role", AWS_SECRET_ACCESS_KEY="unused")
    store.put("x", b"abc")
    assert store.stat("x") == 3
