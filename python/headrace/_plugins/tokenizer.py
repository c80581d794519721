"""Loads a Hugging Face tokenizer, and describes it for the manifest."""

import hashlib
import json
import os
from typing import Any

from headrace._plugins.fast import Fast, UnsuitableError
from headrace._plugins.reference import Encode, Reference
from headrace._plugins.tokenizer_files import find_files
from headrace.errors import InputError, UsageError

# For a tokenizer.json that comes with no settings. One is taken only if it has no rival.
_USUAL_END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")


def _canonical(value: Any) -> Any:
    """Leave out what releases of the library add or rewrite without changing any id."""
    if isinstance(value, dict):
        return {
            key: item if key == "vocab" else _canonical(item)
            for key, item in value.items()
            if item is not None and item is not False and item != "" and key != "trim_offsets"
        }
    return [_canonical(item) for item in value] if isinstance(value, list) else value


def _hash(definition: dict[str, Any]) -> str:
    model = dict(definition["model"])
    merges = [m if isinstance(m, str) else " ".join(m) for m in model.pop("merges", [])]
    added = [[t["id"], t["content"]] if t["special"] else t for t in definition["added_tokens"]]
    parts = _canonical([definition["normalizer"], definition["pre_tokenizer"], model, added])
    return hashlib.sha256(json.dumps([parts, merges], sort_keys=True).encode()).hexdigest()


def token_in_role(settings: dict[str, Any], role: str, vocabulary: dict[str, int]) -> int | None:
    token = settings.get(f"{role}_token")
    spelling = token.get("content") if isinstance(token, dict) else token
    if isinstance(spelling, str) and spelling in vocabulary:
        return vocabulary[spelling]
    number = settings.get(f"{role}_token_id")
    number = number[0] if isinstance(number, list) and number else number
    return number if isinstance(number, int) and number in vocabulary.values() else None


def _end_token(
    settings: dict[str, Any], vocabulary: dict[str, int], special: dict[str, int]
) -> int | None:
    for role in ("eos", "sep"):
        if (number := token_in_role(settings, role, vocabulary)) is not None:
            return number
    usual = [special[spelling] for spelling in _USUAL_END_TOKENS if spelling in special]
    return usual[0] if len(usual) == 1 else None


def _frame(name: str, reference: Reference) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before and after every text."""
    if reference.definition["post_processor"] is None:
        return [], []
    texts = ["Some plain text.", " ".join(sorted(reference.vocabulary)[-20:])]
    bare, framed = reference.ids_of(texts), reference.ids_of(texts, framed=True)
    added = len(framed[0]) - len(bare[0])
    for before in range(added + 1):
        prefix, suffix = framed[1][:before], framed[1][before + len(bare[1]) :]
        if framed == [prefix + ids + suffix for ids in bare]:
            return prefix, suffix
    raise InputError(f"{name}: its post-processor does more than add tokens around a text")


def choose_engine(name: str, reference: Reference, engine: str, threads: int) -> Encode:
    # From 1.0 on, the reference is about as fast.
    if engine == "fast" or (engine == "auto" and not reference.is_compiled):
        try:
            return Fast(name, reference, threads).encode
        except UnsuitableError as reason:
            if engine == "fast":
                raise UsageError(f"{name}: cannot use the fast engine: {reason}") from None
    return reference.encode


def describe(
    typed: bytes, settings: dict[str, Any], reference: Reference, eos_token: str | None
) -> dict[str, Any]:
    name = os.fsdecode(typed)
    vocabulary = reference.vocabulary
    if eos_token is not None and eos_token not in vocabulary:
        raise UsageError(f"{name}: has no token {eos_token!r} to end documents with")
    added = reference.definition["added_tokens"]
    special = {token["content"]: token["id"] for token in added if token["special"]}
    prefix, suffix = _frame(name, reference)
    return {
        "name": typed.decode(errors="replace"),
        "hash": _hash(reference.definition),
        "library": reference.library,
        "vocab_size": max([*vocabulary.values(), *prefix, *suffix], default=0) + 1,
        "eos_id": (
            _end_token(settings, vocabulary, special)
            if eos_token is None
            else vocabulary[eos_token]
        ),
        "pad_id": token_in_role(settings, "pad", vocabulary),
        "special_tokens": special,
        "prefix_ids": prefix,
        "suffix_ids": suffix,
    }


def load_tokenizer(
    typed: bytes, eos_token: str | None, engine: str, threads: int
) -> tuple[str, Encode]:
    """Return the tokenizer's description, as JSON, and its encoder."""
    name = os.fsdecode(typed)
    files = find_files(name)
    reference = Reference(name, files.definition, threads)
    description = describe(typed, files.settings, reference, eos_token)
    return json.dumps(description), choose_engine(name, reference, engine, threads)
