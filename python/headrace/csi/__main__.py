"""The command `headrace-csi`."""

import argparse
import logging
import os
import shutil
import signal
import socket
import sys
import sysconfig

_GRACE_SECONDS = 20


def main() -> None:
    options = _parse()
    # Any of gRPC's threads may get a signal, and a mask would pass on to the mounts.
    wakes, woken = os.pipe()
    os.set_blocking(woken, False)
    signal.set_wakeup_fd(woken)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)
    # Its children only exec, and need none of what gRPC does around a fork.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    try:
        from headrace.csi._command import Command
        from headrace.csi._controller import Controller
        from headrace.csi._node import Node
        from headrace.csi._server import start_server
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}\nhint: install Headrace with its extra `csi`")

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    command = Command(options.command)
    node = Node(command, options.node_id, options.mount_log)
    try:
        server = start_server(options.endpoint, Controller(command), node)
    except RuntimeError:
        sys.exit(f"error: cannot listen on {options.endpoint}")
    logging.info("listening on %s", options.endpoint)
    os.read(wakes, 1)
    server.stop(_GRACE_SECONDS).wait()


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="headrace-csi",
        description="Provision and mount the volumes of HEADRACE_CATALOG, as a CSI driver.",
    )
    parser.add_argument(
        "--endpoint", required=True, type=_socket_path, metavar="unix://PATH", help="Its socket"
    )
    parser.add_argument(
        "--node-id", default=socket.gethostname(), metavar="NAME", help="[the host's name]"
    )
    parser.add_argument("--mount-log", metavar="FILE", help="As `headrace mount --log`")
    parser.add_argument(
        "--command",
        default=shutil.which("headrace", path=sysconfig.get_path("scripts")) or "headrace",
        metavar="FILE",
        help="The `headrace` program [the one installed with it]",
    )
    options = parser.parse_args()
    if shutil.which(options.command) is None:
        parser.error(f"{options.command} is not a program")
    return options


def _socket_path(endpoint: str) -> str:
    path = endpoint.removeprefix("unix://")
    if not path.startswith("/"):
        raise argparse.ArgumentTypeError("it must be a Unix socket, as in unix:///csi/csi.sock")
    return path


if __name__ == "__main__":
    main()
