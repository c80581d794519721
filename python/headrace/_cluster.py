"""Intents, roll-outs and the status of a cluster of nodes."""

import json
import logging
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal
from urllib.parse import quote

from headrace import _arguments, _core
from headrace.errors import UsageError

Row = dict[str, Any]
Time = float | str | timedelta


def _route(*parts: object) -> str:
    return "/v1/" + "/".join(quote(str(part), safe="") for part in parts)


def _place(value: _arguments.Place) -> str:
    return _core.place_for_nodes(_arguments.place("place", value))


def _seconds(name: str, value: Time | None) -> float | None:
    return None if value is None else _arguments.seconds(name, value)


def _request(**members: Any) -> str:
    given = {key: value for key, value in members.items() if value is not None}
    return _arguments.as_json("the arguments", given, UsageError)


class Cluster:
    """A connection to the nodes. Results are dicts, as the commands' `--json` gives them."""

    def __init__(
        self,
        cluster: _arguments.Names | None = None,
        *,
        zone: str | None = None,
        access_key: str | None = None,
        catalog: _arguments.Place | None = None,
    ) -> None:
        """By default from HEADRACE_CLUSTER, HEADRACE_ZONE and the like."""
        settings = _core.Access(*_arguments.access(cluster, zone, access_key, catalog))
        self._native = _core.Cluster(settings)

    def _ask(self, method: str, target: str, body: str = "", place: str = "") -> Any:
        return json.loads(self._native.ask(method, target, body, place))

    def _submit(self, wait: bool, **members: Any) -> Row:
        intent: Row = json.loads(self._native.submit(_request(**members)))
        return self.wait(intent["id"]) if wait else intent

    def status(self) -> Row:
        """The nodes, the zones, and what they hold."""
        return dict(self._ask("GET", _route("status")))

    def warm(
        self,
        place: _arguments.Place,
        *,
        zone: _arguments.Names | None = None,
        copies: int | None = None,
        readers: int | None = None,
        gpus: int | None = None,
        replication: int | None = None,
        include: Sequence[str] | None = None,
        priority: _arguments.Priority = "normal",
        ttl: Time = "1h",
        within: Time | None = None,
        wait: bool = False,
    ) -> Row:
        """Bring a file, a folder, a pattern or a dataset into the nodes, and keep it there.

        Args:
            zone: One or several. By default this host's.
            copies: Of each block in each zone.
            readers: How many will read it at once, for the nodes to choose the copies by.
            gpus: How many would wait for it, for nodes that have prices.
            replication: On HDFS, raise the files' own replication to this instead.
            include: Only files whose names start with one of these.
            ttl: The lease. When it runs out, the copies are reclaimed.
            within: When it is needed. Of a tenant's intents, the earliest goes first.
        """
        return self._submit(
            wait,
            place=_place(place),
            zones=_arguments.names("zone", zone),
            copies=copies,
            readers=readers,
            gpus=gpus,
            replication=replication,
            include=_arguments.names("include", include),
            priority=priority,
            ttl=_seconds("ttl", ttl),
            within=_seconds("within", within),
        )

    def warm_run(
        self,
        state: Mapping[str, Any],
        *,
        end_step: int | None = None,
        zone: _arguments.Names | None = None,
        priority: _arguments.Priority = "normal",
        ttl: Time = "1h",
        wait: bool = False,
    ) -> Row:
        """Bring in what a run reads from a loader's `state_dict()` on, as far as it fits."""
        return self._submit(
            wait,
            state=state,
            end_step=end_step,
            running=False,
            zones=_arguments.names("zone", zone),
            priority=priority,
            ttl=_seconds("ttl", ttl),
        )

    def intents(self, *, ended: bool = False) -> list[Row]:
        """The live ones; with `ended`, those that ended last too."""
        return list(self._ask("GET", _route("intents") + ("?all" if ended else "")))

    def intent(self, id: str) -> Row:
        """One intent's state, progress and accounts."""
        return dict(self._ask("GET", _route("intents", id)))

    def wait(self, id: str, timeout: Time | None = None) -> Row:
        """Wait until it is ready. Raises StorageError if it ends otherwise, or time runs out."""
        return dict(json.loads(self._native.wait(id, _seconds("timeout", timeout))))

    def renew(self, id: str) -> None:
        """Start its lease again."""
        self._ask("POST", _route("intents", id, "renew"))

    def cancel(self, id: str) -> Row:
        """End it. Its extra copies are reclaimed."""
        return dict(self._ask("DELETE", _route("intents", id)))

    def _await(self, release: Row, wait: Literal["announced", "live"] | None) -> Row:
        if wait is None:
            return release
        channel, number = release["channel"], release["release"]
        return dict(
            json.loads(self._native.wait_for_release(channel, number, wait == "live", None))
        )

    def publish(
        self,
        place: _arguments.Place,
        *,
        channel: str,
        zones: _arguments.Names | None = None,
        copies: int | None = None,
        priority: _arguments.Priority = "normal",
        patience: Time | None = None,
        wait: Literal["announced", "live"] | None = "announced",
    ) -> Row:
        """Load a model into zones, and then announce it to the channel's followers.

        Args:
            patience: How long the followers that are ready wait for the others. By default 5m.
        """
        _check_wait(wait)
        typed = _place(place)
        body = _request(
            request=uuid.uuid4().hex,
            place=typed,
            zones=_arguments.names("zones", zones or self._native.own_zones()),
            copies=copies,
            priority=priority,
            patience=_seconds("patience", patience),
        )
        return self._await(
            self._ask("POST", _route("channels", channel, "releases"), body, typed), wait
        )

    def rollback(
        self,
        channel: str,
        *,
        to: int | None = None,
        wait: Literal["announced", "live"] | None = "announced",
    ) -> Row:
        """Announce the release that was live before, or release `to`, again."""
        _check_wait(wait)
        return self._await(
            self._ask(
                "POST",
                _route("channels", channel, "rollback"),
                _request(to=to, request=uuid.uuid4().hex),
            ),
            wait,
        )

    def channel(self, name: str) -> Row:
        """Its releases and its followers."""
        return dict(self._ask("GET", _route("channels", name)))

    def follow(
        self,
        channel: str,
        into: _arguments.Place,
        *,
        hook: Callable[[int, str], object] | None = None,
        name: str | None = None,
        keep: int = 1,
        once: bool = False,
    ) -> None:
        """Keep the link `into`/current at the channel's live release. It does not return.

        Args:
            hook: Called with the release's number and folder after each switch. If it raises, it
                is called again later.
            keep: How many earlier releases stay on the disk, for a rollback.
            once: Return when the folder has the newest release.
        """

        def switched(release: int, path: bytes) -> str:
            try:
                if hook is not None:
                    hook(release, os.fsdecode(path))
            except Exception as problem:
                return ascii(problem)
            return ""

        folder, spare = _arguments.place("into", into), _arguments.count("keep", keep)
        note = logging.getLogger("headrace").info
        self._native.follow(channel, folder, name or "", spare, once, switched, note)


def _check_wait(wait: object) -> None:
    if wait not in ("announced", "live", None):
        raise UsageError(f"wait must be 'announced', 'live' or None, not {wait!r}")
