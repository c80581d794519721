"""NFS version 3 call by call, for what no client would do on request. It shares nothing with the
gateway's own XDR."""

import itertools
import socket
import struct
from dataclasses import dataclass

NFS, MOUNT = 100003, 100005
GETATTR, SETATTR, LOOKUP, ACCESS, READ, WRITE, CREATE, MKDIR = 1, 2, 3, 4, 6, 7, 8, 9
REMOVE, RENAME, LINK, READDIR, READDIRPLUS, COMMIT = 12, 14, 15, 16, 17, 21
IO, ACCES, EXIST, XDEV, ROFS, STALE = 5, 13, 17, 18, 30, 70
BAD_HANDLE, NOT_SYNC, TOO_SMALL, TRY_LATER = 10001, 10002, 10005, 10008
NO_CHANGES = (0,) * 6
ALL = "--nfs", "0", "--export", "/ 127.0.0.1(rw,insecure,no_root_squash)"

_xids = itertools.count(1)


class Wide(int):
    """Of 64 bits."""


def pack(*values):
    parts = []
    for value in values:
        if isinstance(value, int):
            parts.append(struct.pack(">Q" if isinstance(value, Wide) else ">I", value))
        else:
            raw = value.encode() if isinstance(value, str) else value
            parts.append(struct.pack(">I", len(raw)) + raw + bytes(-len(raw) % 4))
    return b"".join(parts)


class StatusError(Exception):
    pass


@dataclass
class Reply:
    rest: bytes

    def take(self, count):
        assert len(self.rest) >= count
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self, width=4):
        return int.from_bytes(self.take(width), "big")

    def opaque(self):
        count = self.number()
        return self.take(count + -count % 4)[:count]

    def attributes(self):
        return self.take(84) if self.number() else None

    def changed(self):
        self.take(24 * self.number())
        return self.attributes()


def port_of(gateway):
    return int(gateway.node.said["nfs"].rpartition(":")[2])


def status_of(action):
    try:
        action()
    except StatusError as error:
        return error.args[0]
    return 0


class Wire:
    def __init__(self, gateway, uid=0, gid=0, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port_of(gateway)), 60, (source, 0))
        self.stream = self.socket.makefile("rb")
        self.user = pack(0, "host", uid, gid, 0)

    def record(self, procedure, *arguments, program=NFS, version=3):
        return pack(
            next(_xids), 0, 2, program, version, procedure, 1, self.user, 0, b"", *arguments
        )

    def send(self, record):
        self.socket.sendall(pack(1 << 31 | len(record)) + record)

    def receive(self):
        """From the reply's state on: accepted or denied."""
        (mark,) = struct.unpack(">I", self.stream.read(4))
        return Reply(self.stream.read(mark ^ 1 << 31)[8:])

    def result(self):
        reply = self.receive()
        assert reply.take(16) == bytes(16)
        if status := reply.number():
            raise StatusError(status)
        return reply

    def call(self, procedure, *arguments, **options):
        self.send(self.record(procedure, *arguments, **options))
        return self.result()

    def mount(self, path="/data"):
        return self.call(1, path, program=MOUNT).opaque()

    def lookup(self, directory, name):
        return self.call(LOOKUP, directory, name).opaque()

    def create(self, directory, name, *how):
        reply = self.call(CREATE, directory, name, *(how or (1, *NO_CHANGES)))
        assert reply.number()
        return reply.opaque()

    def write(self, file, offset, data, stability=0):
        """How stable it is, and the verifier."""
        reply = self.call(WRITE, file, Wide(offset), len(data), stability, data)
        reply.changed()
        assert reply.number() == len(data)
        return reply.number(), reply.number(8)

    def commit(self, file):
        (reply := self.call(COMMIT, file, Wide(0), 0)).changed()
        return reply.number(8)

    def read(self, file, offset=0, count=65536):
        (reply := self.call(READ, file, Wide(offset), count)).attributes()
        reply.take(8)
        return reply.opaque()

    def page(self, directory, cookie=0, size=2048, plus=True):
        """Cookies by name, and whether it is the last."""
        sizes = (size, size) if plus else (size,)
        reply = self.call(
            READDIRPLUS if plus else READDIR, directory, Wide(cookie), Wide(0), *sizes
        )
        assert len(reply.rest) <= size
        reply.attributes()
        reply.take(8)
        cookies = {}
        while reply.number():
            reply.take(8)
            name = reply.opaque().decode()
            cookies[name] = reply.number(8)
            if plus:
                reply.attributes()
                assert not reply.number() or reply.opaque()
        return cookies, bool(reply.number())
