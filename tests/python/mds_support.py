"""Writes MDS shards as `mosaicml-streaming` 0.13 does. tests/golden/v1/mds is its work."""

import json

import numpy as np

_DTYPE_CODES = {"uint8": 8, "uint16": 16, "uint32": 32, "int32": 33, "float32": 34, "int64": 65}


def ids(number, length, dtype):
    return ((np.arange(length) * 7919 + number * 104_729) % 50_000).astype(dtype)


def _golden(columns, lengths, dtype, make=lambda row, _: {"tokens": row}):
    rows = [ids(number, length, dtype) for number, length in enumerate(lengths)]
    return columns, [make(row, number) for number, row in enumerate(rows)], rows


# By folder: the columns, the samples and their tokens. Shards are of at most GOLDEN_LIMIT bytes.
GOLDEN_LIMIT = 1400
GOLDEN_SAMPLES = {
    "int32": _golden({"tokens": "ndarray:int32"}, [32] * 10, "int32"),
    "any": _golden({"tokens": "ndarray"}, [1, 255, 256, 7], "uint16"),
    "fixed": _golden(
        {"id": "int", "input_ids": "ndarray:uint32:9"},
        [9] * 3,
        "uint32",
        lambda row, number: {"id": number, "input_ids": row},
    ),
    "bytes": _golden(
        {"tokens": "bytes"}, [20, 3], "int64", lambda row, _: {"tokens": row.tobytes()}
    ),
    "beside": _golden(
        {"id": "int", "text": "str", "tokens": "ndarray:int64", "url": "str"},
        [5, 1, 12],
        "int64",
        lambda row, n: {"id": n, "text": "é" * n, "tokens": row, "url": f"u{n}"},
    ),
}


def _fixed_size(encoding):
    if encoding == "int":
        return 8
    if encoding.count(":") < 2:
        return None
    _, dtype, shape = encoding.split(":")
    return int(np.prod([int(size) for size in shape.split(",")])) * np.dtype(dtype).itemsize


def _encode(encoding, value):
    if encoding == "int":
        return np.int64(value).tobytes()
    if encoding in ("str", "bytes"):
        return value.encode() if encoding == "str" else value
    head = bytes([_DTYPE_CODES[value.dtype.name]]) if encoding == "ndarray" else b""
    if encoding.count(":") < 2:
        width = (max(value.shape) >= 1 << 8) + (max(value.shape) >= 1 << 16)
        head += bytes([value.ndim << 2 | width]) + np.array(value.shape, f"u{1 << width}").tobytes()
    return head + value.tobytes()


def write_mds(folder, columns, samples, size_limit=1 << 26):
    names = sorted(columns)
    config = {
        "column_encodings": [columns[name] for name in names],
        "column_names": names,
        "column_sizes": [_fixed_size(columns[name]) for name in names],
        "compression": None,
        "format": "mds",
        "hashes": [],
        "size_limit": size_limit,
        "version": 2,
    }
    text = json.dumps(config, sort_keys=True).encode()
    groups, size = [[]], 8 + len(text)
    for sample in samples:
        values = {name: _encode(columns[name], sample[name]) for name in names}
        sizes = [len(values[name]) for name in names if _fixed_size(columns[name]) is None]
        encoded = np.array(sizes, np.uint32).tobytes() + b"".join(values.values())
        if size + len(encoded) + 4 > size_limit:
            groups.append([])
            size = 8 + len(text)
        groups[-1].append(encoded)
        size += len(encoded) + 4

    folder.mkdir(parents=True)
    shards = []
    for number, group in enumerate(groups):
        offsets = np.cumsum([8 + 4 * len(group) + len(text), *map(len, group)])
        data = np.array([len(group), *offsets], np.uint32).tobytes() + text + b"".join(group)
        raw = {"basename": f"shard.{number:05}.mds", "bytes": len(data), "hashes": {}}
        (folder / raw["basename"]).write_bytes(data)
        shards.append(config | {"raw_data": raw, "samples": len(group), "zip_data": None})
    (folder / "index.json").write_text(json.dumps({"shards": shards, "version": 2}, sort_keys=True))
    return folder
