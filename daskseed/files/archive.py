"""The container of models, samples and checkpoints: a zip of `.npy` arrays and a JSON header, with no pickle."""

import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from daskseed.errors import MismatchError, NotFoundError, OutputExistsError, StoreError
from daskseed.files.kinds import Kind
from daskseed.files.location import Location
from daskseed.files.output import Output

_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, NotImplementedError, RuntimeError)
# Where a zip archive has the name of its first entry.
_FIRST_NAME = slice(30, 40)


def _revision(file: Any) -> str:
    """What tells one archive from another: the checksums of its entries."""
    with zipfile.ZipFile(file) as archive:
        return "-".join(f"{entry.CRC:x}" for entry in archive.infolist())


def address(location: Location) -> str:
    """The same for any two names of one file, and without keys."""
    return location.name if location.remote else os.path.realpath(location.url)


def write_archive(output: Output, content: dict[str, Any], based_on: Mapping[str, str] | None = None) -> str:
    """Write arrays as arrays, and all other values as JSON. Returns the new archive's revision.

    `based_on` has the revision of each archive that the content is an update of, by its `address`.
    """
    location = output.location
    expected = (based_on or {}).get(address(location))

    def check_unchanged() -> None:
        with suppress(FileNotFoundError), location.fs.open(location.path, "rb") as file:
            if _revision(file) != expected:
                raise OutputExistsError(f"{output.name} has changed since it was loaded; run the update again.")

    arrays: dict[str, Any] = {name: value for name, value in content.items() if isinstance(value, np.ndarray)}
    header = {"format": output.kind.format, "version": output.kind.version, "arrays": sorted(arrays)}
    header |= {name: value for name, value in content.items() if name not in arrays}
    with output.drafting() as draft:
        with open(draft.path, "wb") as file:
            np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)
        revision = _revision(draft.path)
        output.commit(draft, check_unchanged if expected else None)
    return revision


def archive_format(location: Location) -> str | None:
    """The `format` of the archive of ours at a location, if there is one."""
    with suppress(*_DAMAGE), location.fs.open(location.path, "rb") as file:
        if file.read(_FIRST_NAME.stop)[_FIRST_NAME] == b"header.npy":
            return str(json.loads(str(np.lib.npyio.NpzFile(file, allow_pickle=False)["header"]))["format"])
    return None


def read_archive(path: str | os.PathLike[str] | Location, kind: Kind) -> dict[str, Any]:
    """The arrays and the header's values, of this version of the format or an earlier one."""
    location = Location.of(path)
    name = location.name
    with location.reading():
        try:
            with location.fs.open(location.path, "rb") as file:
                archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
                # NumPy stops at the end of an array, which damage to its shape could bring before the checksum.
                if damaged := archive.zip.testzip():
                    raise ValueError(f"the checksum of {damaged} is wrong")
                content: dict[str, Any] = dict(archive) | {"revision": _revision(file)}
            content |= json.loads(str(content.pop("header")))
            if lacking := set(content.get("arrays", ())).difference(content):
                raise ValueError(f"it lacks {min(lacking)}")
        except FileNotFoundError:
            raise NotFoundError(f"{name} does not exist; check the path.") from None
        except _DAMAGE as error:
            cause = location.scrub(str(error))
            raise StoreError(f"{name} is not {kind.title}, or it is damaged ({cause}); check the path.") from None
    if content.get("format") != kind.format:
        raise StoreError(f"{name} is not {kind.title}; check the path.")
    if content["version"] > kind.version:
        raise MismatchError(f"{name} has format version {content['version']}; upgrade daskseed to open it.")
    return content
