"""Finds the assistant's turns in a rendered conversation. docs/chat.md states the rules.

A template's `{% generation %}` blocks are its turns. Without those, a turn is what the template
printed for the message, less whatever follows its end. A turn never has its header, and always its
end. A few probes teach what those look like.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

from headrace._plugins.chat.template import (
    BadConversationError,
    Conversation,
    Span,
    Template,
    Trace,
)
from headrace.errors import InputError

_MEND = "mark the assistant's text in the template with {% generation %} and {% endgeneration %}"
_WORD = "Zq7probe"
_PROBE_TOOL = {
    "type": "function",
    "function": {
        "name": "probe",
        "description": "A probe.",
        "parameters": {"type": "object", "properties": {}, "required": []},
    },
}
_UNIT = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\w+|.", re.S)
# Templates are free to leave these out.
_INSTRUCTING = ("system", "developer")
_USUAL_ROLES = (*_INSTRUCTING, "user", "assistant", "tool", "function", "ipython")


def _shared(one: str, other: str) -> str:
    """What both start with, in whole tags and words."""
    length = 0
    for ours, theirs in zip(_UNIT.finditer(one), _UNIT.finditer(other), strict=False):
        if ours[0] != theirs[0]:
            break
        length = ours.end()
    return one[:length]


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content", "")
    if isinstance(content, list):
        return "".join(part["text"] for part in content)
    return content if isinstance(content, str) else ""


def _tagged(content: Any, tag: str) -> Any:
    if isinstance(content, list):
        return [part | {"text": part["text"] + tag} for part in content]
    return content + tag if isinstance(content, str) else {tag: tag}


def _within(text: str, spans: Iterable[Span]) -> str:
    return "\0".join(text[start:end] for start, end in spans)


def _assistants(conversation: Conversation) -> list[int]:
    return [n for n, message in enumerate(conversation.messages) if message["role"] == "assistant"]


class Turns:
    """Thread-safe."""

    def __init__(self, template: Template, special: Iterable[str], needs_tools: bool) -> None:
        self._template = template
        self._special = sorted(special, key=len, reverse=True)
        self._needs_parts = False
        self._lead = ""  # What a message's own text has before its content.
        self._prompt = ""  # What `add_generation_prompt` adds.
        self._excess = ""  # What it has after its end.
        self._end: re.Pattern[str] | None = None  # What ends it, if its own text lacks that.
        self.leaves_last_open = False  # Whether a conversation's last turn has no end.
        problems = []
        for roles in ("uaua", "suaua", "ua"):
            for self._needs_parts in (False, True):
                try:
                    self._learn(roles, needs_tools)
                    return
                except BadConversationError as problem:
                    problems.append(problem)
        raise InputError(
            f"{template.origin}: the assistant's turns cannot be found in a plain conversation: "
            f"{problems[0]}",
            _MEND,
        )

    def _learn(self, roles: str, needs_tools: bool) -> None:
        names = {"s": "system", "u": "user", "a": "assistant"}
        words = [f"{_WORD}{number}" for number in range(len(roles))]
        probe = Conversation(
            [
                {"role": names[role], "content": _parts(word) if self._needs_parts else word}
                for role, word in zip(roles, words, strict=True)
            ],
            [number for number, role in enumerate(roles) if role == "a"],
            [_PROBE_TOOL] if needs_tools else None,
        )
        trace = self._trace(probe)
        text = trace.text
        spans = trace.generated if self._template.has_generation else self._printed(probe, trace)
        around = []  # Of each turn: its text before the content, after it, and what comes next.
        for word in (words[number] for number in probe.trained):
            for start, end in spans:
                lead, found, tail = text[start:end].partition(word)
                if found:
                    around.append((lead, tail, text[end:].partition(_WORD)[0]))
        if not around or words[roles.rindex("u")] not in text or "'type': 'text'" in text:
            raise BadConversationError("the chat template leaves out its text")
        (self._lead, tail, following), (_, last_tail, last_following) = around[0], around[-1]
        self._prompt = self._prompt_after(probe.first(probe.trained[0]))

        self._end, self._excess = None, ""
        self.leaves_last_open = False
        eos = self._template.variables.get("eos_token")
        if not tail.strip():
            ends = [_shared(following, last_following).strip(), *self._special]
            self._end = re.compile(
                rf"\s*(?:{'|'.join(map(re.escape, filter(None, ends))) or '(?!)'})"
            )
            self.leaves_last_open = not (last_tail.strip() or self._end.match(last_following))
        elif isinstance(eos, str) and eos and eos in tail:
            self._excess = tail.partition(eos)[2]
        elif last_tail.strip() and tail.startswith(last_tail.rstrip()):
            self._excess = tail.removeprefix(last_tail.rstrip())

        loss = _within(text, spans)
        if any(word in loss for word, role in zip(words, roles, strict=True) if role != "a"):
            raise BadConversationError("the chat template prints the user's text inside them")

    def find(self, conversation: Conversation) -> tuple[str, list[Span]]:
        """The conversation's text, and the sorted stretches of it that carry loss."""
        self._check_roles(conversation)
        conversation = self._fitted(conversation)
        trace = self._trace(conversation)
        spans = self._spans(conversation, trace)
        self._check_calls(conversation)
        self._check_others(conversation, trace, spans)
        return trace.text, spans

    def _check_roles(self, conversation: Conversation) -> None:
        """Most templates print any role, and a misspelled assistant would carry no loss."""
        for number, message in enumerate(conversation.messages):
            role = message["role"]
            if role not in _USUAL_ROLES and not any(
                quote + role + quote in self._template.text for quote in "'\""
            ):
                raise BadConversationError(
                    f"message {number} has the role {role!r:.40}, which is none of "
                    f"{', '.join(_USUAL_ROLES)}, and which the chat template does not name"
                )

    def _fitted(self, conversation: Conversation) -> Conversation:
        """With contents as the template takes them. In another form, they might vanish."""
        contents = {n: message.get("content") for n, message in enumerate(conversation.messages)}
        if self._needs_parts:
            return conversation.with_contents(
                {n: _parts(text) for n, text in contents.items() if isinstance(text, str)}
            )
        lists = {n: parts for n, parts in contents.items() if isinstance(parts, list)}
        if not lists:
            return conversation
        with suppress(BadConversationError):
            tagged = {n: _tagged(parts, f"{_WORD}{n}x") for n, parts in lists.items()}
            text = self._template.render(conversation.with_contents(tagged))
            is_shown = all(text.count(f"{_WORD}{n}x") >= len(lists[n]) for n in lists)
            if is_shown and all(lists.values()) and "'type': 'text'" not in text:
                return conversation
        return conversation.with_contents({n: _text_of(conversation.messages[n]) for n in lists})

    def _trace(self, conversation: Conversation) -> Trace:
        """With what was printed for each of the assistant's messages, unless blocks mark that."""
        trace = self._template.trace(conversation)
        numbers = _assistants(conversation)
        if self._template.has_generation or all(number in trace.printed for number in numbers):
            return trace
        # No loop prints them one by one. A turn is then what it adds to the messages before it.
        trace.printed = {}
        for number in numbers:
            before = self._template.render(conversation.first(number)) if number else ""
            through = self._template.render(conversation.first(number + 1))
            end = len(through if trace.text.startswith(through) else through.rstrip())
            start = len(before if through.startswith(before) else before.rstrip())
            if start >= end or not (
                trace.text.startswith(through[:end]) and through.startswith(before[:start])
            ):
                raise BadConversationError(
                    f"the text of message {number} cannot be told from the others'; {_MEND}"
                )
            trace.printed[number] = [(start, end)]
        return trace

    @staticmethod
    def _printed(conversation: Conversation, trace: Trace) -> list[Span]:
        return [span for number in _assistants(conversation) for span in trace.printed[number]]

    def _spans(self, conversation: Conversation, trace: Trace) -> list[Span]:
        text = trace.text
        if self._template.has_generation:
            return [
                (start + self._header_in(text[start:end]), self._ended(text, start, end))
                for start, end in self._marked(conversation, trace)
            ]
        spans = []
        prompts: dict[str, str] = {}
        for number in conversation.trained:
            own = list(trace.printed[number])
            start, end = own[0]
            own[0] = (start + self._header(conversation, number, text[start:end], prompts), end)
            start, end = own[-1]
            if self._end is None:
                end = start + len(text[start:end].removesuffix(self._excess).rstrip())
            own[-1] = (start, self._ended(text, start, end))
            spans += own
        return sorted(spans)

    def _header_in(self, block: str) -> int:
        """Some templates start their blocks with the header, which the model is given."""
        header = _shared(_shared(self._prompt, self._lead), block)
        return len(header) if header.strip() else 0

    def _ended(self, text: str, start: int, end: int) -> int:
        """Where a turn ends, if the token that ends it is not in its own text."""
        if self._end is None or text[start:end].rstrip().endswith(tuple(self._special)):
            return end
        found = self._end.match(text, end)
        return found.end() if found else end

    @staticmethod
    def _marked(conversation: Conversation, trace: Trace) -> list[Span]:
        numbers = _assistants(conversation)
        if numbers == conversation.trained:
            return trace.generated
        if all(number in trace.printed for number in numbers):
            wanted = [span for number in conversation.trained for span in trace.printed[number]]
            return [(a, b) for a, b in trace.generated if any(c <= a < d for c, d in wanted)]
        if len(numbers) == len(trace.generated):
            return [trace.generated[numbers.index(number)] for number in conversation.trained]
        raise BadConversationError(
            "only some of the assistant's messages carry loss, and the chat template's "
            "{% generation %} blocks cannot be matched with them"
        )

    def _prompt_after(self, conversation: Conversation) -> str:
        trace = self._template.trace(conversation, prompt=True)
        last = trace.printed.get(len(conversation.messages) - 1)
        if last and (prompt := trace.text[last[-1][1] :]).strip():
            return prompt
        bare = self._template.render(conversation)
        same = bare if trace.text.startswith(bare) else _shared(bare, trace.text)
        return trace.text[len(same) :]

    def _header(
        self, conversation: Conversation, number: int, turn: str, prompts: dict[str, str]
    ) -> int:
        """How much of `turn` a model is given, and does not write. `prompts` are by role before."""
        opening = _text_of(conversation.messages[number]).strip()[:32]

        def has_content_at(at: int) -> bool:
            return bool(opening) and turn[at:].lstrip().startswith(opening)

        is_plain = self._prompt in (self._lead, self._lead.rstrip(" "))
        if is_plain and turn.startswith(self._prompt) and has_content_at(len(self._prompt)):
            return len(self._prompt)

        role = conversation.messages[number - 1]["role"] if number else ""
        if role not in prompts:
            prompts[role] = self._prompt
            with suppress(BadConversationError):
                prompts[role] = self._prompt_after(conversation.first(number))
        prompt = prompts[role].lstrip()
        body = turn.lstrip()
        blank = len(turn) - len(body)
        for header in (prompt, self._prompt.lstrip(), self._lead.lstrip().rstrip(" ")):
            if header and body.startswith(header):
                return blank + len(header)
        least = _shared(self._prompt.lstrip(), self._lead.lstrip()).rstrip()
        shared = _shared(prompt, body)
        if shared.strip() and len(shared) >= len(least):
            return blank + len(shared)
        if not self._lead.strip() or has_content_at(0) or (self._prompt.strip() and not prompt):
            return 0
        raise BadConversationError(
            f"message {number} does not start with the assistant's usual header; {_MEND}"
        )

    def _check_calls(self, conversation: Conversation) -> None:
        """A call's name may stand in the text for other reasons, so each gets a tag of its own."""
        if not any(message.get("tool_calls") for message in conversation.messages):
            return
        tagged = replace(conversation, messages=deepcopy(conversation.messages))
        tags: dict[str, tuple[int, str]] = {}
        for number, message in enumerate(tagged.messages):
            for call in message.get("tool_calls", ()):
                function = call["function"] if isinstance(call.get("function"), dict) else call
                if isinstance(name := function.get("name"), str):
                    tags[tag := f"{_WORD}{len(tags)}x"] = number, name
                    function["name"] = name + tag
        trace = self._trace(tagged)
        for tag, (number, name) in tags.items():
            if tag not in _within(trace.text, trace.printed.get(number, trace.generated)):
                raise BadConversationError(
                    f"the chat template leaves out the call of {name!r:.80} in message {number}"
                )

    def _check_others(self, conversation: Conversation, trace: Trace, spans: list[Span]) -> None:
        """Messages that have no text of their own must be somewhere, and not under the loss."""
        head = trace.text[: spans[0][0]] if spans else trace.text
        tags = {
            number: f"{_WORD}{number}x"
            for number, message in enumerate(conversation.messages)
            if message["role"] != "assistant"
            and number not in trace.printed
            and message.get("content")
            and not (message["role"] in _INSTRUCTING and _text_of(message).strip() in head)
        }
        if not tags:
            return
        tagged = conversation.with_contents(
            {n: _tagged(conversation.messages[n]["content"], tag) for n, tag in tags.items()}
        )
        trace = self._trace(tagged)
        loss = _within(trace.text, self._spans(tagged, trace))
        for number, tag in tags.items():
            role = conversation.messages[number]["role"]
            which = f"message {number}, of the role {role!r:.40}"
            if tag in loss:
                raise BadConversationError(
                    f"the chat template prints {which}, inside the assistant's turn; {_MEND}"
                )
            if tag not in trace.text and role not in _INSTRUCTING:
                raise BadConversationError(f"the chat template leaves out {which}")
