"""Checks a batch against a token-by-token model that shares no code with what is measured."""

import numpy as np

from bench.corpus import END_OF_DOCUMENT
from bench.peers.workload import BATCH_ROWS, BATCH_TOKENS, IGNORED_LABEL, ROW_TOKENS, Batch


class WrongBatchError(Exception):
    pass


def check(batch: Batch, *, documents: bool) -> None:
    """Raise WrongBatchError unless `batch` is the workload's. Without documents, ids suffice."""
    ids = batch.input_ids
    _require_rows(ids, "input_ids")
    _require(0 <= ids.min() < ids.max() <= END_OF_DOCUMENT, "input_ids are not the corpus's")
    if not documents:
        return
    _require_rows(batch.labels, "labels")
    _require_rows(batch.position_ids, "position_ids")

    positions = np.array([_positions(row) for row in ids.tolist()])
    _require_equal(batch.position_ids, positions, "position_ids")
    _require_equal(batch.cu_seqlens, [*np.flatnonzero(positions == 0), BATCH_TOKENS], "cu_seqlens")
    if batch.loss_mask is None:
        _require_equal(batch.labels, np.where(positions == 0, IGNORED_LABEL, ids), "labels")
    else:
        _require_equal(batch.labels[:, :-1], ids[:, 1:], "shifted labels")
        _require_equal(batch.loss_mask, ids != END_OF_DOCUMENT, "loss_mask")


def _positions(row: list[int]) -> list[int]:
    positions = [0]
    for token in row[:-1]:
        positions.append(0 if token == END_OF_DOCUMENT else positions[-1] + 1)
    return positions


def _require_rows(array: np.ndarray | None, name: str) -> None:
    shape = (BATCH_ROWS, ROW_TOKENS)
    matches = array is not None and array.shape == shape and array.dtype == np.int64
    _require(matches, f"{name}: expected int64 of shape {shape}")


def _require_equal(actual: np.ndarray | None, expected: np.ndarray | list[int], name: str) -> None:
    matches = actual is not None and np.array_equal(actual, expected)
    _require(matches, f"{name}: does not follow the documents in input_ids")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise WrongBatchError(message)
