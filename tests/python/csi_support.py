"""The CSI driver as a process, and a client of it."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import grpc
from support import HEADRACE, missing, wait_until

from headrace.csi import _messages as m
from headrace.csi._wire import decode, encode
from tests.servers.process import running


def access(mode=m.ALL_WRITE, *flags):
    return m.Access(m.FileSystem(flags=flags), m.Kind(mode))


def pairs(entries):
    return tuple(m.Pair(key, str(value)) for key, value in (entries or {}).items())


def refusal(call, *arguments, **options):
    """The name of the status that it fails with, and the text."""
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", ""


class Driver:
    def __init__(self, folder, socket, program):
        self.folder, self.socket, self.log = folder, socket, folder / "driver.log"
        self._program = program
        self._running = ExitStack()

    def start(self):
        """Kills the one before, which leaves its socket behind."""
        self.kill()
        self.log.touch()
        starts = self.log.read_text().count("listening on")
        flags = "--endpoint", f"unix://{self.socket}", "--command", self._program
        self.process = self._running.enter_context(
            running(
                [sys.executable, "-m", "headrace.csi", *flags, "--mount-log", self.log],
                log=self.log,
                is_ready=lambda: self.log.read_text().count("listening on") > starts,
            )
        )

    def kill(self):
        self._running.close()

    def call(self, method, request, answer=m.Empty):
        # A connection of its own, so that no call meets one to a driver that was killed.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"unix:{self.socket}", options) as channel:
            send = channel.unary_unary(f"/csi.v1.{method}", encode, partial(decode, answer))
            return send(request, timeout=300)

    def create(self, name, size=0, parameters=None, secrets=None):
        request = m.Create(name, m.Capacity(size), (access(),), pairs(parameters), pairs(secrets))
        return self.call("Controller/CreateVolume", request, m.OneVolume).volume.id

    def delete(self, volume, secrets=None):
        self.call("Controller/DeleteVolume", m.Delete(volume, pairs(secrets)))

    def expand(self, volume, size):
        request = m.Expand(volume, m.Capacity(size))
        return self.call("Controller/ControllerExpandVolume", request, m.Expanded).capacity_bytes

    def publish(self, volume, name, how=None, is_read_only=False, secrets=None):
        folder = self.folder / name
        request = m.Publish(volume, str(folder), how or access(), is_read_only, pairs(secrets))
        self.call("Node/NodePublishVolume", request)
        return folder

    def unpublish(self, volume, folder):
        self.call("Node/NodeUnpublishVolume", m.Published(volume, str(folder)))

    def usages(self, volume, folder):
        request = m.Published(volume, str(folder))
        return self.call("Node/NodeGetVolumeStats", request, m.Usages).usages


def mounts_below(folder):
    """By util-linux, as a second opinion."""
    table = subprocess.run(["findmnt", "-lno", "TARGET"], capture_output=True, text=True).stdout
    return sorted({Path(line) for line in table.splitlines() if line.startswith(f"{folder}/")})


def unmount_below(folder):
    """Each mount, and the floor beneath it."""
    for mount in 2 * mounts_below(folder):
        subprocess.run(["umount", "--lazy", "--no-canonicalize", mount], capture_output=True)


def process_of(mount):
    return int(os.getxattr(mount, "system.headrace.pid"))


def kill_mount(mount):
    os.kill(process_of(mount), signal.SIGKILL)

    def is_dead():
        try:
            os.statvfs(mount)
        except OSError as error:
            return error.errno == errno.ENOTCONN
        return False

    wait_until(is_dead)


def expect_fuse():
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.W_OK):
        missing("the tests of mounts need root and /dev/fuse")


@contextmanager
def run_driver(folder, program=HEADRACE):
    expect_fuse()
    # A socket's path has at most 107 bytes.
    with tempfile.TemporaryDirectory() as short:
        driver = Driver(folder, Path(short, "csi.sock"), program)
        try:
            driver.start()
            yield driver
        finally:
            driver.kill()
            print(driver.log.read_text())
            unmount_below(folder)
