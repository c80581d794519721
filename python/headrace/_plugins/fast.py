"""The `fastokens` library, used only where it gives the reference's ids, and checked as it runs."""

import json
import os
import re
import threading
from typing import Any

import numpy as np

from headrace._plugins.reference import Encoded, Reference
from headrace.errors import InputError

# The reference is some fifty times slower, so it checks the first text and a small share after.
_FIRST_CHECKED_CHARACTERS = 100_000
_CHECKED_SHARE = 1 / 1000

# What other fast tokenizers were seen to get wrong.
_PROBES = (
    "It's 1234567, isn't it? I'LL say WE'VE_got x=3.14e-10;\n",
    "a \n\n\x0c b\t\t c\x0b \r\n\r\n  d   \u00a0\u2003\u3000e\x00\x7f ",
    "Cafe\u0301 \u00e9 \ufb01 \u24b6 \u00bd \u0663\u0664 \u088f \u0c5c \U000323b0 \U0001246f",
    "\u4f60\u597d\u3002\uc548\ub155 \u0e44\u0e17\u0e22 \U0001f468\u200d\U0001f469\ufe0f\ufffd",
    " " * 300 + "a" * 3000 + "\n" * 70 + "9" * 200,
)


class UnsuitableError(Exception):
    """Says why a tokenizer has to stay on the reference."""


def _is_byte_level_bpe(definition: dict[str, Any]) -> bool:
    splitter = definition["pre_tokenizer"] or {}
    kinds = [part.get("type") for part in splitter.get("pretokenizers", [splitter])]
    model = definition["model"]
    return "merges" in model and not model.get("byte_fallback") and "ByteLevel" in kinds


class Fast:
    """Thread-safe."""

    def __init__(self, name: str, reference: Reference, threads: int) -> None:
        if not _is_byte_level_bpe(reference.definition):
            raise UnsuitableError("it is known to be exact only for byte-level BPE")
        if threads:
            os.environ.setdefault("FASTOKENS_BPE_THREADS", str(threads))
        try:
            import fastokens

            bare = reference.definition | {"post_processor": None, "decoder": None}
            self._tokenizer = fastokens.Tokenizer.from_json_str(json.dumps(bare))
        except ImportError:
            raise UnsuitableError("it is not installed; add the extra [fast]") from None
        except ValueError as problem:
            raise UnsuitableError(f"it cannot load this tokenizer: {problem}") from None
        self._name = name
        self._reference = reference
        self._lock = threading.Lock()
        self._credit: float = _FIRST_CHECKED_CHARACTERS

        # The two disagree where an ordinary added token overlaps a special one's spelling.
        added = reference.definition["added_tokens"]
        special = [re.escape(token["content"]) for token in added if token["special"]]
        may_overlap = 0 < len(special) < len(added) and not reference.reads_special
        self._risky = re.compile("|".join(special)) if may_overlap else None

        probes = [*_PROBES, *(f"a {t['content']}{t['content']} b" for t in added[:500])]
        if not all(map(np.array_equal, self._encode(probes), reference.encode(probes))):
            raise UnsuitableError("its ids differ from the reference's on the probe texts")

    def _encode(self, texts: list[str]) -> Encoded:
        if self._risky is not None and any(map(self._risky.search, texts)):
            if len(texts) == 1:
                return self._reference.encode(texts)
            halves = self._encode(texts[: len(texts) // 2]), self._encode(texts[len(texts) // 2 :])
            ids, lengths = map(np.concatenate, zip(*halves, strict=True))
            return ids, lengths
        flat, offsets = self._tokenizer.encode_batch_flat(
            texts, add_special_tokens=False, split_special_tokens=not self._reference.reads_special
        )
        return np.frombuffer(flat, np.uint32), np.diff(np.frombuffer(offsets, np.int64)).astype(
            np.uint32
        )

    def _sample(self, texts: list[str]) -> int:
        """How many of the first texts are due a check."""
        with self._lock:
            self._credit += sum(map(len, texts)) * _CHECKED_SHARE
            count = 0
            while count < len(texts) and self._credit > 0:
                self._credit -= len(texts[count])
                count += 1
            return count

    def encode(self, texts: list[str]) -> Encoded:
        ids, lengths = self._encode(texts)
        if count := self._sample(texts):
            sampled = ids[: lengths[:count].sum()], lengths[:count]
            if not all(map(np.array_equal, sampled, self._reference.encode(texts[:count]))):
                raise InputError(
                    f"{self._name}: the fast engine's ids differ from the tokenizers library's",
                    "prepare again with --engine tokenizers",
                )
        return ids, lengths
