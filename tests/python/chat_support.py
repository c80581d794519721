"""Conversations, chat templates in the manner of well-known families, and their results."""

import itertools
import json

import headrace

END = "<|endoftext|>"


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


SYSTEM = {"role": "system", "content": "Be brief."}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": "Météo <now>",
            "parameters": {"type": "object", "properties": {"z": {"type": "number"}}},
        },
    }
]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"z": 1.0}}}
WITH_TOOLS = [
    user("Rain?"),
    assistant("", tool_calls=[CALL]),
    {"role": "tool", "content": "wet"},
    assistant("Yes."),
]

_PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
_TURN = "'<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n'"
CHATML = f"{{% for m in messages %}}{{{{ {_TURN} }}}}{{% endfor %}}{_PROMPT}"

# Keeps the reasoning of the last exchange only, so no rendering is the start of a longer one.
REWRITING = (
    """\
{%- if tools %}{{- '<|im_start|>system\\n' + tools | tojson + '<|im_end|>\\n' }}{%- endif %}
{%- set found = namespace(question=0) %}
{%- for m in messages if m %}
  {%- if m.role == 'user' %}{%- set found.question = loop.index0 %}{%- endif %}
{%- endfor %}
{%- for m in messages %}
  {%- set content = m.content if m.content is string else '' %}
  {{- '<|im_start|>' + m.role + '\\n' }}
  {%- if m.role != 'assistant' %}
    {{- content + '<|im_end|>\\n' }}
    {%- continue %}
  {%- endif %}
  {%- set thought = m.reasoning_content or content.rpartition('</think>')[0][7:] %}
  {%- if loop.index0 > found.question %}{{- '<think>' + thought + '</think>' }}{%- endif %}
  {{- content.split('</think>')[-1].lstrip() }}
  {%- for call in m.tool_calls %}{{- '<call>' + call.function | tojson + '</call>' }}{%- endfor %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}"""
    + "{% if add_generation_prompt %}<|im_start|>assistant\n"
    + "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def prepare_chat(folder, records, template=None, name="out", **options):
    """A record that is a list stands for its messages."""
    records = [{"messages": r} if isinstance(r, list) else r for r in records]
    if template is not None:
        options["chat_template"] = folder / f"{name}.jinja"
        options["chat_template"].write_text(template)
    source = write_jsonl(folder / f"{name}.jsonl", records)
    return headrace.prepare(
        source, output=folder / name, chat=True, **{"tokenizer": "bytes"} | options
    )


def decode_bytes(ids):
    return b"".join(END.encode() if n == 256 else bytes([n]) for n in ids).decode()


def shown(dataset, document=0, decode=decode_bytes):
    """The document's text, with what carries loss «so»."""
    pairs = zip(dataset[document].tolist(), dataset.mask(document).tolist(), strict=True)
    return "".join(
        ("«{}»" if has_loss else "{}").format(decode([number for number, _ in run]))
        for has_loss, run in itertools.groupby(pairs, lambda pair: pair[1])
    )


def losses(*arguments, **options):
    return [part.partition("»")[0] for part in shown(*arguments, **options).split("«")[1:]]
