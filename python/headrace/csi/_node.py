"""Mounts volumes for workloads: a `headrace mount` for each, which outlives the driver."""

import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

from grpc import StatusCode

from headrace.csi import _messages as m
from headrace.csi._access import READ_ONLY, mount_flags
from headrace.csi._calls import CallError, Claims, invalid, required
from headrace.csi._command import Command, Flag
from headrace.csi._floor import lay_floor, remove_floor
from headrace.csi._mounts import Mount, is_dead, mount_at
from headrace.csi._names import is_provisioned, volume_of

_log = logging.getLogger(__package__)


class Node:
    def __init__(self, command: Command, node_id: str, mount_log: str | None) -> None:
        self._command = command
        self._node_id = node_id
        self._flags: list[Flag] = [("log", mount_log)] if mount_log else []
        self._claims = Claims()

    def abilities(self, _: m.Empty) -> m.Abilities:
        return m.Abilities((m.Ability(m.Kind(m.HAS_STATISTICS)),))

    def info(self, _: m.Empty) -> m.NodeInfo:
        return m.NodeInfo(self._node_id)

    def publish(self, request: m.Publish) -> m.Empty:
        volume_id = required(request.volume_id, "volume id")
        folder = _folder_of(request.path)
        flags = mount_flags(required(request.access, "volume capability"), request.is_read_only)
        volume, is_read_only = volume_of(volume_id), READ_ONLY in flags
        command = self._command.with_secrets(request.secrets)
        with self._claims.hold(str(folder)):
            found = mount_at(folder)
            if found and not found.is_floor:
                if found != Mount(volume, is_read_only):
                    raise CallError(StatusCode.ALREADY_EXISTS, f"{folder} has a different mount")
                if not is_dead(folder):
                    return m.Empty()
            if found:
                self._mount_again(command, volume_id, folder, flags)
                return m.Empty()
            if folder.is_symlink():
                raise invalid(f"{folder} is a link")
            command.expect_volume(volume)
            lay_floor(folder)
            try:
                self._mount(command, volume_id, folder, flags)
            except (CallError, OSError):
                remove_floor(folder)
                raise
        return m.Empty()

    def _mount(self, command: Command, volume_id: str, folder: Path, flags: list[Flag]) -> None:
        command.run("mount", volume_id, str(folder), flags=flags + self._flags)
        if is_provisioned(volume_id) and READ_ONLY not in flags:
            try:
                _open_if_new(folder)
            except OSError:
                # Or the next try would find it mounted, and report success.
                command.run("umount", str(folder), flags=[("lazy", None)])
                raise

    def _mount_again(
        self, command: Command, volume_id: str, folder: Path, flags: list[Flag]
    ) -> None:
        """A workload is using the folder. After a final error, a kubelet would forget it."""
        try:
            if is_dead(folder):
                _log.warning("the mount on %s has died, and is replaced", folder)
                command.run("umount", str(folder), flags=[("lazy", None)])
            self._mount(command, volume_id, folder, flags)
        except CallError as error:
            error.code = StatusCode.UNAVAILABLE
            raise
        except OSError as error:
            raise CallError(StatusCode.UNAVAILABLE, str(error)) from error

    def unpublish(self, request: m.Published) -> m.Empty:
        volume = volume_of(required(request.volume_id, "volume id"))
        folder = _folder_of(request.path)
        with self._claims.hold(str(folder)):
            if (found := mount_at(folder)) and not found.is_floor:
                if found.volume != volume:
                    raise CallError(
                        StatusCode.FAILED_PRECONDITION, f"{folder} has a different mount"
                    )
                # One that lives makes its writes durable first, and refuses while it is in use.
                flags = [("lazy", None)] if is_dead(folder) else []
                self._command.run("umount", str(folder), flags=flags)
            if (found := mount_at(folder)) and found.is_floor:
                remove_floor(folder)
            with suppress(FileNotFoundError):
                folder.rmdir()
        return m.Empty()

    def statistics(self, request: m.Published) -> m.Usages:
        volume = volume_of(required(request.volume_id, "volume id"))
        is_absolute = required(request.path, "path").startswith("/")
        found = mount_at(_folder_of(request.path)) if is_absolute else None
        if found is None or found.volume != volume:
            raise CallError(StatusCode.NOT_FOUND, f"{volume!r} is not mounted on {request.path!r}")
        space = os.statvfs(request.path)
        free, total = space.f_bavail * space.f_frsize, space.f_blocks * space.f_frsize
        inodes = m.Usage(space.f_favail, space.f_files, space.f_files - space.f_favail, m.INODES)
        return m.Usages((m.Usage(free, total, total - free, m.BYTES), inodes))


def _folder_of(path: str) -> Path:
    """As the kernel's table has it."""
    folder = Path(required(path, "path"))
    if not folder.is_absolute() or folder.name in ("", "..") or "\0" in path:
        raise invalid(f"{path!r} is not the absolute path of a folder")
    return folder.parent.resolve() / folder.name


def _open_if_new(root: Path) -> None:
    """A new root is the controller's, and a workload may run as anyone."""
    if stat.S_IMODE(root.stat().st_mode) != 0o755:
        return
    with os.scandir(root) as entries:
        if next(entries, None) is None:
            root.chmod(0o777)
