"""A tokenizer as a chat template needs it, and the way from stretches of text to tokens.

From 1.0 on, `tokenizers` gives no offsets. They are worked out from the tokens' own spellings.
"""

import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._plugins.chat.template import BadConversationError, Span
from headrace._plugins.reference import Encode, Encoded, Reference
from headrace._plugins.tokenizer import choose_engine, describe, token_in_role
from headrace._plugins.tokenizer_files import find_files, find_templates
from headrace.errors import InputError

_BYTES_END = "<|endoftext|>"
_BYTES_TEMPLATE = (
    "{% for message in messages %}"
    "{{ message.role + ': ' + message.content + eos_token + '\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
_BLANK = b" \t\n\r\x0b\x0c"
_IS_SOLID = np.array([byte not in _BLANK for byte in range(256)])


@dataclass
class ChatVocabulary:
    """Thread-safe."""

    description: dict[str, Any]  # For the manifest.
    variables: dict[str, str]  # Such as `eos_token`.
    special: list[str]
    templates: Callable[[], dict[str, str]]
    # Reads a special token's spelling as that token.
    encoder: Encode
    spellings: list[bytes]  # By id.
    # Whether a text's tokens spell it, if their spellings are as long as it is.
    is_literal: Callable[[str], bool]
    lacking: list[str] = field(default_factory=list)  # Tokens that only the settings have.
    sanitizes: bool = False  # Whether transformers would read special tokens in a text as text.

    def __post_init__(self) -> None:
        self._widths = np.array(list(map(len, self.spellings)), np.int64)

    def check_tokens_of(self, template: str) -> None:
        used = template + "".join(v for name, v in self.variables.items() if name in template)
        if lacking := [token for token in self.lacking if token in used]:
            raise InputError(
                f"{self.description['name']}: the chat template uses the token {lacking[0]!r}, "
                "which the tokenizer's settings add and its tokenizer.json lacks",
                "load the tokenizer with transformers, and give the folder of `save_pretrained`",
            )

    def encode(self, texts: list[str]) -> list[NDArray[np.uint32]]:
        if not texts:
            return []
        ids, lengths = self.encoder(texts)
        return np.split(ids, np.cumsum(lengths[:-1], dtype=np.int64))

    def mask(self, text: str, spans: list[Span], ids: NDArray[np.uint32]) -> bytes:
        """A byte for each token: 1 if any of it lies in one of `spans`."""
        cuts = [0]
        for start, end in spans:
            cuts += [max(start, cuts[-1]), max(start, end, cuts[-1])]
        pieces = [text[a:b] for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True)]
        widths = self._widths[ids]
        ends = np.cumsum(widths)
        edges = np.cumsum([len(piece.encode()) for piece in pieces])
        if len(ids) and not (edges[-1] == ends[-1] and self.is_literal(text)):
            edges = self._edges(pieces, ids)
        mask = np.zeros(len(ids), np.uint8)
        firsts = np.searchsorted(ends, edges[:-1:2], "right").tolist()
        lasts = np.searchsorted(ends - widths, edges[1::2], "left").tolist()
        for first, last, piece in zip(firsts, lasts, pieces[1::2], strict=True):
            mask[first:last] |= bool(piece)
        return mask.tobytes()

    def _spell(self, ids: NDArray[np.uint32]) -> bytes:
        return b"".join(map(self.spellings.__getitem__, ids.tolist()))

    def _edges(self, pieces: list[str], ids: NDArray[np.uint32]) -> NDArray[np.int64]:
        """Where each piece ends in the spelling of `ids`, which is the text as it was normalized.

        Tokenized alone, the pieces spell the same but for white space at their ends.
        """
        whole = self._spell(ids)
        spelled = list(map(self._spell, self.encode(pieces)))
        solids = [piece.translate(None, _BLANK) for piece in spelled]
        if b"".join(solids) != whole.translate(None, _BLANK):
            raise BadConversationError(
                "the tokenizer reads the text differently at the edge of a turn, "
                "so the turn's tokens cannot be found"
            )
        places = [*np.flatnonzero(_IS_SOLID[np.frombuffer(whole, np.uint8)]).tolist(), len(whole)]
        edges, count, edge = [], 0, 0
        for text, piece, solid in zip(pieces, spelled, solids, strict=True):
            count += len(solid)
            if solid:
                edge = places[count - 1] + 1
            if text[-1:].isspace():
                edge = min(edge + len(piece) - len(piece.rstrip(_BLANK)), places[count])
            edges.append(edge)
        return np.array(edges, np.int64)


def _encode_bytes(texts: list[str]) -> Encoded:
    # UTF-8 has no byte 255.
    rows = [text.encode().replace(_BYTES_END.encode(), b"\xff") for text in texts]
    ids = np.frombuffer(b"".join(rows), np.uint8).astype(np.uint32)
    ids[ids == 255] = 256
    return ids, np.array(list(map(len, rows)), np.uint32)


def _byte_level_table() -> dict[int, int]:
    """From the characters of GPT-2's alphabet to the bytes that they stand for."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return dict(enumerate(sorted(set(range(256)) - set(shown)), 256))


def _parts_of(component: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    if component is None:
        return []
    return (
        [p for c in component[key] for p in _parts_of(c, key)] if key in component else [component]
    )


def _spellings(reference: Reference, size: int, is_byte_level: bool) -> list[bytes]:
    model = reference.definition["model"]
    prefix = model.get("continuing_subword_prefix") or ""
    suffix = model.get("end_of_word_suffix") or ""
    table = _byte_level_table()
    spellings = [b""] * size
    for token, number in reference.vocabulary.items():
        bare = token.removeprefix(prefix).removesuffix(suffix) or token
        if is_byte_level:
            spellings[number] = bare.translate(table).encode("latin-1", "replace")
        elif model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", token):
            spellings[number] = bytes.fromhex(token[3:5])
        else:
            spellings[number] = bare.replace("\u2581", " ").encode()
    for added in reference.definition["added_tokens"]:
        content = added["content"]
        spellings[added["id"]] = (
            content if is_byte_level else content.replace("\u2581", " ")
        ).encode()
    return spellings


def _literal_test(definition: dict[str, Any], is_byte_level: bool) -> Callable[[str], bool]:
    """Such a tokenizer may swallow white space, which shows in the length, and adds none."""
    splitters = _parts_of(definition["pre_tokenizer"], "pretokenizers")
    normalizers = [part["type"] for part in _parts_of(definition["normalizer"], "normalizers")]
    if not is_byte_level or any(part.get("add_prefix_space") for part in splitters):
        return lambda _: False
    if normalizers == ["NFC"]:
        return partial(unicodedata.is_normalized, "NFC")
    return lambda _: not normalizers


def _spelling_of(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def open_vocabulary(
    typed: bytes, eos_token: str | None, engine: str, threads: int
) -> ChatVocabulary:
    name = os.fsdecode(typed)
    if name.lower() == "bytes":
        return ChatVocabulary(
            description={"name": "bytes"},
            variables={"eos_token": _BYTES_END},
            special=[_BYTES_END],
            templates=lambda: {"default": _BYTES_TEMPLATE},
            encoder=_encode_bytes,
            spellings=[*(bytes([byte]) for byte in range(256)), _BYTES_END.encode()],
            is_literal=lambda _: True,
        )
    files = find_files(name)
    reference = Reference(name, files.definition, threads, reads_special=True)
    description = describe(typed, files.settings, reference, eos_token)
    settings = files.settings
    tokens = {number: token for token, number in reference.vocabulary.items()}
    ids = {
        "bos": token_in_role(settings, "bos", reference.vocabulary),
        "eos": description["eos_id"],
    }
    variables = {f"{role}_token": tokens[n] for role, n in ids.items() if n is not None}
    extra = settings.get("extra_special_tokens")
    for key, token in (settings | (extra if isinstance(extra, dict) else {})).items():
        if key.endswith("_token") and isinstance(_spelling_of(token), str):
            variables[key] = _spelling_of(token)
    if eos_token is not None:
        variables["eos_token"] = eos_token

    added = {token["content"] for token in reference.definition["added_tokens"]}
    listed = [*variables.values(), *settings.get("added_tokens_decoder", {}).values()]
    for key in ("additional_special_tokens", "extra_special_tokens"):
        listed += settings[key] if isinstance(settings.get(key), list) else []
    splitters = _parts_of(reference.definition["pre_tokenizer"], "pretokenizers")
    is_byte_level = any(part["type"] == "ByteLevel" for part in splitters)
    return ChatVocabulary(
        description=description,
        variables=variables,
        special=list(description["special_tokens"]),
        templates=partial(find_templates, name, settings),
        encoder=choose_engine(name, reference, engine, threads),
        spellings=_spellings(reference, description["vocab_size"], is_byte_level),
        is_literal=_literal_test(reference.definition, is_byte_level),
        lacking=[token for token in map(_spelling_of, listed) if token and token not in added],
        sanitizes=settings.get("sanitize_control_tokens") is True,
    )
