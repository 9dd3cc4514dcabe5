"""Values that are stored packed: scale, offset and no-data, which xarray decodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.extras import require
from daskseed.sources.arrays import Layout

PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "nodata")


@dataclass(frozen=True)
class _Unpack:
    attributes: dict[str, Any]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        xarray = require("xarray", "xarray")
        packed = xarray.Dataset({"values": ([f"axis{i}" for i in range(values.ndim)], values, dict(self.attributes))})
        return np.asarray(xarray.decode_cf(packed)["values"].values)


def unpacked(layout: Layout, attributes: Mapping[Any, Any]) -> Layout:
    """The layout, with the decoding that an array's attributes call for."""
    packing = {name: attributes[name] for name in PACKING if attributes.get(name) is not None}
    if "nodata" in packing:  # the name that GDAL's users know
        packing.setdefault("_FillValue", packing.pop("nodata"))
    # NaN needs no decoding to be missing.
    packing = {name: value for name, value in packing.items() if str(value).lower() != "nan"}
    if not packing:
        return layout
    decode = _Unpack(packing)
    return replace(layout, decode=decode, dtype=decode(np.zeros(1, layout.dtype)).dtype)


def declares_no_data(attributes: Mapping[Any, Any]) -> bool:
    return any(attributes.get(name) is not None for name in ("_FillValue", "missing_value", "nodata"))


def is_no_data(value: Any, dtype: np.dtype, layout: Layout) -> bool:
    """Whether a stored value decodes as missing."""
    values = np.full(1, value or 0, dtype)
    return bool(np.isnan(values if layout.decode is None else layout.decode(values))[0])
