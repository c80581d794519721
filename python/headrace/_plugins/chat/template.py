"""Renders a chat template as transformers does, and traces which message gave which text.

The trace is made of marks that the template prints between its own words. They are lone
surrogates, which no conversation can hold.
"""

import itertools
import json
import re
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from headrace.errors import InputError

Span = tuple[int, int]

_MARK = re.compile("\ud800([^\ud801]*)\ud801")
_OPEN, _CLOSE = "\ud800(\ud801", "\ud800)\ud801"
_SURROGATE = re.compile("[\ud800-\udfff]")
# What these print becomes a value, in which the template could notice a mark.
_CAPTURING = (nodes.Macro, nodes.CallBlock, nodes.FilterBlock, nodes.AssignBlock, nodes.Block)


class BadConversationError(Exception):
    """Says what is wrong with one conversation."""


class _Message(dict[str, Any]):
    """Knows its place. The sandbox hides names with an underscore from the template."""

    __slots__ = ("_number",)
    _number: int


@dataclass(frozen=True)
class Conversation:
    messages: list[dict[str, Any]]
    trained: list[int] = field(default_factory=list)  # The messages that carry loss.
    tools: list[Any] | None = None
    documents: list[Any] | None = None
    variables: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, record: dict[str, Any]) -> "Conversation":
        """From the form in prepare/conversation.h."""
        return cls(**record)

    def first(self, count: int) -> "Conversation":
        return replace(self, messages=self.messages[:count])

    def with_contents(self, contents: dict[int, Any]) -> "Conversation":
        messages = [
            message | {"content": contents[number]} if number in contents else message
            for number, message in enumerate(self.messages)
        ]
        return replace(self, messages=messages)


@dataclass
class Trace:
    text: str
    # By message: what was printed while a loop stood on it, if that is more than white space.
    printed: dict[int, list[Span]]
    generated: list[Span]  # By `{% generation %}`.


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _print(value: nodes.Expr) -> nodes.Output:
    return nodes.Output([value])


def _is_autoescape(scope: nodes.Scope) -> bool:
    """The one other tag that is parsed into a scope."""
    return [type(node) for node in scope.body] == [nodes.ScopedEvalContextModifier]


def _enter(item: Any, loop: int) -> str:
    return f"\ud800{loop}:{item._number if isinstance(item, _Message) else ''}\ud801"


class _Marker:
    """Adds the marks to a template's tree."""

    def __init__(self, tree: nodes.Template) -> None:
        self.has_generation = False
        self.may_show = False  # Whether the marks could change the text.
        self._loops = itertools.count()
        self._visit(tree, is_captured=False)

    def _visit(self, node: nodes.Node, is_captured: bool) -> None:
        is_captured |= isinstance(node, _CAPTURING) or getattr(node, "recursive", False)
        for child in node.iter_child_nodes():
            self._visit(child, is_captured)
        if isinstance(node, nodes.Scope) and not _is_autoescape(node):
            self.has_generation = True
            self.may_show |= is_captured
            node.body = [_print(nodes.Const(_OPEN)), *node.body, _print(nodes.Const(_CLOSE))]
        if not is_captured:
            for name in ("body", "else_"):
                if hasattr(node, name):
                    setattr(node, name, [n for old in getattr(node, name) for n in self._loop(old)])

    def _loop(self, node: nodes.Node) -> list[nodes.Node]:
        if not isinstance(node, nodes.For) or node.recursive:
            return [node]
        if not isinstance(node.target, nodes.Name):
            return [node]
        number = next(self._loops)
        item = nodes.Name(node.target.name, "load")
        node.body.insert(
            0, _print(nodes.Filter(item, "_enter", [nodes.Const(number)], [], None, None))
        )
        return [node, _print(nodes.Const(f"\ud800{number}:\ud801"))]


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _read_marks(marked: str) -> Trace:
    parts = _MARK.split(marked)
    trace = Trace("".join(parts[::2]), {}, [])
    standing: dict[str, int] = {}  # The message of each loop that is running, the innermost last.
    opened: list[int] = []
    at = len(parts[0])
    for mark, text in zip(parts[1::2], parts[2::2], strict=True):
        loop, _, message = mark.partition(":")
        if message:
            standing[loop] = int(message)
        elif mark == "(":
            opened.append(at)
        elif mark != ")":
            standing.pop(loop, None)
        elif opened:
            start = opened.pop()
            if not opened and start < at:
                trace.generated.append((start, at))
        if text and standing:
            spans = trace.printed.setdefault(next(reversed(standing.values())), [])
            start = spans.pop()[0] if spans and spans[-1][1] == at else at
            spans.append((start, at + len(text)))
        at += len(text)
    trace.printed = {
        number: kept
        for number, spans in trace.printed.items()
        if (kept := [(a, b) for a, b in spans if not trace.text[a:b].isspace()])
    }
    return trace


class Template:
    """Thread-safe."""

    def __init__(self, origin: str, text: str, variables: dict[str, Any], day: date) -> None:
        self.origin = origin
        self.text = text
        self.variables = variables
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        sandbox.filters.update(tojson=_to_json, _enter=_enter)
        sandbox.globals.update(
            raise_exception=_raise_exception, strftime_now=lambda form: day.strftime(form)
        )
        try:
            self._plain = sandbox.from_string(text)
            tree = sandbox.parse(text)
            marker = _Marker(tree)
            self._marked = sandbox.from_string(tree.set_environment(sandbox).set_lineno(1))  # type: ignore[arg-type]
        except jinja2.TemplateSyntaxError as problem:
            raise InputError(
                f"{origin}: line {problem.lineno} of the chat template: {problem.message}"
            ) from None
        except (RecursionError, SyntaxError) as problem:
            raise InputError(f"{origin}: the chat template cannot be compiled: {problem}") from None
        self.has_generation = marker.has_generation
        self._marks_may_show = marker.may_show

    def _run(self, template: jinja2.Template, conversation: Conversation, prompt: bool) -> str:
        messages = list(map(_Message, conversation.messages))
        for number, message in enumerate(messages):
            message._number = number
        try:
            return template.render(
                self.variables | conversation.variables,
                messages=messages,
                tools=conversation.tools,
                documents=conversation.documents,
                add_generation_prompt=prompt,
            )
        except MemoryError:
            raise
        except Exception as problem:  # A template is a program, and can fail in any way.
            cause = ascii(str(problem)[:300])[1:-1]
            raise BadConversationError(f"the chat template fails on it: {cause}") from None

    def render(self, conversation: Conversation, *, prompt: bool = False) -> str:
        """With `prompt`, the text ends where the assistant's next turn begins."""
        return self._run(self._plain, conversation, prompt)

    def trace(self, conversation: Conversation, *, prompt: bool = False) -> Trace:
        trace = _read_marks(self._run(self._marked, conversation, prompt))
        if self._marks_may_show and trace.text != self.render(conversation, prompt=prompt):
            raise BadConversationError(
                "the chat template rewrites the text of a {% generation %} block after making it"
            )
        if not trace.text.isascii() and _SURROGATE.search(trace.text):
            raise BadConversationError("the chat template prints half of a surrogate pair")
        return trace
