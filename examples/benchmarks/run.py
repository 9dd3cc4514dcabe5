"""Run every benchmark, or those named, and print ours, the peer's and the ratio as Markdown tables."""

import argparse
import tempfile
from pathlib import Path

import curation
import even
import everyday
import formats
import jobs
import large_k
import lloyd
import object_store
import papers
import quality
import scale
import search
import sweep
from harness import Settings, SkippedError, describe_machine

OF_METHODS = (papers, quality, sweep, large_k, search, even, curation, lloyd, everyday)
OF_DATA = (jobs, formats, object_store, scale)
BENCHMARKS = {function.__name__: function for module in OF_METHODS + OF_DATA for function in module.BENCHMARKS}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--scratch", type=Path, help="where to write stores; they are removed afterwards")
    parser.add_argument("--figures", type=Path, help="where to save figures")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="the first of the generated problems")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    describe_machine()
    with tempfile.TemporaryDirectory(prefix="daskseed-bench-", dir=arguments.scratch) as scratch:
        settings = Settings(
            Path(scratch),
            arguments.data and arguments.data.resolve(),
            arguments.figures,
            arguments.repeats,
            arguments.seed,
        )
        for name in arguments.names or BENCHMARKS:
            try:
                BENCHMARKS[name](settings)
            except SkippedError as reason:
                print(f"\nSkipped {name}: {reason}.")
