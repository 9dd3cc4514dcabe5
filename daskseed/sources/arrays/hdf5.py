"""Finding the rows in an HDF5 file: a plain dataset, AnnData or NetCDF."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from daskseed.errors import ArgumentError
from daskseed.files.location import File
from daskseed.sources.arrays.hdf5_array import Hdf5Array, h5py, local_file, opened, outside_error
from daskseed.sources.arrays.memory import as_cube, declared_layout
from daskseed.sources.arrays.packing import declares_no_data
from daskseed.sources.arrays.stored import stored_source
from daskseed.sources.listing import FileWatch
from daskseed.sources.names import choose_component
from daskseed.sources.options import Options
from daskseed.sources.source import Source
from daskseed.sources.sparse.anndata import is_anndata, open_anndata, open_matrix


def open_hdf5(files: Sequence[File], options: Options) -> Source:
    with opened(files[0]) as root:
        if "_NCProperties" not in root.attrs:
            return _open_group(root, files[0], options)
    from daskseed.sources.arrays.netcdf import open_netcdf

    return open_netcdf(files, options)


def open_h5py(item: Any, options: Options) -> Source:
    """An open dataset, group or file. Tasks open it again by name."""
    if not os.path.isfile(item.file.filename):
        raise ArgumentError(
            "this HDF5 file has no path that tasks could open; pass its path or URL, or read it into an array."
        )
    item.file.flush()
    file = local_file(item.file.filename)
    with file.reading():
        if isinstance(item, h5py.Dataset):
            options.allow("an HDF5 dataset", "feature_dim")
            source = _open_dataset(item, file, options)
        else:
            source = open_hdf5([file], options) if item.name == "/" else _open_group(item, file, options)
    # A file that the user holds open for writing is touched by every flush.
    watches = source.origin.watches + ((FileWatch(file.location, [file]),) if item.file.mode == "r" else ())
    return replace(source, origin=replace(source.origin, inputs=(file.path,), watches=watches))


def _members(group: Any, remote: bool, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every dataset below a group, by every link, short of a circle. At a URL, an external link gives None."""
    for name in group:
        if remote and isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            yield prefix + name, None
        elif isinstance(item := group.get(name), h5py.Dataset):
            yield prefix + name, item
        elif isinstance(item, h5py.Group) and item != group and item not in above:
            yield from _members(item, remote, f"{prefix}{name}/", (*above, group))


def _refuse_external_links(group: Any, path: str, file: File) -> None:
    """From a URL, HDF5 would look for a link's target in the same file, and could find other values there."""
    for name in path.strip("/").split("/"):
        if isinstance(group, h5py.Group) and isinstance(group.get(name, getlink=True), h5py.ExternalLink):
            raise outside_error(file, path)
        group = group.get(name) if isinstance(group, h5py.Group) else None
    if isinstance(group, h5py.Group) and any(item is None for _, item in _members(group, remote=True)):
        raise outside_error(file, path)


def _open_group(group: Any, file: File, options: Options) -> Source:
    def store(dataset: Any, packing: Any = None) -> Hdf5Array:
        return Hdf5Array(dataset, file, options, packing)

    if file.remote and (options.component or is_anndata(group)):
        _refuse_external_links(group, options.component or "X", file)
    if is_anndata(group):
        return open_anndata(group, options, store)
    options.allow("an HDF5 file", "component", "feature_dim")
    chosen = group.get(options.component.strip("/")) if options.component else group
    if isinstance(chosen, h5py.Group) and "encoding-type" in chosen.attrs and "indptr" in chosen:
        return open_matrix(chosen, options.component or file.name, options, store)
    if not isinstance(chosen, h5py.Dataset):
        members = dict(_members(group, file.remote))
        # Two links to one dataset are no choice.
        names = list({item or name: name for name, item in members.items()}.values())
        name = choose_component(list(members) if len(names) > 1 else names, options.component, file.name)
        if (chosen := members[name]) is None:
            raise outside_error(file, name)
    return _open_dataset(chosen, file, options)


def _open_dataset(dataset: Any, file: File, options: Options) -> Source:
    attributes = {name: value for name, value in dataset.attrs.items() if not isinstance(value, h5py.Empty)}
    if "MATLAB_class" in attributes and dataset.ndim == 2 and options.feature_dim is None:
        options = replace(options, feature_dim=(0,))  # MATLAB stores a matrix column by column
    layout = declared_layout(dataset, options, attributes)
    source = stored_source("HDF5", [Hdf5Array(dataset, file, options, layout.packing)], [layout])
    return as_cube(source, layout, declares_no_data(attributes))
