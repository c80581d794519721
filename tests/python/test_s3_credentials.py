"""Where the S3 store finds keys, and how it renews them. Every service is a mock on loopback."""

# ruff: noqa: F811 (fixtures are imported)
import datetime
import json
import re
import time
from urllib.parse import parse_qsl

import pytest
from s3_support import connect, fails, mock, write_config  # noqa: F401

from tests.servers.mock import Reply, error

ROLE = "arn:aws:iam::123456789012:role/trainer"


def key_of(call):
    return re.search("Credential=([^/]+)", call.headers["authorization"])[1]


class Cloud:
    """An S3 that takes any keys but the expired ones, and issues them numbered."""

    def __init__(self, mock):
        self.issued = 0
        self.seconds = 3600
        self.expired = set()
        self.s3 = mock(self.serve)

    def serve(self, call):
        return error(400, "ExpiredToken") if key_of(call) in self.expired else Reply(body=b"abc")

    def key_used(self, store):
        assert store.stat("x") == 3
        return key_of(self.s3.calls[-1])

    def issue(self):
        self.issued += 1
        end = datetime.datetime.fromtimestamp(time.time() + self.seconds, datetime.timezone.utc)
        return {
            "AccessKeyId": f"key{self.issued}",
            "SecretAccessKey": "never-shown",
            "SessionToken": f"token{self.issued}",
            "Expiration": end.isoformat(),
        }

    def agent(self, call):
        keys = self.issue()
        keys["Token"] = keys.pop("SessionToken")
        return Reply(body=json.dumps(keys).encode())

    def sts(self, call):
        body = "".join(f"<{name}>{value}</{name}>" for name, value in self.issue().items())
        action = form_of(call)["Action"]
        for name in "Credentials", f"{action}Result", f"{action}Response":
            body = f"<{name}>{body}</{name}>"
        return Reply(body=body.encode())


def form_of(call):
    return dict(parse_qsl(call.body.decode()))


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = never-shown\n"


@pytest.fixture
def cloud(mock, monkeypatch):
    made = Cloud(mock)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", made.s3.endpoint)
    return made


@pytest.fixture
def sts(cloud, mock, monkeypatch):
    made = mock(cloud.sts)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", made.endpoint)
    return made


@pytest.fixture
def agent(cloud, mock, monkeypatch):
    made = mock(cloud.agent)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{made.endpoint}/v1/credentials")
    return made


ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "never-shown"}


def test_the_order_of_the_chain(cloud, agent, connect):
    assert cloud.key_used(connect()) == "key1"
    write_config(f"[default]\n{keys('config')}[profile a]\n{keys('a')}")
    assert cloud.key_used(connect()) == "config"
    write_config(f"[default]\n{keys('file')}", "AWS_SHARED_CREDENTIALS_FILE")
    assert cloud.key_used(connect()) == "file"
    assert cloud.key_used(connect(AWS_PROFILE="a")) == "a"
    assert cloud.key_used(connect(AWS_PROFILE="a", **ENVIRONMENT)) == "variable"
    assert cloud.key_used(connect(profile="a", **ENVIRONMENT)) == "a"


def test_a_profiles_server_gets_no_other_keys(cloud, agent, mock, connect):
    other = mock(cloud.serve)
    write_config(f"[default]\n{keys('default')}[profile b]\nendpoint_url = {other.endpoint}\n")
    with fails("no credentials were found in the profile 'b'"):
        connect(profile="b", **ENVIRONMENT).stat("x")
    assert other.calls == agent.calls == cloud.s3.calls == []


def test_making_a_store_sends_nothing(cloud, agent, connect):
    assert connect().server() == cloud.s3.endpoint
    assert agent.calls == cloud.s3.calls == []


def test_a_rotated_file_is_read_again(cloud, agent, connect):
    write_config(f"[default]\n{keys('old')}")
    store = connect(HEADRACE_PATIENCE="200ms")
    assert cloud.key_used(store) == "old"
    cloud.expired.add("old")
    with fails("the session token from the profile 'default' has expired"):
        store.stat("x")
    write_config("")
    with fails("cannot be renewed"):
        store.stat("x")
    write_config(f"[default]\n{keys('new')}")
    assert cloud.key_used(store) == "new"
    assert agent.calls == []


def test_a_profile_that_moves_keeps_its_new_keys_from_the_old_server(cloud, connect):
    write_config(f"[profile a]\nendpoint_url = {cloud.s3.endpoint}\n{keys('old')}")
    store = connect(profile="a")
    assert cloud.key_used(store) == "old"
    cloud.expired.add("old")
    write_config(f"[profile a]\nendpoint_url = http://127.0.0.1:1\n{keys('new')}")
    with fails("has been given another endpoint"):
        store.stat("x")


def test_many_threads_cause_one_refresh(cloud, agent, connect):
    agent.answer = lambda call: time.sleep(0.2) or cloud.agent(call)
    store = connect()
    store.stat_on_threads("x")
    assert cloud.issued == 1
    cloud.expired.add("key1")
    store.stat_on_threads("x")
    assert (cloud.issued, cloud.s3.calls[-1].headers["x-amz-security-token"]) == (2, "token2")


def test_keys_are_renewed_before_they_expire(cloud, agent, connect):
    cloud.seconds = 3
    store = connect()
    assert cloud.key_used(store) == "key1"
    time.sleep(1.6)
    assert cloud.key_used(store) == "key2"


def test_a_containers_token_file_is_read_for_each_request(cloud, agent, connect, tmp_path):
    file = tmp_path / "token"
    file.write_text("first\n")
    store = connect(
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=file, AWS_CONTAINER_AUTHORIZATION_TOKEN="fixed"
    )
    cloud.expired.add(cloud.key_used(store))
    file.write_text("second")
    cloud.key_used(store)
    cloud.key_used(connect(AWS_CONTAINER_AUTHORIZATION_TOKEN="fixed"))
    assert [call.headers["authorization"] for call in agent.calls] == ["first", "second", "fixed"]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(401, b"never"), "the container's agent gives no credentials: it answers 401"),
        (Reply(body=b'{"SecretAccessKey": "never'), "did not give credentials in AWS's JSON"),
        (Reply(body=b'{"SecretAccessKey": "never"}'), "have no access key"),
    ],
)
def test_an_agent_that_fails(agent, connect, reply, words):
    agent.answer = lambda call: reply
    with fails(words) as caught:
        connect().stat("x")
    assert "never" not in str(caught.value)


def test_a_first_fetch_that_times_out_is_tried_again(cloud, agent, connect):
    agent.answer = lambda call: time.sleep(2.5) if len(agent.calls) == 1 else cloud.agent(call)
    assert cloud.key_used(connect()) == "key1"


def test_a_first_fetch_outlasts_throttling(cloud, agent, connect):
    def throttle(call):
        time.sleep(0.4)
        return Reply(429) if len(agent.calls) <= 3 else cloud.agent(call)

    agent.answer = throttle
    assert cloud.key_used(connect(HEADRACE_PATIENCE="60s")) == "key1"


def test_an_instances_first_token_may_be_late(cloud, mock, connect):
    def serve(call):
        if call.method == "PUT":
            return time.sleep(1.5) if len(service.calls) == 1 else Reply(body=b"session")
        if "x-aws-ec2-metadata-token" not in call.headers:
            return Reply(401)
        return Reply(body=b"trainer") if call.path.endswith("/") else cloud.agent(call)

    service = mock(serve)
    store = connect(
        AWS_EC2_METADATA_SERVICE_ENDPOINT=service.endpoint, AWS_EC2_METADATA_DISABLED="false"
    )
    assert cloud.key_used(store) == "key1"


def test_web_identity(cloud, sts, connect, tmp_path):
    file = tmp_path / "token"
    file.write_text("never.first+/=\n")
    variables = {"AWS_WEB_IDENTITY_TOKEN_FILE": file, "AWS_ROLE_ARN": ROLE}
    store = connect(AWS_ROLE_SESSION_NAME="job", **variables)
    cloud.expired.add(cloud.key_used(store))
    assert "authorization" not in sts.calls[0].headers
    assert form_of(sts.calls[0]) == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": ROLE,
        "RoleSessionName": "job",
        "WebIdentityToken": "never.first+/=",
    }
    file.write_text("never.second")
    replies = [error(400, "IDPCommunicationError")]
    sts.answer = lambda call: replies.pop() if replies else cloud.sts(call)
    assert cloud.key_used(store) == "key2"
    assert form_of(sts.calls[-1])["WebIdentityToken"] == "never.second"

    write_config(f"[profile w]\nrole_arn = {ROLE}\nweb_identity_token_file = {file}\n")
    assert cloud.key_used(connect(profile="w")) == "key3"
    denial = error(403, "AccessDenied", "not never.second").body
    sts.answer = lambda call: Reply(403, b"<ErrorResponse>%b</ErrorResponse>" % denial)
    with fails(f"STS does not grant the role {ROLE}: the server answers 403 AccessDenied;"):
        connect(**variables).stat("x")
    file.unlink()
    with fails(r"\[other\] .* the token file .* is missing"):
        connect(**variables).stat("x")


def test_chained_roles(cloud, sts, connect):
    write_config(
        f"[profile outer]\nrole_arn = {ROLE}-2\nsource_profile = inner\nexternal_id = a b\n"
        "duration_seconds = 900\n"
        f"[profile inner]\nrole_arn = {ROLE}\ncredential_source = Environment\n"
        f"[profile self]\nrole_arn = {ROLE}\nsource_profile = self\n{keys('own')}"
    )
    assert cloud.key_used(connect(profile="outer", **ENVIRONMENT)) == "key2"
    assert cloud.key_used(connect(profile="self")) == "key3"
    assert [key_of(call) for call in sts.calls] == ["variable", "key1", "own"]
    wanted = {"RoleArn": f"{ROLE}-2", "ExternalId": "a b", "DurationSeconds": "900"}
    assert form_of(sts.calls[1]).items() >= wanted.items()


def test_a_credential_process(cloud, connect, tmp_path):
    file = tmp_path / "my keys.json"
    file.write_text(json.dumps(cloud.issue() | {"Version": 1}))
    write_config(f'[default]\ncredential_process = cat "{file}"\n')
    store = connect()
    cloud.expired.add(cloud.key_used(store))
    file.write_text(json.dumps(cloud.issue() | {"Version": 1}))
    assert cloud.key_used(store) == "key2"
    assert cloud.s3.calls[-1].headers["x-amz-security-token"] == "token2"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("sso_session = corp", "single sign-on.*aws configure export-credentials --profile p"),
        (f"role_arn = {ROLE}\nsource_profile = p", "leads in a circle"),
        (f"role_arn = {ROLE}", "needs one of source_profile and credential_source"),
        (f"role_arn = {ROLE}\nsource_profile = p\nmfa_serial = 1", "uses MFA"),
        ("credential_process = echo never; exit 3", "ended with the status 3"),
        ("credential_process = echo never", "did not give credentials"),
        ("credential_process = yes never", "did not give credentials"),
        ("aws_access_key_id = a\nnever", "config:3: this line is not NAME = VALUE"),
    ],
)
def test_a_profile_that_cannot_work(cloud, connect, settings, words):
    write_config(f"[profile p]\n{settings}\n")
    with fails(words) as caught:
        connect(profile="p", HEADRACE_PATIENCE="100ms").stat("x")
    assert "never" not in str(caught.value)


@pytest.mark.parametrize("has_tokens", [True, False])
def test_an_instance_role(cloud, mock, connect, has_tokens):
    roles = "/latest/meta-data/iam/security-credentials/"

    def serve(call):
        if (call.method, call.path) == ("PUT", "/latest/api/token"):
            asks = "x-aws-ec2-metadata-token-ttl-seconds" in call.headers
            return Reply(body=b"session") if has_tokens and asks else Reply(405)
        if has_tokens and call.headers.get("x-aws-ec2-metadata-token") != "session":
            return Reply(401)
        if call.path == roles:
            return Reply(body=b"trainer")
        return cloud.agent(call) if call.path == f"{roles}trainer" else Reply(404)

    service = mock(serve)
    here = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{service.endpoint}/"}
    with fails("no credentials were found"):
        connect(**here).stat("x")
    assert service.calls == []

    enabled = here | {"AWS_EC2_METADATA_DISABLED": "false"}
    store = connect(**enabled)
    cloud.expired.add(cloud.key_used(store))
    assert cloud.key_used(store) == "key2"
    if has_tokens:
        service.answer = lambda call: serve(call) if call.method == "PUT" else Reply(404)
    with fails("no credentials were found"):
        connect(AWS_EC2_METADATA_V1_DISABLED="true", **enabled).stat("x")
