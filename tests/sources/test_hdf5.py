import anndata
import h5py
import numpy as np
import pytest

import daskseed
from daskseed.errors import DataError, StoreError
from tests.formats import csr, to_anndata

pytestmark = pytest.mark.usefixtures("small_blocks")


def rows(*arguments, **options):
    return daskseed.read(*arguments, **options).array.compute()


def write_virtual(folder, X, parts=(0, 1)):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for i in parts:
        with h5py.File(folder / f"part{i}.h5", "w") as file:
            file["x"] = X[2000 * i : 2000 * (i + 1)]
        layout[2000 * i : 2000 * (i + 1)] = h5py.VirtualSource(f"part{i}.h5", "x", (2000, 6))
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return folder / "all.h5"


@pytest.mark.parametrize("kind", ["chunks", "lost source", "unmapped", "unwritten source"])
def test_storage_that_was_never_written(X, tmp_path, kind):
    path = write_virtual(tmp_path, X, (0,) if kind == "unmapped" else (0, 1))
    if kind == "chunks":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", X.shape, X.dtype, chunks=(250, 4))[:2000] = X[:2000]
    elif kind == "lost source":
        (tmp_path / "part1.h5").unlink()
    elif kind == "unwritten source":
        with h5py.File(tmp_path / "part1.h5", "w") as file:
            file.create_dataset("x", (2000, 6), X.dtype)
    with pytest.raises(StoreError, match=r"x\[[23]\d+:.* is absent.*absent_chunks"):
        daskseed.inertia(path, X[:1])
    np.testing.assert_array_equal(rows(path, absent_chunks="skip"), X[:2000])
    np.testing.assert_array_equal(rows(path, absent_chunks="fill"), np.vstack([X[:2000], 0 * X[:2000]]))


def test_a_virtual_dataset_is_read_from_a_path_and_refused_at_a_url(X, tmp_path):
    np.testing.assert_array_equal(rows(write_virtual(tmp_path, X)), X)
    with pytest.raises(DataError, match="other files"):
        rows(f"local://{tmp_path}/all.h5")


def test_links_and_a_user_block(X, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = X + 1
    with h5py.File(tmp_path / "a.dat", "w", userblock_size=1024) as file:
        file["x"] = X
        file["soft"] = h5py.SoftLink("/x")
        file["group/external"] = h5py.ExternalLink("other.h5", "/x")
    np.testing.assert_array_equal(rows(tmp_path / "a.dat", component="soft"), X)
    np.testing.assert_array_equal(rows(tmp_path / "a.dat", component="group/external"), X + 1)
    with h5py.File(tmp_path / "a.dat") as file:
        np.testing.assert_array_equal(rows(file["group"]), X + 1)
    with pytest.raises(DataError, match="other files"):
        rows(f"local://{tmp_path}/a.dat", component="group/external")


def test_an_old_h5ad_file_with_a_linked_layer(X, tmp_path):
    path = to_anndata(tmp_path / "a.h5ad", X=csr(X))
    to_anndata(tmp_path / "b.h5ad", X=csr(X + 1))
    with h5py.File(path, "a") as file:
        file["layers/other"] = h5py.ExternalLink("b.h5ad", "/X")
    np.testing.assert_array_equal(
        rows(path, component="layers/other"), anndata.read_h5ad(path).layers["other"].toarray()
    )
    with h5py.File(path, "a") as file:
        del file.attrs["encoding-type"]
    np.testing.assert_array_equal(rows(path), X)


def test_a_matrix_from_matlab_has_the_rows_that_matlab_shows(X, tmp_path):
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file.create_dataset("X", data=X.T).attrs["MATLAB_class"] = np.bytes_("double")
    np.testing.assert_array_equal(rows(tmp_path / "x.mat"), X)
