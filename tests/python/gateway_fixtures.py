"""Gateways for one test. A test file asks with `pytest_plugins = ["gateway_fixtures"]`."""

import http.client
import os
import urllib.parse
from contextlib import closing, contextmanager
from xml.etree import ElementTree

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from support import command, command_json

from tests.servers.gateway import S3Gateway
from tests.servers.nodes import run_nodes

pytest_plugins = ["volume_fixtures"]

B = {"Bucket": "data"}
# A sanitizer's own memory is many times the gateway's.
WEIGHS = "HEADRACE_TEST_COMMAND" not in os.environ


@contextmanager
def gateways_on(catalog, folder):
    """Yields what starts one. They share the volume `data`, which must be sound at the end."""
    pool = "--pool", f"hot={folder}/pool"
    command("volume", "create", "data", *pool, "--ranges", 2, "--trash", "0s", "--catalog", catalog)
    with run_nodes(folder / "nodes", catalog=catalog) as nodes:

        def start(*flags, ca_file=None, **options):
            nodes.ca_file = ca_file
            node = nodes.start(
                "--s3", "127.0.0.1:0", "--bucket-pool", folder / "pool", *flags, **options
            )
            return S3Gateway(node, node.keys)

        yield start
        for log in sorted(nodes.folder.glob("*.log")):
            print(log.read_text(errors="replace"))
        for node in nodes.living:
            node.process.terminate()
        assert {node.process.wait(60) for node in nodes.started} <= {0, -9}
    command("volume", "check", "data", "--catalog", catalog)


@pytest.fixture
def start_gateway(tmp_path, own_settings, monkeypatch):
    """On SQLite, in the environment's catalog."""
    monkeypatch.setenv("HEADRACE_CATALOG", str(tmp_path / "catalog.db"))
    with gateways_on(str(tmp_path / "catalog.db"), tmp_path) as start:
        yield start


@pytest.fixture
def start_on_either(volume_catalog, tmp_path):
    with gateways_on(volume_catalog, tmp_path) as start:
        yield start


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()


@pytest.fixture
def s3(gateway):
    return gateway.client()


def as_tenant(gateway, name, *flags):
    made = command_json("tenant", "add", name, *flags)
    keys = {"HEADRACE_ACCESS_KEY": made["access_key"], "HEADRACE_SECRET_KEY": made["secret_key"]}
    return S3Gateway(gateway.node, keys)


def code_of(call, **arguments):
    """S3's name for the error that boto3's call meets, or None."""
    try:
        call(**B | arguments)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return None


def read(s3, key, **arguments):
    return s3.get_object(**B | arguments, Key=key)["Body"].read()


def keys_in(s3, **arguments):
    """With the common prefixes, each page in order."""
    pages = s3.get_paginator("list_objects_v2").paginate(**B | arguments)
    return [key for page in pages for key in keys_of(page)]


def keys_of(page):
    keys = [one["Key"] for one in page.get("Contents", [])]
    assert keys == sorted(keys, key=str.encode)
    return sorted(keys + [one["Prefix"] for one in page.get("CommonPrefixes", [])], key=str.encode)


def sign(gateway, method, target, headers=None):
    """The headers of a request whose target is sent as it is."""

    class AsItIs(SigV4Auth):
        def _normalize_url_path(self, path):
            return path

    headers = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"} | (headers or {})
    request = AWSRequest(method, gateway.endpoint + target, headers)
    key = Credentials(gateway.keys["HEADRACE_ACCESS_KEY"], gateway.keys["HEADRACE_SECRET_KEY"])
    AsItIs(key, "s3", "us-east-1").add_auth(request)
    return dict(request.headers)


def send(gateway, method, target, body=b"", headers=None):
    """The status, or S3's name for the error; the headers; and the body."""
    if target.startswith("http"):
        target = urllib.parse.urlsplit(target)._replace(scheme="", netloc="").geturl()
    with closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=60)) as connection:
        connection.request(method, target, body, headers or {})
        answer = connection.getresponse()
        text = answer.read()
    is_error = answer.status >= 400 and text
    return (
        ElementTree.fromstring(text).findtext("Code") if is_error else answer.status,
        answer.headers,
        text,
    )


def send_signed(gateway, method, target, body=b"", headers=None):
    return send(gateway, method, target, body, sign(gateway, method, target, headers))


def head_of(gateway, method, target, headers):
    """A signed request up to its body, for a bare socket."""
    lines = {"Host": f"127.0.0.1:{gateway.port}"} | sign(gateway, method, target, headers)
    text = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"{method} {target} HTTP/1.1\r\n{text}\r\n".encode()


def pool_bytes(tmp_path):
    """Of all volumes' objects."""
    return sum(file.stat().st_size for file in tmp_path.glob("pool/*/*/*"))


def collect():
    command("volume", "gc", "data", "--grace", "0s")
