"""Frozen dataclasses as protocol buffers, so that handlers are typed and nothing is generated."""

import dataclasses
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

T = TypeVar("T")

_Proto = descriptor_pb2.FieldDescriptorProto
# On the wire an enumeration and an int32 are the same as an int64.
_SCALARS = {str: _Proto.TYPE_STRING, int: _Proto.TYPE_INT64, bool: _Proto.TYPE_BOOL}


class _Field(NamedTuple):
    name: str
    number: int
    kind: type
    is_repeated: bool


_POOL = descriptor_pool.DescriptorPool()
_FIELDS: dict[type, list[_Field]] = {}


def encode(value: Any) -> bytes:
    return bytes(_class_of(type(value))(**dataclasses.asdict(value)).SerializeToString())


def decode(kind: type[T], data: bytes) -> T:
    return _read(kind, _class_of(kind).FromString(data))


def _fields_of(kind: type) -> list[_Field]:
    """Each is `Annotated[X, number]`, where X is a scalar, `Message | None` or `tuple[Y, ...]`."""
    fields = []
    for name, hint in get_type_hints(kind, include_extras=True).items():
        assert get_origin(hint) is Annotated
        outer, number = get_args(hint)
        inner = get_args(outer)[0] if get_args(outer) else outer
        fields.append(_Field(name, number, inner, get_origin(outer) is tuple))
    return fields


def declare(kind: type[T]) -> type[T]:
    """A class decorator. A message comes after those that it holds."""
    file = descriptor_pb2.FileDescriptorProto(name=kind.__name__, syntax="proto3")
    message = file.message_type.add(name=kind.__name__)
    _FIELDS[kind] = _fields_of(kind)
    for name, number, inner, is_repeated in _FIELDS[kind]:
        label = _Proto.LABEL_REPEATED if is_repeated else _Proto.LABEL_OPTIONAL
        field = message.field.add(name=name, number=number, label=label)
        if inner in _SCALARS:
            field.type = _SCALARS[inner]
            continue
        field.type, field.type_name = _Proto.TYPE_MESSAGE, f".{inner.__name__}"
        if inner.__name__ not in file.dependency:
            file.dependency.append(inner.__name__)
    _POOL.Add(file)
    return kind


def _class_of(kind: type) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(kind.__name__))


def _read(kind: type[T], message: Any) -> T:
    if kind in _SCALARS:
        return message  # type: ignore[no-any-return]
    values: dict[str, Any] = {}
    for name, _, inner, is_repeated in _FIELDS[kind]:
        if is_repeated:
            values[name] = tuple(_read(inner, one) for one in getattr(message, name))
        elif inner in _SCALARS or message.HasField(name):
            values[name] = _read(inner, getattr(message, name))
    return kind(**values)
