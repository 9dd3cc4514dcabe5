"""The errors that daskseed raises. Each one names the cause and the remedy."""

import re

# A password may hold any character, so it runs to the last @. A number after the colon is a port.
# pathlib leaves a URL with one slash.
_USER = re.compile(r"(?:(?<=://)|(?<=\w\w:/)(?!/))(?:[^/:@\s]*:(?!\d+/)\S*|[^/@\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
_KEPT_CHARACTERS = 600


def without_keys(text: str) -> str:
    """The text, with the user, password and query taken out of each URL in it."""
    return _QUERY.sub(r"\1", _USER.sub("", text))


class DaskseedError(Exception):
    """Base of every error that daskseed raises on purpose. No URL in its message keeps a key."""

    def __init__(self, message: str = "") -> None:
        message = without_keys(message)
        # The cause comes first and the remedy last. What lies between may quote an argument of any length.
        is_long = len(message) > 2 * _KEPT_CHARACTERS + 3
        super().__init__(f"{message[:_KEPT_CHARACTERS]} … {message[-_KEPT_CHARACTERS:]}" if is_long else message)


class ArgumentError(DaskseedError, ValueError):
    """An argument has a value that cannot work."""


class ArgumentTypeError(DaskseedError, TypeError, ValueError):
    """An argument, or the data, is of a kind that cannot work."""


class DataError(DaskseedError, ValueError):
    """The data cannot be clustered as it is."""


class TooLargeError(DaskseedError, ValueError):
    """The work would not fit in the memory budget, or in a worker."""


class MismatchError(DaskseedError, ValueError):
    """A cache, checkpoint or model belongs to other data or other options."""


class StoreError(DaskseedError, OSError):
    """A store or file cannot be read or written."""


class NotFoundError(StoreError, FileNotFoundError):
    """A path does not exist."""


class OutputExistsError(StoreError, FileExistsError):
    """An output would replace something."""


class ClusterError(DaskseedError, ConnectionError):
    """The cluster cannot do the work."""


class MissingExtraError(DaskseedError, ImportError):
    """An optional dependency is not installed."""


def unseen(name: str) -> StoreError:
    """The error for a path that the driver saw and a task does not."""
    return StoreError(
        f"the workers cannot see {name}, or it has been removed; "
        "put it on a disk that every worker mounts at the same path, or in an object store."
    )
