"""Imports of optional dependencies."""

import importlib
from typing import Any

from daskseed.errors import MissingExtraError


def missing_extra(package: str, extra: str) -> MissingExtraError:
    """The error for an absent package, with the command that installs it."""
    return MissingExtraError(
        f"this needs {package}, which is not installed; run `pip install {package}`, "
        f'or `pip install ".[{extra}]"` in the daskseed checkout.'
    )


def require(module: str, extra: str) -> Any:
    """Import a module that the given extra provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(module.partition(".")[0].replace("_", "-"), extra) from error
