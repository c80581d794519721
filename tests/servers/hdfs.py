"""Hadoop's mini-cluster, as a real HDFS: a pair of name nodes, and two data nodes."""

import json
import shutil
import socket
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from xml.sax.saxutils import escape

from tests.servers.kerberos import REALM, Kerberos, run_kerberos
from tests.servers.process import INSTALLED, MissingServerError, free_port, running

SUPERUSER = "hdfs"

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

_LOGGING = """\
log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
"""

_SETTINGS: dict[str, object] = {
    "dfs.client.failover.proxy.provider.test": (
        "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
    ),
    "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
    "dfs.datanode.https.address": "127.0.0.1:0",
    "dfs.blocksize": 8 << 20,
    "dfs.namenode.fs-limits.min-block-size": 0,
    # There is no third data node to take a dead one's place.
    "dfs.client.block.write.replace-datanode-on-failure.policy": "NEVER",
    "dfs.ha.standby.checkpoints": "false",
    # The rest shortens waits.
    "dfs.webhdfs.use.ipc.callq": "false",
    "dfs.ha.log-roll.period": -1,
    "dfs.heartbeat.interval": "200ms",
    "dfs.client.failover.sleep.base.millis": 50,
    "dfs.client.failover.sleep.max.millis": 500,
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 10,
    "ipc.client.connect.retry.interval": 100,
}


@dataclass(frozen=True)
class Hdfs:
    folder: Path
    control_port: int
    rpc_ports: tuple[int, int]
    http_ports: tuple[int, int]
    https_ports: tuple[int, int]  # Served only with Kerberos.
    kerberos: Kerberos | None

    @property
    def root(self) -> str:
        """How its places start. Anyone may write in the root folder."""
        return "webhdfs://" + ",".join(f"127.0.0.1:{port}" for port in self.http_ports)

    @property
    def tls_root(self) -> str:
        return "swebhdfs://" + ",".join(f"127.0.0.1:{port}" for port in self.https_ports)

    @property
    def ca_file(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def active(self) -> int:
        return int(self.order("active"))

    def order(self, *words: object) -> str:
        """One of those in Cluster.java."""
        path = quote(" ".join(map(str, words)))
        with _OPENER.open(f"http://127.0.0.1:{self.control_port}/{path}", timeout=120) as answer:
            return str(answer.read().decode().strip())

    def call(self, method: str, path: str, op: str, body: bytes = b"", **parameters: object) -> Any:
        """A request as the superuser, without Kerberos: a second opinion. JSON comes parsed."""
        query = urlencode({"op": op, "user.name": SUPERUSER} | parameters)
        url = f"http://127.0.0.1:{self.http_ports[self.active]}/webhdfs/v1{quote(path)}?{query}"
        if op in ("CREATE", "APPEND"):
            first = urllib.request.Request(f"{url}&noredirect=true", method=method)
            with _OPENER.open(first, timeout=60) as answer:
                url = json.load(answer)["Location"]
        request = urllib.request.Request(url, body or None, method=method)
        with _OPENER.open(request, timeout=60) as answer:
            is_json = answer.headers.get_content_type() == "application/json"
            return json.load(answer) if is_json else answer.read()

    def names_in(self, path: str) -> list[str]:
        """Hidden ones too."""
        entries = self.call("GET", path, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        return [entry["pathSuffix"] for entry in entries]


def _write_settings(file: Path, settings: dict[str, object]) -> None:
    properties = "".join(
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in settings.items()
    )
    file.write_text(f"<configuration>\n{properties}</configuration>\n")


def _secure(server: Hdfs, kerberos: Kerberos) -> dict[str, object]:
    """Makes a certificate, and returns the settings for Kerberos and TLS."""
    for arguments in (
        "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1,DNS:localhost",
        "pkcs12 -export -inkey key.pem -in certificate.pem -out keys.p12 -passout pass:secret",
    ):
        command = ["openssl", *arguments.split()]
        subprocess.run(command, cwd=server.folder, check=True, capture_output=True)
    _write_settings(
        server.folder / "ssl-server.xml",
        {
            "ssl.server.keystore.location": server.folder / "keys.p12",
            "ssl.server.keystore.type": "pkcs12",
            "ssl.server.keystore.password": "secret",
        },
    )
    (server.folder / "cookie-secret").write_text("secret")
    web = f"HTTP/127.0.0.1@{REALM}"
    settings: dict[str, object] = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": web,
        "hadoop.http.authentication.kerberos.keytab": kerberos.keytab,
        "hadoop.http.authentication.signature.secret.file": server.folder / "cookie-secret",
        "dfs.web.authentication.kerberos.principal": web,
        "dfs.block.access.token.enable": "true",
        "dfs.http.policy": "HTTP_AND_HTTPS",
        "ignore.secure.ports.for.testing": "true",
    }
    for role in "namenode", "datanode":
        settings[f"dfs.{role}.kerberos.principal"] = f"{SUPERUSER}/localhost@{REALM}"
        settings[f"dfs.{role}.keytab.file"] = kerberos.keytab
    for number, port in enumerate(server.https_ports):
        settings[f"dfs.namenode.https-address.test.nn{number}"] = f"127.0.0.1:{port}"
    return settings


@contextmanager
def run_hdfs(folder: Path, *, secure: bool = False) -> Iterator[Hdfs]:
    """A `secure` one serves TLS too, and wants Kerberos, which knows alice."""
    if not (INSTALLED / "hdfs/pom.xml").exists() or shutil.which("java") is None:
        raise MissingServerError("Hadoop is not installed: run `make servers`")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        kerberos = None
        if secure:
            principals = [f"{SUPERUSER}/localhost", "HTTP/127.0.0.1", "alice"]
            kerberos = stack.enter_context(run_kerberos(folder / "kerberos", principals))
        rpc, http, https = ((free_port(), free_port()) for _ in range(3))
        server = Hdfs(folder, free_port(), rpc, http, https, kerberos)
        settings = _SETTINGS | (_secure(server, kerberos) if kerberos else {})
        settings |= {"test.folder": folder / "data", "test.control.port": server.control_port}
        for number in 0, 1:
            settings[f"test.rpc.port.nn{number}"] = rpc[number]
            settings[f"test.http.port.nn{number}"] = http[number]
        _write_settings(folder / "core-site.xml", settings)
        _write_settings(folder / "hdfs-site.xml", settings)
        (folder / "log4j.properties").write_text(_LOGGING)
        (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        command = [
            "java",
            *("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "--add-opens=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
            "-Djava.net.preferIPv4Stack=true",
            f"-Djava.io.tmpdir={folder}",
            f"-Djdk.net.hosts.file={folder / 'hosts'}",  # In place of DNS.
            *([f"-Djava.security.krb5.conf={kerberos.settings}"] if kerberos else []),
            *("-cp", f"{folder}:{INSTALLED}/hdfs/lib/*"),
            Path(__file__).with_name("hdfs_cluster") / "Cluster.java",
        ]
        with running(
            command,
            log=folder / "hdfs.log",
            is_ready=lambda: server.active == 0,
            environment={} if secure else {"HADOOP_USER_NAME": SUPERUSER},
        ):
            yield server
