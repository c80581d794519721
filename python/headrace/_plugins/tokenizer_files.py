"""Finds a tokenizer's files, on disk or on the Hugging Face hub."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from headrace.errors import InputError, NotFoundError

_HINT = "--tokenizer takes a hub name, a tokenizer.json or its folder, or 'bytes'"
# In rising order of authority.
_SETTINGS_FILES = ("config.json", "special_tokens_map.json", "tokenizer_config.json")
_TEMPLATE_FILE = "chat_template.jinja"
_TOOL_TEMPLATE_FILE = "additional_chat_templates/tool_use.jinja"


class TokenizerFiles(NamedTuple):
    definition: str  # The text of tokenizer.json.
    settings: dict[str, Any]  # The files beside it, merged.


def _on_disk(folder: Path, filename: str) -> Path | None:
    return folder / filename if (folder / filename).is_file() else None


def _on_hub(name: str, filename: str) -> Path | None:
    import huggingface_hub
    from huggingface_hub import errors

    try:
        return Path(huggingface_hub.hf_hub_download(name, filename))
    except errors.LocalEntryNotFoundError as problem:
        # Offline, the cache may know that the model has no such file. If it does not, only the
        # lesser settings can be done without: a guessed end token could be another one.
        is_known = huggingface_hub.try_to_load_from_cache(name, filename) is not None
        # A mirror's 404 may lack the header by which the hub says that the file is what is missing.
        answer = getattr(problem.__cause__, "response", None)
        is_known |= filename == _TEMPLATE_FILE and getattr(answer, "status_code", None) == 404
        if is_known or filename in (*_SETTINGS_FILES[:-1], _TOOL_TEMPLATE_FILE):
            return None
        cause = str(problem.__cause__ or "offline").strip().partition("\n")[0]
        reason = f"the Hugging Face hub cannot be reached, or refuses {filename} ({cause})"
    except errors.EntryNotFoundError:
        return None
    except errors.GatedRepoError:
        reason = "the model is gated; accept its terms and log in with `hf auth login`"
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        reason = "no such model on the Hugging Face hub"
    except Exception as problem:  # The hub's HTTP client, and so its errors, differ by release.
        reason = f"the Hugging Face hub did not give {filename} ({' '.join(str(problem).split())})"
    raise NotFoundError(f"{name}: no such tokenizer file, and {reason}", _HINT)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as problem:
        raise InputError(f"{path}: cannot be read as UTF-8 text: {problem}", _HINT) from None


def _convert(name: str) -> TokenizerFiles:
    """Older models have only a vocabulary or a SentencePiece file, which transformers converts."""
    try:
        from transformers import AutoTokenizer

        loaded = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        settings = {**loaded.special_tokens_map, "chat_template": loaded.chat_template}
        return TokenizerFiles(loaded.backend_tokenizer.to_str(), settings)
    except Exception as problem:
        raise InputError(
            f"{name}: has no tokenizer.json, and transformers could not make one: {problem}", _HINT
        ) from None


def _finder(name: str) -> Callable[[str], Path | None]:
    path = Path(name).expanduser()
    if path.is_file():
        return partial(_on_disk, path.parent)
    if name.lower().endswith(".json") and not path.exists():
        raise NotFoundError(f"{name}: no such tokenizer file", _HINT)
    return partial(_on_disk, path) if path.is_dir() else partial(_on_hub, name)


def find_files(name: str) -> TokenizerFiles:
    path, find = Path(name).expanduser(), _finder(name)
    definition = path if path.is_file() else find("tokenizer.json")
    if definition is None:
        return _convert(name)
    settings: dict[str, Any] = {}
    for found in filter(None, map(find, _SETTINGS_FILES)):
        try:
            settings |= {k: v for k, v in json.loads(_read(found)).items() if v is not None}
        except (json.JSONDecodeError, AttributeError) as problem:
            raise InputError(f"{found}: is not a JSON object: {problem}") from None
    return TokenizerFiles(_read(definition), settings)


def named_templates(origin: str, setting: Any) -> dict[str, str]:
    """The templates in a "chat_template" setting. A lone one is called "default"."""
    if setting is None:
        return {}
    named = {"default": setting} if isinstance(setting, str) else setting
    if isinstance(named, list) and all(isinstance(entry, dict) for entry in named):
        named = {str(entry.get("name")): entry.get("template") for entry in named}
    if not isinstance(named, dict) or not all(isinstance(text, str) for text in named.values()):
        raise InputError(f"{origin}: its chat_template is neither a text nor a list of named ones")
    return named


def find_templates(name: str, settings: dict[str, Any]) -> dict[str, str]:
    """Files of their own come before the settings, as in transformers."""
    find = _finder(name)
    default = find(_TEMPLATE_FILE)
    if default is None:
        return named_templates(name, settings.get("chat_template"))
    for_tools = find(_TOOL_TEMPLATE_FILE)
    return {"default": _read(default)} | ({"tool_use": _read(for_tools)} if for_tools else {})
