"""Makes, grows and deletes volumes. A claim is a whole volume, and its size the root's quota."""

import re

from grpc import StatusCode

from headrace.csi import _messages as m
from headrace.csi._access import mount_flags
from headrace.csi._calls import CallError, Claims, invalid, required
from headrace.csi._command import Command, Flag
from headrace.csi._names import id_for, is_provisioned, volume_of


class Controller:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._claims = Claims()

    def abilities(self, _: m.Empty) -> m.Abilities:
        numbers = m.CREATES_AND_DELETES, m.LISTS, m.EXPANDS
        return m.Abilities(tuple(m.Ability(m.Kind(number)) for number in numbers))

    def create(self, request: m.Create) -> m.OneVolume:
        name = id_for(required(request.name, "name"))
        for access in required(request.accesses, "volume capabilities"):
            mount_flags(access)
        if request.source is not None:
            raise invalid("a volume cannot be made from a snapshot or from another volume")
        capacity = request.capacity or m.Capacity()
        wanted = _bytes_of(capacity)
        flags, limits = _flags_of(request.parameters)
        command = self._command.with_secrets(request.secrets)
        with self._claims.hold(name):
            is_whole = command.volumes().get(name)
            if is_whole is False:
                command.run("volume remove", name, flags=[("force", None)])
            if not is_whole:
                command.run("volume create", name, flags=flags)
            try:
                # With no quota it is new, or an earlier call ended between these steps.
                size = _set_quota(command, name, []) or _set_quota(
                    command, name, [("bytes", str(wanted)), *limits]
                )
            except CallError as error:
                error.code = StatusCode.UNAVAILABLE  # After a final one, nobody would delete it.
                raise
        if size < capacity.least_bytes or 0 < capacity.most_bytes < size:
            raise CallError(StatusCode.ALREADY_EXISTS, f"{name} exists, and holds {size} bytes")
        return m.OneVolume(m.Volume(size, name))

    def delete(self, request: m.Delete) -> m.Empty:
        name = required(request.volume_id, "volume id")
        command = self._command.with_secrets(request.secrets)
        with self._claims.hold(name):
            if volume_of(name) not in command.volumes():
                return m.Empty()
            _expect_provisioned(name, "delete")
            try:
                command.run("volume remove", name, flags=[("force", None)])
            except CallError as error:
                if " is in use by " in str(error):
                    error.code = StatusCode.FAILED_PRECONDITION
                raise
        return m.Empty()

    def expand(self, request: m.Expand) -> m.Expanded:
        name = required(request.volume_id, "volume id")
        capacity = required(request.capacity, "capacity range")
        wanted = required(_bytes_of(capacity), "capacity")
        command = self._command.with_secrets(request.secrets)
        with self._claims.hold(name):
            command.expect_volume(volume_of(name))
            _expect_provisioned(name, "expand")
            size = _set_quota(command, name, [])
            if 0 < capacity.most_bytes < size:
                raise CallError(StatusCode.OUT_OF_RANGE, f"{name} holds {size} bytes already")
            if 0 < size < wanted:
                size = _set_quota(command, name, [("bytes", str(wanted))])
        return m.Expanded(size or wanted)

    def validate(self, request: m.Validate) -> m.Validated:
        name = volume_of(required(request.volume_id, "volume id"))
        accesses = required(request.accesses, "volume capabilities")
        self._command.with_secrets(request.secrets).expect_volume(name)
        try:
            for access in accesses:
                mount_flags(access)
        except CallError as error:
            return m.Validated(objection=str(error))
        return m.Validated(m.Confirmed(accesses))

    def list_page(self, request: m.ListPage) -> m.Page:
        if request.most < 0:
            raise invalid("a page's size cannot be negative")
        if request.token and not is_provisioned(request.token):
            raise CallError(StatusCode.ABORTED, "the token is not one of this driver's")
        names = sorted(
            name
            for name, is_whole in self._command.volumes().items()
            if is_whole and is_provisioned(name) and name >= request.token
        )
        end = request.most or len(names)
        page = tuple(m.OneVolume(m.Volume(id=name)) for name in names[:end])
        return m.Page(page, names[end] if end < len(names) else "")


def _expect_provisioned(volume_id: str, verb: str) -> None:
    if not is_provisioned(volume_id):
        raise CallError(
            StatusCode.FAILED_PRECONDITION,
            f"the driver did not make {volume_id!r}, and will not {verb} it",
        )


def _bytes_of(capacity: m.Capacity) -> int:
    """0 for no limit."""
    if min(capacity.least_bytes, capacity.most_bytes) < 0:
        raise invalid("a capacity cannot be negative")
    if 0 < capacity.most_bytes < capacity.least_bytes:
        raise CallError(StatusCode.OUT_OF_RANGE, "the capacity's limit is below what it requires")
    return capacity.least_bytes or capacity.most_bytes


def _flags_of(parameters: tuple[m.Pair, ...]) -> tuple[list[Flag], list[Flag]]:
    """Those of `volume create`, and those of `volume quota`."""
    flags: list[Flag] = []
    limits: list[Flag] = []
    for pair in parameters:
        if pair.key == "pools":
            for line in filter(None, map(str.strip, pair.value.splitlines())):
                if not re.match(r"[\w-]+=", line):
                    raise invalid("each line of pools is NAME=PLACE, as in hot=s3://bucket")
                flags.append(("pool", line))
        elif pair.key in ("trash", "ranges"):
            flags.append((pair.key, pair.value))
        elif pair.key == "inodes":
            # `volume quota` would find it out only once there is a volume, which nobody deletes.
            if not re.fullmatch("[0-9]{1,15}", pair.value):
                raise invalid(f"inodes must be a whole number, not {pair.value!r}")
            limits.append((pair.key, pair.value))
        elif not pair.key.startswith("csi.storage.k8s.io/"):
            raise invalid(f"the parameters are pools, trash, ranges and inodes, not {pair.key!r}")
    return flags, limits


def _set_quota(command: Command, name: str, limits: list[Flag]) -> int:
    """The root's limit in bytes afterwards, or 0."""
    quotas = command.run("volume quota", name, flags=limits)["quotas"]
    return next(int(quota["most_bytes"] or 0) for quota in quotas if quota["path"] == "")
