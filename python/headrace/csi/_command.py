"""Runs `headrace`. No text of a request meets a shell, or can be taken for a flag."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from grpc import StatusCode

from headrace.csi._calls import CallError, invalid
from headrace.csi._messages import Pair

# Keys alone. A variable that names a file, a program or a server would let whoever may write a
# secret act as the driver, which is root.
_SECRETS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "HEADRACE_ACCESS_KEY",
    "HEADRACE_SECRET_KEY",
    "PGPASSWORD",
)
_USAGE = 2

# With None for its value, a flag stands alone.
Flag = tuple[str, str | None]


@dataclass(frozen=True)
class Command:
    program: str
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

    def with_secrets(self, secrets: Iterable[Pair]) -> "Command":
        given = {pair.key: pair.value for pair in secrets}
        for name, value in given.items():
            if name not in _SECRETS:
                raise invalid(f"a secret may have only {', '.join(_SECRETS)}, and not {name!r}")
            if "\0" in value:
                raise invalid(f"the secret's {name} has a NUL")
        environment = dict(self.environment)
        if "AWS_ACCESS_KEY_ID" in given:
            environment.pop("AWS_SESSION_TOKEN", None)  # It belongs to the driver's own key.
        return Command(self.program, environment | given)

    def run(self, verb: str, *operands: str, flags: Sequence[Flag] = ()) -> Any:
        """What it prints, as JSON. It has no deadline here, since the command has its own."""
        words = [self.program, *verb.split(), "--json"]
        for name, value in flags:
            if value == "":  # The parser would take the next word for it.
                raise invalid(f"{name} has no value")
            words.append(f"--{name}" if value is None else f"--{name}={value}")
        words += ["--", *operands] if operands else []
        if any("\0" in word for word in words):
            raise invalid("the request has a NUL")
        done = subprocess.run(
            words,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            code = StatusCode.INVALID_ARGUMENT if done.returncode == _USAGE else StatusCode.INTERNAL
            said = " ".join(done.stderr.split()).removeprefix("error: ")
            raise CallError(code, said or f"`headrace {verb}` ended with {done.returncode}")
        return json.loads(done.stdout or "null")

    def volumes(self) -> dict[str, bool]:
        """Whether each is whole, and not half made or half removed."""
        return {one["name"]: one["ready"] for one in self.run("volume list")["volumes"]}

    def expect_volume(self, name: str) -> None:
        if not self.volumes().get(name):
            raise CallError(StatusCode.NOT_FOUND, f"there is no volume {name!r}")
