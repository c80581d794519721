"""Headrace's own nodes, as processes."""

import base64
import json
import os
import signal
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.servers.process import running

HEADRACE = Path(
    os.environ.get("HEADRACE_TEST_COMMAND") or Path(sys.executable).with_name("headrace")
)
ADMINISTRATOR = {"HEADRACE_ACCESS_KEY": "first", "HEADRACE_SECRET_KEY": "never-print-this-key"}


@dataclass
class Node:
    process: "subprocess.Popen[bytes]"
    url: str
    id: str
    zone: str
    folder: Path
    keys: Mapping[str, str]
    ca_file: Path | None
    # What it printed when it was ready. Its gateways are under "s3", "webhdfs" and "nfs".
    said: Mapping[str, str]

    def request(
        self, method: str, target: str, body: object = None, keys: Mapping[str, str] | None = None
    ) -> tuple[int, Mapping[str, str], bytes]:
        """The status, the headers and the body, by HTTP's Basic scheme."""
        keys = self.keys if keys is None else keys
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + target, data, method=method)
        if keys:
            pair = f"{keys['HEADRACE_ACCESS_KEY']}:{keys['HEADRACE_SECRET_KEY']}"
            request.add_header("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
        handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
        if self.ca_file:
            context = ssl.create_default_context(cafile=self.ca_file)
            handlers.append(urllib.request.HTTPSHandler(context=context))
        try:
            with urllib.request.build_opener(*handlers).open(request, timeout=60) as answer:
                return answer.status, answer.headers, answer.read()
        except urllib.error.HTTPError as answer:
            with answer:
                return answer.code, answer.headers, answer.read()  # type: ignore[return-value]

    def ask(self, method: str, target: str, body: object = None) -> Any:
        status, _, text = self.request(method, target, body)
        if status != 200:
            raise RuntimeError(f"{method} {target}: {status} {text!r}")
        return json.loads(text)

    def disk(self, name: str) -> str:
        """The place of one that it offers."""
        return f"{self.url.replace('http', 'disk', 1)}/{name}"

    def figure(self, name: str) -> int:
        """One of its own in `status`, as it is now."""
        (own,) = [one for one in self.ask("GET", "/v1/status")["nodes"] if one["id"] == self.id]
        return int(own["memory_bytes"] + own["disk_bytes"] if name == "cached" else own[name])

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(30)

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)


@dataclass
class Nodes:
    """A cluster. With no `catalog` it has a SQLite file."""

    folder: Path
    stack: ExitStack
    catalog: str
    keys: Mapping[str, str]
    ca_file: Path | None = None
    started: list[Node] = field(default_factory=list)

    def start(
        self,
        *flags: object,
        like: Node | None = None,
        prefix: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> Node:
        """`like` gives it the cache and the address of one that has ended."""
        number = len(self.started)
        folder = like.folder if like else self.folder / f"cache-{number}"
        log = self.folder / f"node-{number}.log"
        defaults = {
            "--listen": like.url.split("/")[-1] if like else "127.0.0.1:0",
            "--catalog": self.catalog,
            "--cache-dir": folder,
            "--cache-size": "512MiB",
            "--memory": "64MiB",
        }
        rest = [word for pair in defaults.items() if pair[0] not in flags for word in pair]

        def line() -> str:
            lines = log.read_text(errors="replace").splitlines(keepends=True)
            return next((one for one in lines if one.startswith("{") and one.endswith("\n")), "")

        process = self.stack.enter_context(
            running(
                [*prefix, HEADRACE, "serve", *rest, *flags],
                log=log,
                is_ready=lambda: bool(line()),
                environment={"HEADRACE_CLUSTER": "", **self.keys, **(environment or {})},
            )
        )
        said = json.loads(line())
        node = Node(
            process, said["url"], said["id"], said["zone"], folder, self.keys, self.ca_file, said
        )
        self.started.append(node)
        return node

    @property
    def living(self) -> list[Node]:
        return [node for node in self.started if node.is_running]

    def environment(self) -> dict[str, str]:
        """A client's."""
        trust = {"HEADRACE_CA_FILE": str(self.ca_file)} if self.ca_file else {}
        return {"HEADRACE_CLUSTER": ",".join(n.url for n in self.living), **self.keys, **trust}

    def total(self, figure: str, zone: str | None = None) -> int:
        return sum(node.figure(figure) for node in self.living if zone in (None, node.zone))


@contextmanager
def run_nodes(
    folder: Path, *, catalog: str | None = None, keys: Mapping[str, str] = ADMINISTRATOR
) -> Iterator[Nodes]:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        yield Nodes(folder, stack, catalog or str(folder / "catalog.db"), keys)


def make_certificate(folder: Path, *addresses: str) -> tuple[Path, Path]:
    """One that signs itself, and its key."""
    certificate, key = folder / "node.crt", folder / "node.key"
    names = ",".join(f"IP:{address}" for address in addresses)
    kind = "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"
    subject = "-subj", "/CN=headrace-test", "-addext", f"subjectAltName={names}"
    subprocess.run(
        ["openssl", "req", *kind, *subject, "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key
