"""The data that the benchmarks run on."""

import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from harness import SkippedError, need_disk

ROWS_A, WIDTH, CHUNK_BYTES, GROUPS = 4_000_000, 64, 16_000_000, 200
USUAL_K = {
    "kdd04_bio.zarr": 200,
    "california_housing.npz": 50,
    "landsat.npz": 20,
    "sipu_a3.npz": 50,
    "sipu_s2.npz": 15,
    "sipu_s4.npz": 15,
    "sipu_unbalance.npz": 8,
    "sipu_birch1.npz": 100,
}


def grouped_rows(count, part=0, width=WIDTH, groups=GROUPS):
    """float32 rows with unit noise around means drawn from N(0, 3²), in groups whose sizes fall as 1/rank."""
    means = 3 * np.random.default_rng(0).standard_normal((groups, width), np.float32)
    rng, shares = np.random.default_rng([1, part]), 1 / np.arange(1, groups + 1)
    rows = rng.standard_normal((count, width), np.float32)
    rows += means[rng.choice(groups, count, p=shares / shares.sum())]
    return rows


def write_store(path, rows, width, make_rows):
    """Zarr with zstd, in chunks of 16 MB, each of which is ``make_rows(count, number)``."""
    need_disk(path.parent, rows * width * 4)
    chunk = CHUNK_BYTES // (4 * width)
    array = zarr.create_array(path, shape=(rows, width), chunks=(chunk, width), dtype="float32")

    def write(start):
        array[start : start + chunk] = make_rows(min(chunk, rows - start), start // chunk)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(0, rows, chunk)))
    return path


def grouped_store(path, rows, width=WIDTH, groups=GROUPS):
    return write_store(path, rows, width, partial(grouped_rows, width=width, groups=groups))


def blended_store(path, rows, X):
    """More rows than a real set has: each is one of its rows, plus a third of another."""

    def blend(count, part):
        first, second = np.random.default_rng(part).integers(len(X), size=(2, count))
        return X[first] + X[second] / 3

    return write_store(path, rows, X.shape[1], blend)


def store_a(settings):
    path = settings.scratch / "a.zarr"
    return path if path.exists() else grouped_store(path, ROWS_A)


def token_table(repository):
    """The token embeddings of a public model."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(repository, "model.safetensors"), "numpy") as tensors:
        (name,) = (name for name in tensors.keys() if name.endswith("word_embeddings.weight"))  # noqa: SIM118
        return tensors.get_tensor(name)


def image_patches():
    """Every 4 × 4 patch of scikit-learn's two sample photographs."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    patches = [extract_patches_2d(image, (4, 4)).reshape(-1, 48) for image in load_sample_images().images]
    return np.concatenate(patches).astype(np.float32)


def real_sets(settings):
    """A loader for each set of real vectors. Those among the public data sets are `.npy` files of rows."""
    stored = sorted(settings.data.glob("*.npy")) if settings.data else []
    return {
        "MiniLM": partial(token_table, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
        "mBERT": partial(token_table, "google-bert/bert-base-multilingual-cased"),
        "patches": image_patches,
    } | {path.stem: lambda path=path: np.load(path).astype(np.float32, copy=False) for path in stored}


def text_set():
    """TF-IDF of the longer paragraphs of the source of Python's standard library."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    paragraphs = {part for file in files for part in file.read_text().split("\n\n") if len(part) > 200}
    return TfidfVectorizer(min_df=3, stop_words="english", token_pattern="[a-z]{3,}").fit_transform(sorted(paragraphs))


def public_set(settings, name):
    """What daskseed is given, the rows in float64, and the usual k."""
    if settings.data is None:
        raise SkippedError("it needs the public data sets; give their folder as --data")
    path = settings.data / name
    given = path if path.suffix == ".zarr" else np.load(path)["X"]
    return (
        given,
        np.asarray(zarr.open_array(path, mode="r") if path.suffix == ".zarr" else given, np.float64),
        USUAL_K[name],
    )
