import os
import subprocess

import pytest
from support import BUILD, server

from tests.servers.postgres import PASSWORD, run_postgres

TESTS = BUILD / "tests/headrace_tests"


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with server(run_postgres(tmp_path_factory.mktemp("postgres"))) as started:
        yield started


def conformance(url, tests="*"):
    done = subprocess.run(
        [TESTS, f"--gtest_filter=DatabaseConformance.{tests}"],
        env=os.environ | {"HEADRACE_TEST_DATABASE": url},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert PASSWORD not in done.stdout
    assert done.stderr == ""  # Where libpq would print notices.
    return done


def passed(done):
    return done.returncode == 0 and "[       OK ]" in done.stdout


def test_postgres_conforms(postgres):
    done = conformance(postgres.new_database())
    assert passed(done), done.stdout


def test_a_refusal_gives_the_reason_and_not_the_password(postgres):
    url = postgres.new_database()
    for wrong, words in (
        (url.replace(PASSWORD, f"{PASSWORD}2"), "password authentication failed"),
        (postgres.url("absent"), 'database "absent" does not exist'),
        (f"{url}?sslmode=require", "does not support SSL"),
    ):
        assert words in conformance(wrong, "TellsTheTime").stdout.replace('\\"', '"')


def test_tls_is_verified(tmp_path):
    with server(run_postgres(tmp_path, tls=True)) as secure:
        url = secure.new_database()
        done = conformance(url, "ValuesComeBackExactly")
        assert passed(done), done.stdout
        by_another_name = f"{url}&host=other&hostaddr={secure.host}"
        assert "does not match host name" in conformance(by_another_name, "TellsTheTime").stdout


@pytest.mark.parametrize(
    "name",
    [
        "ARestartBetweenCallsGoesUnnoticed",
        "AStopFailsCallsUntilTheStart",
        "SilenceFailsEveryCallerInSeconds",
    ],
)
def test_outage(postgres, name):
    with subprocess.Popen(
        ["timeout", "120", TESTS, f"--gtest_filter=DatabaseOutage.{name}"],
        env=os.environ | {"HEADRACE_TEST_FAILING_DATABASE": postgres.new_database()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as client:
        output = ""
        for line in client.stdout:
            output += line
            if line.startswith("server: "):
                getattr(postgres, line.split()[1])()
                print(file=client.stdin, flush=True)
    assert client.returncode == 0, output
    assert "[       OK ]" in output
