"""Where and how often a job's checkpoints are evaluated."""

from dataclasses import dataclass
from datetime import timedelta

from headrace import _arguments, _core
from headrace.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """For a Checkpointer. The nodes then copy those checkpoints while they are being written.

    Args:
        every: Steps that are multiples of this.
        zone: Into the cache of this zone, or of these.
        store: Durably into this place, which is one of the nodes' origins.
        keys: The keys of the state that evaluation reads.
        keep: How many of the latest stay in the cache.
        ttl: How long each stays at most.
        gpus: How many the evaluation has, for nodes that have prices.
    """

    every: int = 1
    zone: _arguments.Names | None = None
    store: _arguments.Place | None = None
    keys: _arguments.Names = "model"
    copies: int = 1
    keep: int = 2
    priority: _arguments.Priority = "normal"
    ttl: float | str | timedelta = "1d"
    gpus: int | None = None


def native(evaluation: Evaluation) -> _core.Evaluation:
    if not isinstance(evaluation, Evaluation):
        raise UsageError(f"evaluation must be a headrace.torch.Evaluation, not {evaluation!r:.80}")
    keys = _arguments.names("keys", evaluation.keys)
    if not keys or (not evaluation.zone and evaluation.store is None):
        raise UsageError("evaluation needs some keys, and a zone or a store")
    intent = {
        "kind": "checkpoint",
        "place": "/",
        "zones": _arguments.names("zone", evaluation.zone),
        "copies": evaluation.copies,
        "gpus": evaluation.gpus,
        "priority": evaluation.priority,
        "ttl": _arguments.seconds("ttl", evaluation.ttl),
    }
    if evaluation.store is not None:
        intent["destination"] = _core.place_for_nodes(_arguments.place("store", evaluation.store))
    return _core.Evaluation(
        _arguments.positive("every", evaluation.every, bits=63) or 1,
        keys,
        _arguments.positive("keep", evaluation.keep) or 1,
        _arguments.as_json("evaluation", intent, UsageError),
    )
