"""Reads columns of a Parquet file that lies in a store."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from headrace import _core
from headrace._plugins.files import NativeFile
from headrace.errors import Error, InputError

_BATCH_ROWS = 256
# With a buffer, pages are streamed; without, a whole row group's column is read at once.
_BUFFER_BYTES = 1 << 20


def _text_column(name: str, schema: Any) -> list[str]:
    import pyarrow as pa

    if schema.names.count(name) != 1:
        problem = "appears twice" if name in schema.names else "is missing"
        names = schema.names[:12]
        raise InputError(f"the field {name!r} {problem}; the file has {names} (see --text-field)")
    kind = schema.field(name).type
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if str(values).removeprefix("large_").removesuffix("_view") not in ("string", "binary", "null"):
        raise InputError(f"the field {name!r} is not a string; it is {kind}")
    return [name]


def _plain(value: Any) -> Any:
    """Without the nulls that stand for the fields which other rows have."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # A map.
        return {str(key): _plain(item) for key, item in value}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _as_text(value: Any) -> str:
    # Bytes that are not UTF-8 come back as they were, and the core names the row.
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _as_json(batch: Any) -> list[bytes | None]:
    rows = (
        json.dumps(_plain(row), ensure_ascii=False, default=_as_text) for row in batch.to_pylist()
    )
    return [row.encode(errors="surrogateescape") for row in rows]


def read_parquet(reader: _core.Reader, name: str) -> Iterator[list[bytes | None]]:
    """Yield the column's values, in lists that are never empty."""
    import pyarrow as pa

    return _read(
        reader,
        lambda schema: _text_column(name, schema),
        lambda batch: batch.column(name).cast(pa.large_binary()).to_pylist(),
    )


def read_parquet_rows(reader: _core.Reader, names: list[str]) -> Iterator[list[bytes | None]]:
    """Yield each row as a JSON object of those columns, in any letter case, that the file has."""
    wanted = {name.lower() for name in names}

    def choose(schema: Any) -> list[str]:
        if found := [name for name in schema.names if name.lower() in wanted]:
            return found
        raise InputError(
            f"there is no conversation; the file has {schema.names[:12]} (see --text-field)"
        )

    return _read(reader, choose, _as_json)


def _read(
    reader: _core.Reader,
    choose: Callable[[Any], list[str]],
    convert: Callable[[Any], list[bytes | None]],
) -> Iterator[list[bytes | None]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(
            NativeFile(reader),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        columns = choose(file.schema_arrow)
        rows = 0
        for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            rows += batch.num_rows
            if batch.num_rows:
                yield convert(batch)
        if rows != file.metadata.num_rows:
            raise InputError(f"the file is damaged: it lists {file.metadata.num_rows} rows")
    except (Error, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError) as problem:
        raise InputError(
            f"the file is not Parquet, or is damaged or cut short: {problem}"
        ) from None
