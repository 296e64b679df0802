"""The two errors that streamrep raises on purpose."""


class InputError(ValueError):
    """An argument, a setting or a file's content is not acceptable. Nothing has changed."""


class StateError(Exception):
    """Stored state is damaged, in use, or from a newer release."""


class MissingExtra(ImportError):
    """An optional dependency is not installed. The message names the extra that has it."""
