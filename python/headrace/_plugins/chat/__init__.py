"""Turns conversations into ids and loss masks. See `ChatTokenizer` in prepare/plugins.h."""

import hashlib
import json
import logging
import os
import re
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._plugins.chat.template import BadConversationError, Conversation, Template
from headrace._plugins.chat.turns import Turns
from headrace._plugins.chat.vocabulary import ChatVocabulary, open_vocabulary
from headrace._plugins.tokenizer_files import named_templates
from headrace.errors import InputError, UsageError

# The ids of all, joined; how many each has; a byte for each id, 1 for loss; why each is bad, or "";
# and whether each spells a special token.
Rendered = tuple[NDArray[np.uint32], NDArray[np.uint32], bytes, list[str], list[bool]]

_RESERVED = ("messages", "tools", "documents", "add_generation_prompt")


class _Encoder:
    """Thread-safe."""

    def __init__(
        self, vocabulary: ChatVocabulary, turns: dict[str, Turns], refuse_special: bool
    ) -> None:
        self._vocabulary = vocabulary
        self._turns = turns
        self._refuse_special = refuse_special
        in_json = (json.dumps(token, ensure_ascii=False)[1:-1] for token in vocabulary.special)
        self._special = re.compile("|".join(map(re.escape, in_json)) or "(?!)")

    def _render(self, line: str) -> tuple[str, list[tuple[int, int]]]:
        try:
            conversation = Conversation.parse(json.loads(line))
        except (RecursionError, ValueError) as problem:
            raise BadConversationError(f"Python cannot read it: {problem}") from None
        has_own = conversation.tools is not None and "tool_use" in self._turns
        return self._turns["tool_use" if has_own else "default"].find(conversation)

    def __call__(self, lines: list[str]) -> Rendered:
        problems = [""] * len(lines)
        spelled = [self._special.search(line) for line in lines]
        rendered = {}
        for number, line in enumerate(lines):
            if self._refuse_special and (found := spelled[number]):
                problems[number] = f"its text spells the special token {found[0]!r}"
                continue
            try:
                rendered[number] = self._render(line)
            except BadConversationError as problem:
                problems[number] = str(problem)

        lengths = np.zeros(len(lines), np.uint32)
        kept, masks = [np.empty(0, np.uint32)], []
        rows = self._vocabulary.encode([text for text, _ in rendered.values()])
        for (number, (text, spans)), ids in zip(rendered.items(), rows, strict=True):
            try:
                masks.append(self._vocabulary.mask(text, spans, ids))
            except BadConversationError as problem:
                problems[number] = str(problem)
                continue
            kept.append(ids)
            lengths[number] = len(ids)
        return np.concatenate(kept), lengths, b"".join(masks), problems, list(map(bool, spelled))


def _as_json(text: str, origin: str) -> Any:
    """A tokenizer_config.json, or its like. None for Jinja, which broken JSON would pass for."""
    try:
        settings = json.loads(text)
    except json.JSONDecodeError as problem:
        if re.search(r'"(chat_)?template"\s*:\s*["\[]', text):
            raise InputError(f"{origin}:{problem.lineno}: not JSON: {problem.msg}") from None
        return None
    return settings if isinstance(settings, dict | list) else None


def _templates(wanted: dict[str, Any], vocabulary: ChatVocabulary, origin: str) -> dict[str, str]:
    texts = {"default": wanted["template"], "tool_use": wanted["tool_template"]}
    if not texts["default"]:
        texts = vocabulary.templates()
    elif (settings := _as_json(texts["default"], origin)) is not None:
        is_table = isinstance(settings, dict)
        texts = named_templates(origin, settings.get("chat_template") if is_table else settings)
    if not texts.get("default"):
        raise InputError(f"{origin}: has no chat template", "give one with --chat-template FILE")
    return {
        name: re.sub("\r\n?", "\n", text)
        for name in ("default", "tool_use")
        if (text := texts.get(name))
    }


def _arguments(text: str | None) -> dict[str, Any]:
    try:
        arguments = json.loads(text or "{}")
    except json.JSONDecodeError as problem:
        raise UsageError(f"the template's arguments are not JSON: {problem}") from None
    if not isinstance(arguments, dict):
        raise UsageError(f"the template's arguments must be a JSON object, not {text!r:.80}")
    if taken := [name for name in _RESERVED if name in arguments]:
        raise UsageError(f"the template's arguments cannot set {taken[0]!r}")
    return dict(sorted(arguments.items()))


def _day(text: str | None) -> date:
    try:
        return date.fromisoformat(text) if text else date.today()
    except ValueError:
        raise UsageError(f"the template's date must be like 2026-01-31, not {text!r:.80}") from None


def load_chat(
    typed: bytes, eos_token: str | None, engine: str, threads: int, wanted_json: str
) -> tuple[str, _Encoder]:
    """Complete the manifest's "chat". Return it and the "tokenizer" as JSON, and the encoder."""
    wanted = json.loads(wanted_json)
    arguments, day = _arguments(wanted["template_args"]), _day(wanted["template_date"])
    vocabulary = open_vocabulary(typed, eos_token, engine, threads)
    origin = wanted["template_file"] or os.fsdecode(typed)
    texts = _templates(wanted, vocabulary, origin)
    vocabulary.check_tokens_of("".join(texts.values()))
    variables = vocabulary.variables | arguments
    turns = {
        name: Turns(Template(origin, text, variables, day), vocabulary.special, name == "tool_use")
        for name, text in texts.items()
    }
    if any(one.leaves_last_open for one in turns.values()):
        logging.getLogger("headrace").warning(
            "%s: the chat template does not end a conversation's last turn, which then cannot teach"
            " a model to stop; give --chat-template one that does",
            origin,
        )
    # Jinja drops the newline that an editor puts at the end.
    hashed = "\0".join(text.removesuffix("\n") for text in texts.values())
    chat = wanted | {
        "template": texts["default"],
        "tool_template": texts.get("tool_use"),
        "template_hash": hashlib.sha256(hashed.encode()).hexdigest(),
        "template_args": json.dumps(arguments) if arguments else None,
        "template_date": day.isoformat() if "strftime_now" in hashed else None,
    }
    description = {
        "tokenizer": vocabulary.description,
        "chat": chat,
        "variables": json.dumps(vocabulary.variables, sort_keys=True),
    }
    refuse_special = wanted["refuse_special"] or vocabulary.sanitizes
    return json.dumps(description), _Encoder(vocabulary, turns, refuse_special)
