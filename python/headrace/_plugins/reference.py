"""The `tokenizers` library, whose ids are the definition of right. Its 1.0 changed the calls."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.errors import InputError

# The ids of some texts, joined, and how many each has.
Encoded = tuple[NDArray[np.uint32], NDArray[np.uint32]]
Encode = Callable[[list[str]], Encoded]


class Reference:
    """Never truncates, pads or drops merges.

    A special token's spelling is text, unless it `reads_special`.
    """

    def __init__(
        self, name: str, definition: str, threads: int, *, reads_special: bool = False
    ) -> None:
        import tokenizers

        self._name = name
        self.reads_special = reads_special
        self.library = f"tokenizers {tokenizers.__version__}"
        try:
            parsed = json.loads(definition) | {"truncation": None, "padding": None}
            if "dropout" in parsed["model"]:
                parsed["model"]["dropout"] = None
            loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(parsed))
        except Exception as problem:  # The library raises nothing narrower.
            raise InputError(f"{name}: is not a tokenizer.json: {problem}") from None
        # Written out again, so that every default is spelled the same way.
        self.definition: dict[str, Any] = json.loads(loaded.to_str())
        self.is_compiled = hasattr(loaded, "compile")
        if self.is_compiled:
            if threads:
                tokenizers.set_max_threads(threads)
            self._tokenizer = loaded.compile()
        else:
            loaded.encode_special_tokens = not reads_special
            self._tokenizer = loaded
        self.vocabulary: dict[str, int] = self._tokenizer.get_vocab()

    def ids_of(self, texts: list[str], *, framed: bool = False) -> list[list[int]]:
        """With `framed`, between the tokens that the tokenizer puts around a text."""
        try:
            if self.is_compiled:
                rows = self._tokenizer.encode_batch(
                    texts, add_special_tokens=framed, encode_special_tokens=not self.reads_special
                )
            else:
                rows = self._tokenizer.encode_batch_fast(texts, add_special_tokens=framed)
        except Exception as problem:
            raise InputError(f"{self._name}: cannot encode a text: {problem}") from None
        return [row.ids for row in rows]

    def encode(self, texts: list[str]) -> Encoded:
        rows = self.ids_of(texts)
        lengths = np.fromiter(map(len, rows), np.uint32, len(rows))
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.uint32, int(lengths.sum()))
        return ids, lengths
