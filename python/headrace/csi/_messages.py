"""The part of CSI 1 that the driver speaks. Only the numbers must match the specification's."""

from dataclasses import dataclass, field
from typing import Annotated

from headrace.csi._wire import declare

# Of `Ability`: the plug-in's, the controller's and the node's.
HAS_CONTROLLER, EXPANDS_ONLINE = 1, 1
CREATES_AND_DELETES, LISTS, EXPANDS = 1, 3, 9
HAS_STATISTICS = 2
# Of `Access.mode`.
ONE_NODE_WRITES, ONE_NODE_READS, ALL_READ, ALL_READ_ONE_WRITES, ALL_WRITE = 1, 2, 3, 4, 5
# Of `Usage.unit`.
BYTES, INODES = 1, 2


@declare
@dataclass(frozen=True)
class Empty:
    """Also stands for a message of which only the presence matters."""


@declare
@dataclass(frozen=True)
class Pair:
    """An entry of a map."""

    key: Annotated[str, 1] = ""
    value: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class Kind:
    """Any message that holds only an enumeration."""

    number: Annotated[int, 1] = 0


@declare
@dataclass(frozen=True)
class Ability:
    """Of the plug-in, or with `kind` alone of the controller or the node."""

    kind: Annotated[Kind | None, 1] = None
    expansion: Annotated[Kind | None, 2] = None


@declare
@dataclass(frozen=True)
class Abilities:
    abilities: Annotated[tuple[Ability, ...], 1] = ()


@declare
@dataclass(frozen=True)
class PluginInfo:
    name: Annotated[str, 1] = ""
    version: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class NodeInfo:
    node_id: Annotated[str, 1] = ""


@declare
@dataclass(frozen=True)
class FileSystem:
    type: Annotated[str, 1] = ""
    flags: Annotated[tuple[str, ...], 2] = ()


@declare
@dataclass(frozen=True)
class Access:
    """A way to use a volume. One for a block device has no `file_system`."""

    file_system: Annotated[FileSystem | None, 2] = None
    mode: Annotated[Kind | None, 3] = None


@declare
@dataclass(frozen=True)
class Capacity:
    """0 leaves a bound open."""

    least_bytes: Annotated[int, 1] = 0
    most_bytes: Annotated[int, 2] = 0


@declare
@dataclass(frozen=True)
class Volume:
    capacity_bytes: Annotated[int, 1] = 0
    id: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class OneVolume:
    volume: Annotated[Volume | None, 1] = None


@declare
@dataclass(frozen=True)
class Create:
    name: Annotated[str, 1] = ""
    capacity: Annotated[Capacity | None, 2] = None
    accesses: Annotated[tuple[Access, ...], 3] = ()
    parameters: Annotated[tuple[Pair, ...], 4] = ()
    secrets: Annotated[tuple[Pair, ...], 5] = field(default=(), repr=False)
    source: Annotated[Empty | None, 6] = None


@declare
@dataclass(frozen=True)
class Delete:
    volume_id: Annotated[str, 1] = ""
    secrets: Annotated[tuple[Pair, ...], 2] = field(default=(), repr=False)


@declare
@dataclass(frozen=True)
class Validate:
    volume_id: Annotated[str, 1] = ""
    accesses: Annotated[tuple[Access, ...], 3] = ()
    secrets: Annotated[tuple[Pair, ...], 5] = field(default=(), repr=False)


@declare
@dataclass(frozen=True)
class Confirmed:
    accesses: Annotated[tuple[Access, ...], 2] = ()


@declare
@dataclass(frozen=True)
class Validated:
    confirmed: Annotated[Confirmed | None, 1] = None
    objection: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class ListPage:
    most: Annotated[int, 1] = 0
    token: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class Page:
    volumes: Annotated[tuple[OneVolume, ...], 1] = ()
    next_token: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class Expand:
    volume_id: Annotated[str, 1] = ""
    capacity: Annotated[Capacity | None, 2] = None
    secrets: Annotated[tuple[Pair, ...], 3] = field(default=(), repr=False)


@declare
@dataclass(frozen=True)
class Expanded:
    capacity_bytes: Annotated[int, 1] = 0


@declare
@dataclass(frozen=True)
class Publish:
    volume_id: Annotated[str, 1] = ""
    path: Annotated[str, 4] = ""
    access: Annotated[Access | None, 5] = None
    is_read_only: Annotated[bool, 6] = False
    secrets: Annotated[tuple[Pair, ...], 7] = field(default=(), repr=False)


@declare
@dataclass(frozen=True)
class Published:
    """What the calls about an existing mount take."""

    volume_id: Annotated[str, 1] = ""
    path: Annotated[str, 2] = ""


@declare
@dataclass(frozen=True)
class Usage:
    available: Annotated[int, 1] = 0
    total: Annotated[int, 2] = 0
    used: Annotated[int, 3] = 0
    unit: Annotated[int, 4] = 0


@declare
@dataclass(frozen=True)
class Usages:
    usages: Annotated[tuple[Usage, ...], 1] = ()
