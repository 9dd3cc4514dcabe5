"""The errors that daskseed raises. Each one names the cause and the remedy."""


class DaskseedError(Exception):
    """Base of every error that daskseed raises on purpose."""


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
