"""Reads one column of a Parquet file that lies in a store."""

from collections.abc import Iterator
from typing import Any

from headrace import _core
from headrace._plugins.files import NativeFile
from headrace.errors import Error, InputError

_BATCH_ROWS = 256
# With a buffer, pages are streamed; without, a whole row group's column is read at once.
_BUFFER_BYTES = 1 << 20


def _check_column(schema: Any, name: str) -> None:
    import pyarrow as pa

    if schema.names.count(name) != 1:
        problem = "appears twice" if name in schema.names else "is missing"
        names = schema.names[:12]
        raise InputError(f"the field {name!r} {problem}; the file has {names} (see --text-field)")
    kind = schema.field(name).type
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if str(values).removeprefix("large_").removesuffix("_view") not in ("string", "binary", "null"):
        raise InputError(f"the field {name!r} is not a string; it is {kind}")


def read_parquet(reader: _core.Reader, name: str) -> Iterator[list[bytes | None]]:
    """Yield the column's values, in lists that are never empty."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(
            NativeFile(reader),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        _check_column(file.schema_arrow, name)
        rows = 0
        for batch in file.iter_batches(_BATCH_ROWS, columns=[name], use_threads=False):
            rows += batch.num_rows
            if batch.num_rows:
                yield batch.column(name).cast(pa.large_binary()).to_pylist()
        if rows != file.metadata.num_rows:
            raise InputError(f"the file is damaged: it lists {file.metadata.num_rows} rows")
    except (Error, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError) as problem:
        raise InputError(
            f"the file is not Parquet, or is damaged or cut short: {problem}"
        ) from None
