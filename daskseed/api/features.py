"""What a model or a sample remembers of the data that it came from, so that other data is measured alike."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskseed.errors import MismatchError
from daskseed.extras import require
from daskseed.kernels.metrics import Scaling
from daskseed.sources.names import listing
from daskseed.sources.options import CSV_OPTIONS, TABLE_OPTIONS, Options
from daskseed.sources.source import Source

SCALING_NOTE = "daskseed_scaling"
"""The attribute in which named centres say how their data was scaled."""
_BEFORE_MAP = "before_map."
_REMEMBERED = ("component", "feature_dim", "nodata", "absent_chunks", "missing", *TABLE_OPTIONS, *CSV_OPTIONS)


def plain_filters(value: Any) -> Any:
    """Filters as JSON can hold them. A value of another type becomes text, which its column reads back."""
    if isinstance(value, tuple):
        return list(map(plain_filters, value))
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    return value if isinstance(value, int | float | None) else str(value)


@dataclass(frozen=True, eq=False)
class Axes:
    """The dimensions of a cube's features, in plain values that any file can hold."""

    name: str | None
    sizes: Mapping[str, int]
    coordinates: Mapping[str, tuple[list[str], np.ndarray]]  # the dimensions and values of each

    @staticmethod
    def of(source: Source) -> "Axes | None":
        grid = source.schema.grid
        if grid is None:
            return None
        if grid.features is None or grid.features.size != source.width:
            names = {"feature": (["feature"], np.array(source.schema.columns))} if source.schema.columns else {}
            return Axes(None, {"feature": source.width}, names)
        one_row = grid.features
        with source.origin.reading():
            along = {
                str(name): (list(map(str, own.dims)), own.to_numpy())
                for name, own in one_row.coords.items()
                # The levels of stacked dimensions are coordinates of their own.
                if own.ndim and (name not in one_row.dims or one_row.indexes[name].nlevels == 1)
            }
        plain = {
            name: (dims, values.astype(str) if values.dtype.kind in "OT" else values)
            for name, (dims, values) in along.items()
        }
        return Axes(one_row.name and str(one_row.name), {str(dim): size for dim, size in one_row.sizes.items()}, plain)


@dataclass(frozen=True, eq=False)
class Features:
    """What the rows mean. It travels whole from `read` to a sample, to a model, and to their files."""

    width: int
    columns: tuple[str, ...] | None = None
    numbered: tuple[str, ...] | None = None  # what features without names were known by
    axes: Axes | None = None
    kept: np.ndarray | None = None  # the features that are used, if some were missing in every row
    fill: np.ndarray | None = None  # for each of those, what a gap takes
    scaling: Scaling | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)  # options of `read`
    is_known: bool = True  # False for bare centres: then the data that they are applied to says how it is scaled
    is_weighted: bool | None = False  # by `sample_weight`; files of 0.2.0 do not say
    is_mapped: bool = False  # by `Dataset.map`, whose function no file holds
    before_map: "Features | None" = None  # of the rows that the function was given
    marks: tuple[str, ...] = ()  # of the data that has been taken in

    @staticmethod
    def of(source: Source, options: Options) -> "Features":
        schema = source.schema
        reading = {name: getattr(options, name) for name in _REMEMBERED if name in options.given | options.remembered}
        if schema.grid is None:  # the model's own names find the columns
            reading.pop("columns", None)
        if options.picks and (schema.grid or not (schema.columns or schema.other_names)):
            reading["columns"] = list(options.picks)
        if options.nodata_text is not None:
            reading["nodata"] = options.nodata_text
        if reading.pop("filters", None):
            reading["filters"] = plain_filters(options.filters)
        return Features(
            source.width,
            schema.columns,
            None if schema.columns else schema.other_names,
            Axes.of(source),
            reading=reading,
            is_mapped=schema.is_mapped,
        )

    def without_options(self, names: Collection[str]) -> "Features":
        reading = {name: value for name, value in self.reading.items() if name not in names}
        return replace(self, reading=reading, before_map=self.before_map and self.before_map.without_options(names))

    def with_marks(self, marks: Sequence[str], name: str, what: str) -> "Features":
        """These features, once the rows with these marks have been taken in."""
        if not set(marks).isdisjoint(self.marks):
            raise MismatchError(
                f"the {what} has taken in rows of {name or 'this sample'} already, which would count twice; "
                "pass only what is new."
            )
        return replace(self, marks=(*self.marks, *marks))

    @property
    def is_prepared(self) -> bool:
        """Whether the data itself has decided how its rows are measured."""
        own = self.scaling is not None or self.kept is not None or self.fill is not None
        return own or (self.before_map is not None and self.before_map.is_prepared)

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.columns or self.numbered

    @property
    def kept_columns(self) -> tuple[str, ...] | None:
        return self.of_kept(self.columns)

    def of_kept(self, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names if names is None or self.kept is None else tuple(names[j] for j in self.kept)

    def whole(self, rows: np.ndarray) -> np.ndarray:
        """Rows of the kept features, with NaN for the others."""
        if self.kept is None:
            return rows.copy()
        whole = np.full((len(rows), self.width), np.nan, rows.dtype)
        whole[:, self.kept] = rows
        return whole

    def named(self, centers: np.ndarray) -> Any:
        """A DataArray for a cube, and else a DataFrame."""
        whole = self.whole(centers)
        notes = {}
        if self.scaling is not None:
            scaling = {name: values.tolist() for name, values in vars(self.scaling).items()}
            notes[SCALING_NOTE] = json.dumps(scaling | {"columns": self.columns})
        if self.axes is None:
            pd = require("pandas", "tables")
            table = pd.DataFrame(whole, pd.RangeIndex(len(whole), name="cluster"), self.columns)
            table.attrs = notes
            return table
        axes = self.axes
        dim = "cluster" + "_" * ("cluster" in {*axes.sizes, *axes.coordinates})
        coordinates = {dim: np.arange(len(whole)), **axes.coordinates}
        values = whole.reshape(-1, *axes.sizes.values())
        return require("xarray", "xarray").DataArray(values, coordinates, [dim, *axes.sizes], axes.name, notes)

    def check_same(self, other: "Features") -> None:
        """Refuse to merge samples that were not measured alike."""
        if self.columns != other.columns or self.width != other.width or not _are_equal(self.kept, other.kept):
            mine, theirs = (listing(each.kept_columns or ()) or f"{each.width} without names" for each in (self, other))
            raise MismatchError(f"the samples have other columns: {mine}, and {theirs}; sample the same ones.")
        if self.is_mapped != other.is_mapped:
            raise MismatchError("only one of the samples is of rows that went through Dataset.map; map both alike.")
        mine_scaled, theirs_scaled = (
            [*vars(each.scaling).values()] if each.scaling else None for each in (self, other)
        )
        if not _are_equal(mine_scaled, theirs_scaled) or not _are_equal(self.fill, other.fill):
            raise MismatchError(
                "the samples have another scaling each, or other means for gaps; list the first beside the second's "
                "data, which is then scaled as the first."
            )
        if any(each.before_map and each.before_map.is_prepared for each in (self, other)):
            (self.before_map or Features(0)).check_same(other.before_map or Features(0))

    def check_weighted(self, is_weighted: bool, what: str) -> None:
        """Refuse to add rows of weight 1 to those that had weights of their own."""
        if "weight" in self.reading and not is_weighted:
            raise MismatchError(
                f"the {what} was made with weight={self.reading['weight']!r}, but the new rows have no weights; "
                "name their column with weight=."
            )
        if self.is_weighted and not is_weighted:
            raise MismatchError(
                f"the {what} was made with sample_weight, but the new rows have no weights; give them some, "
                "even if all are 1."
            )

    def content(self) -> dict[str, Any]:
        """As entries of an archive."""
        content: dict[str, Any] = {"width": self.width, "columns": self.columns, "numbered": self.numbered}
        content |= {"kept": self.kept, "fill": self.fill, "reading": self.reading, "is_known": self.is_known}
        content |= {"is_weighted": self.is_weighted, "is_mapped": self.is_mapped, "marks": self.marks}
        content |= vars(self.scaling) if self.scaling else {}
        if self.before_map:
            content |= {_BEFORE_MAP + name: value for name, value in self.before_map.content().items()}
        if axes := self.axes:
            content["axes"] = [axes.name, axes.sizes, {name: dims for name, (dims, _) in axes.coordinates.items()}]
            content |= {f"coordinate.{i}": values for i, (_, values) in enumerate(axes.coordinates.values())}
        return content

    @staticmethod
    def from_content(content: Mapping[str, Any], width: int) -> "Features":
        """`width` is for version 1 of the model, which holds only the columns and the scaling."""
        columns, numbered = (content.get(name) and tuple(content[name]) for name in ("columns", "numbered"))
        features = Features(
            content.get("width", width), columns, numbered, None, content.get("kept"), content.get("fill")
        )
        if "axes" in content:
            name, sizes, dims = content["axes"]
            coordinates = {key: (own, content[f"coordinate.{i}"]) for i, (key, own) in enumerate(dims.items())}
            features = replace(features, axes=Axes(name, sizes, coordinates))
        scaling = Scaling(content["offset"], content["scale"]) if "scale" in content else None
        later = {name: content[name] for name in ("reading", "is_known", "is_mapped") if name in content}
        later["is_weighted"] = content.get("is_weighted")
        inner = {name.removeprefix(_BEFORE_MAP): content[name] for name in content if name.startswith(_BEFORE_MAP)}
        later["before_map"] = Features.from_content(inner, 0) if inner else None
        return replace(features, scaling=scaling, marks=tuple(content.get("marks", ())), **later)


def _are_equal(a: Any, b: Any) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)
