"""The container of models and checkpoints: a zip of `.npy` arrays and a JSON header, with no pickle."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from daskseed.errors import MismatchError, NotFoundError, StoreError
from daskseed.files.atomic import staged


def write_archive(
    path: str | os.PathLike[str], kind: str, version: int, content: dict[str, Any], overwrite: bool
) -> None:
    """Write arrays as arrays, and all other values as JSON."""
    arrays: dict[str, Any] = {name: value for name, value in content.items() if isinstance(value, np.ndarray)}
    header = {"format": f"daskseed-{kind}", "version": version} | {
        name: content[name] for name in content if name not in arrays
    }
    with staged(path, overwrite) as draft, open(draft, "wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)


def read_archive(path: str | os.PathLike[str], kind: str, version: int) -> dict[str, Any]:
    try:
        with open(Path(path).expanduser(), "rb") as file:
            content = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        content |= json.loads(str(content.pop("header")))
    except FileNotFoundError:
        raise NotFoundError(f"{path} does not exist; check the path.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise StoreError(f"{path} is not a daskseed {kind}, or it is damaged ({error}); check the path.") from error
    if content.get("format") != f"daskseed-{kind}":
        raise StoreError(f"{path} is not a daskseed {kind}; check the path.")
    if content["version"] != version:
        raise MismatchError(f"the {kind} {path} has format version {content['version']}; upgrade daskseed to open it.")
    return content
