import re
from pathlib import Path

import pytest

from tests.processes import run_command

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = ["--rows", "20000"]
# Each example, its arguments, and what it must print.
CASES = {
    "larger_than_memory.py": (SMALL, r"cost per row: \d+\.\d"),
    "cluster.py": (SMALL, "same centres: True"),
    "iris_seeds.py": ([], r"cached AFK-MC²: \d\.\d steps"),
    "train_and_test.py": ([], "cluster"),
    "elbow_curve.py": ([], "suggested k: 12"),
    "raster.py": (["--side", "200"], r"pixels without data: 400\nagreement with the true cover: 1\.00"),
    "embeddings.py": (SMALL, r"agreement with the true topics: (1\.00|0\.9\d)"),
    "single_cell.py": (["--cells", "3000"], r"agreement with the true types: 1\.00"),
    "with_dask_ml.py": (SMALL, r"cost per row: \d\d\.\d"),
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path):
    arguments, expected = CASES[name]
    status, printed, errors = run_command(arguments, tmp_path, script=str(EXAMPLES / name))
    assert status == 0, errors
    assert re.search(expected, printed), printed
