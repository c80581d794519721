"""From the way that a volume is asked for, to the flags of `headrace mount`."""

from headrace.csi import _messages as m
from headrace.csi._calls import invalid
from headrace.csi._command import Flag

READ_ONLY: Flag = ("read-only", None)

_READING = (m.ONE_NODE_READS, m.ALL_READ)
_WRITING = (m.ONE_NODE_WRITES, m.ALL_READ_ONE_WRITES, m.ALL_WRITE)
_ALWAYS_SO = ("rw", "noatime", "nodev", "nosuid")
_WITH_VALUES = ("lease", "metadata-ttl")


def mount_flags(access: m.Access, is_read_only: bool = False) -> list[Flag]:
    """Refuses what a volume cannot be."""
    if access.file_system is None:
        raise invalid("a volume is a file system, and cannot be a block device")
    if access.file_system.type not in ("", "headrace"):
        raise invalid(f"a volume's type is 'headrace', not {access.file_system.type!r}")
    if access.mode is None or access.mode.number not in _READING + _WRITING:
        raise invalid("the access mode is not one that the driver offers")
    flags: dict[str, str | None] = {}
    for option in access.file_system.flags:
        name, _, value = option.partition("=")
        if name in _WITH_VALUES:
            flags[name] = value
        elif option == "no-gc":
            flags[name] = None
        elif option == "ro":
            is_read_only = True
        elif option not in _ALWAYS_SO:
            raise invalid(
                f"the mount options are ro, no-gc, lease=TIME and metadata-ttl=TIME, not {name!r}"
            )
    return [
        *flags.items(),
        *([READ_ONLY] if is_read_only or access.mode.number in _READING else []),
    ]
