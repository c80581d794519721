"""The exceptions of Headrace. Each message names the file, the place in it and the cause."""


class Error(Exception):
    """The base of them all. `hint` says what can be done, and may be empty."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class UsageError(Error, ValueError):
    """An argument is wrong."""


class InputError(Error, ValueError):
    """A recipe, an input file or a tokenizer is wrong."""


class StateError(Error, ValueError):
    """A saved state does not fit the recipe or the data."""


class CorruptError(Error):
    """Stored bytes are damaged, or in a foreign format."""


class StorageError(Error, OSError):
    """The storage failed: no space, no permission, a bad disk."""


class NotFoundError(StorageError, FileNotFoundError):
    """A place holds nothing."""


class ExistsError(StorageError, FileExistsError):
    """A place is taken."""


class DeniedError(StorageError, PermissionError):
    """A key, a grant, a quota or a rule of the cluster forbids it."""


class ChangedError(StorageError):
    """A file changed while it was being read."""


class DocumentIndexError(UsageError, IndexError):
    """A dataset has no document with that number."""


class EndlessError(UsageError, TypeError):
    """An endless run has no length."""
