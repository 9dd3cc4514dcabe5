"""The container of models and checkpoints: a zip of `.npy` arrays and a JSON header, with no pickle."""

import json
import os
import zipfile
from typing import Any

import numpy as np

from daskseed.errors import MismatchError, NotFoundError, StoreError
from daskseed.files.kinds import Kind
from daskseed.files.output import Output


def write_archive(output: Output, content: dict[str, Any]) -> None:
    """Write arrays as arrays, and all other values as JSON."""
    arrays: dict[str, Any] = {name: value for name, value in content.items() if isinstance(value, np.ndarray)}
    header = {"format": output.kind.format, "version": output.kind.version}
    header |= {name: value for name, value in content.items() if name not in arrays}
    with output.drafting() as draft:
        with open(draft.path, "wb") as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
        output.commit(draft)


def read_archive(path: str | os.PathLike[str], kind: Kind) -> dict[str, Any]:
    """The arrays and the header's values, of this version of the format or an earlier one."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        content |= json.loads(str(content.pop("header")))
    except FileNotFoundError:
        raise NotFoundError(f"{path} does not exist; check the path.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise StoreError(f"{path} is not {kind.title}, or it is damaged ({error}); check the path.") from error
    if content.get("format") != kind.format:
        raise StoreError(f"{path} is not {kind.title}; check the path.")
    if content["version"] > kind.version:
        raise MismatchError(f"{path} has format version {content['version']}; upgrade daskseed to open it.")
    return content
