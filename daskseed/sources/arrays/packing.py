"""What a stored number means: which values are no-data, and the scale and offset of the others."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from daskseed.errors import DataError
from daskseed.kernels.rows import float_type

# In lower case. NetCDF, GDAL, rioxarray and HDF-EOS each have their own names.
_NO_DATA_NAMES = ("_fillvalue", "missing_value", "nodata", "_nodata", "nodata_value", "nodatavals", "fillvalue")
_RANGE_NAMES = ("valid_range", "valid_min", "valid_max")
PACKING_NAMES = (*_NO_DATA_NAMES, *_RANGE_NAMES, "scale_factor", "add_offset", "_unsigned")


@dataclass(frozen=True, eq=False)
class Packing:
    """How stored values become numbers. No-data is found in the stored type, before any scaling."""

    stored_type: np.dtype
    no_data: np.ndarray
    valid_min: Any = None
    valid_max: Any = None
    scale: np.ndarray | None = None
    offset: np.ndarray | None = None
    doubted_variable: str | None = None  # its name, if arithmetic may have made its declared no-data value stale

    @property
    def dtype(self) -> np.dtype:
        """As in xarray and netCDF4, the type of the scale and offset counts too."""
        factors = [factor.dtype for factor in (self.scale, self.offset) if factor is not None]
        return np.result_type(float_type(self.stored_type), *(kind for kind in factors if kind.kind == "f"))

    @property
    def has_no_data(self) -> bool:
        return bool(len(self.no_data)) or self.valid_min is not None or self.valid_max is not None

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        values = self._as_stored(values)
        missing = np.zeros_like(values, bool, subok=False)
        for value in self.no_data:
            missing |= values == value
        if self.valid_min is not None:
            missing |= values < self.valid_min
        if self.valid_max is not None:
            missing |= values > self.valid_max
        return missing

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Floats, with NaN for no-data. A mask on the values is kept."""
        missing = self.is_missing(values) if self.has_no_data else None
        if self.scale is None and self.offset is None and (missing is None or not missing.any()):
            return self._as_stored(values)
        decoded = self._as_stored(values).astype(self.dtype)
        if self.scale is not None:
            decoded *= self.scale
        if self.offset is not None:
            decoded += self.offset
        if missing is not None:
            np.copyto(decoded, np.nan, where=missing)
        return decoded

    def marks(self, values: np.ndarray) -> list[tuple[str, str]]:
        """For a doubted variable, which of NaN and its no-data value these values hold."""
        if self.doubted_variable is None:
            return []
        found = {"NaN": np.isnan(values).any(), str(self.no_data[0]): self.is_missing(values).any()}
        return [(self.doubted_variable, mark) for mark, is_there in found.items() if is_there]

    def _as_stored(self, values: np.ndarray) -> np.ndarray:
        """NetCDF-3 keeps unsigned integers in a signed type."""
        reinterpreted = values.dtype.kind != self.stored_type.kind and values.dtype.kind in "iu"
        return values.astype(self.stored_type) if reinterpreted else values


def _text(value: Any) -> str:
    item = np.ravel(value)[0] if np.size(value) == 1 else value
    return (item.decode() if isinstance(item, bytes) else str(item)).strip()


def _numbers(name: str, value: Any) -> np.ndarray:
    """An attribute of any type as a 1-D array of numbers: it may be text, bytes, a list or an array."""
    array = np.ravel(np.asarray(value))
    if array.dtype.kind in "biuf":
        return array
    words = [word for item in array for word in _text(item).strip("[]()").replace(",", " ").split()]
    try:
        return np.array([_number(word) for word in words])
    except ValueError:
        if name in _RANGE_NAMES or not re.search(r"\d", _text(value)):  # a remark, which netCDF4 passes over too
            return np.empty(0)
        raise DataError(
            f"the attribute {name}={value!r} is not a number; correct it, or pass nodata= if it is about no-data."
        ) from None


def _number(word: str) -> float:
    if len(word) == len("AAAAAAAAAAA=") and word.endswith("="):  # how xarray writes a float in Zarr 3
        return float(np.frombuffer(base64.b64decode(word), "<f8")[0])
    # CDL marks a number's type with a letter.
    word = re.sub(r"(?<=[\d.])[fFsSbBlL]$", "", word)
    return int(word) if word.lstrip("+-").isdecimal() else float(word)


def no_data_values(values: Any, dtype: np.dtype) -> np.ndarray:
    """Those of the values that the type can hold, in that type. A float is rounded, as it was when it was stored."""
    values = np.ravel(values)
    with np.errstate(all="ignore"):
        cast = values.astype(dtype.newbyteorder("="))
    return np.unique(cast[~np.isnan(cast) if dtype.kind == "f" else cast == values])


def _valid_range(attributes: Mapping[str, Any], dtype: np.dtype) -> list[Any]:
    """The least and greatest valid values. As in netCDF4, a bound counts only if the stored type holds it exactly."""
    bounds = _numbers("valid_range", attributes.get("valid_range", []))
    if len(bounds) == 2:
        pair = [bounds[:1], bounds[1:]]
    else:
        pair = [_numbers(name, attributes.get(name, [])) for name in ("valid_min", "valid_max")]
    return [bound[0] if len(bound) == 1 and bound[0] in no_data_values(bound, dtype) else None for bound in pair]


def _factor(attributes: Mapping[str, Any], name: str, neutral: int, band_shape: tuple[int, ...]) -> np.ndarray | None:
    """A scale or an offset: one value, or one for each band."""
    values = _numbers(name, attributes.get(name, []))
    if (values == neutral).all():
        return None
    if not np.isfinite(values).all() or len(values) not in (1, max(band_shape, default=1)):
        raise DataError(f"the attribute {name} holds {values.tolist()}, which does not fit the bands; correct it.")
    return values.reshape(() if len(values) == 1 else band_shape)


def packing_of(
    attributes: Mapping[Any, Any],
    dtype: np.dtype,
    nodata: float | Literal[False] | None,
    band_shape: tuple[int, ...] = (),
    is_netcdf: bool = False,
) -> Packing | None:
    """The packing that an array's attributes declare, or None if its values need no decoding.

    `nodata` overrides what is declared about no-data. `band_shape` lays a value for each band along its axis.
    """
    # NetCDF's own library takes a range only under its exact name.
    attributes = {
        str(name).lower(): value
        for name, value in attributes.items()
        if value is not None and not (is_netcdf and name not in _RANGE_NAMES and str(name).lower() in _RANGE_NAMES)
    }
    stored = dtype.newbyteorder("=")
    if stored.kind == "i" and _text(attributes.get("_unsigned", "")).lower() == "true":
        stored = np.dtype(f"u{stored.itemsize}")
        names = _NO_DATA_NAMES + _RANGE_NAMES
        attributes |= {name: _unsigned(name, attributes[name], stored) for name in names if name in attributes}

    valid_range = [None, None]
    if nodata is None:
        declared = [_numbers(name, attributes[name]) for name in _NO_DATA_NAMES if name in attributes]
        # Outside NetCDF, a range on floats is most often left over from the integers that they were unpacked from.
        if is_netcdf or stored.kind != "f":
            valid_range = _valid_range(attributes, stored)
    else:
        declared = [] if nodata is False else [np.array([nodata])]
    no_data = np.concatenate([np.empty(0, stored), *(no_data_values(values, stored) for values in declared)])

    scale = _factor(attributes, "scale_factor", 1, band_shape)
    offset = _factor(attributes, "add_offset", 0, band_shape)
    packing = Packing(stored, np.unique(no_data), valid_range[0], valid_range[1], scale, offset)
    is_plain = not packing.has_no_data and scale is None and offset is None and stored.kind == dtype.kind
    return None if is_plain else packing


def _unsigned(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    values = _numbers(name, value)
    return np.where(values < 0, values.astype(object) + 2 ** (8 * dtype.itemsize), values).astype(dtype)


def declares_no_data(attributes: Mapping[Any, Any]) -> bool:
    return any(str(name).lower() in _NO_DATA_NAMES and value is not None for name, value in attributes.items())


def float_object_packing(variable: Any, nodata: float | Literal[False] | None) -> Packing | None:
    """For an xarray variable of floats, whose attributes may be left over from before some arithmetic.

    It is never scaled. Its declared no-data value is doubted, and is refused if NaN turns up beside it.
    """
    dtype = variable.dtype
    declared = {name: value for name, value in variable.attrs.items() if str(name).lower() in _NO_DATA_NAMES}
    packing = packing_of(declared, dtype, nodata)
    if packing is None or nodata is not None:
        return packing
    # xarray scales the values that it reads, and leaves an attribute that it does not know in stored units.
    scale = _numbers("scale_factor", variable.encoding.get("scale_factor", 1))[0]
    offset = _numbers("add_offset", variable.encoding.get("add_offset", 0))[0]
    scaled = packing.no_data.copy()
    scaled *= scale
    scaled += offset
    return Packing(packing.stored_type, scaled, doubted_variable=str(variable.name))
