"""The memory budget, and refusing work that cannot fit before it starts."""

from dataclasses import dataclass

from dask.utils import format_bytes

from daskseed.errors import TooLargeError

DEFAULT_BUDGET = 10**9
# The smallest merge holds two inputs and an output.
_SUMMARIES_PER_MERGE = 3
# Where it can, a merge keeps to this share of the budget, which a worker of the budget's size has free.
_MERGE_SHARE = 0.5
# A centre is held as a row, as a point and as a float64 sum.
_BYTES_PER_CENTER_VALUE = 24


@dataclass(frozen=True)
class Budget:
    """What the driver may hold, and what one merge task may hold."""

    total: int = DEFAULT_BUDGET

    @property
    def summary(self) -> int:
        """The largest summary."""
        return self.total // _SUMMARIES_PER_MERGE

    def fan_in(self, summary_bytes: int, most: int) -> int:
        return max(2, min(most, int(_MERGE_SHARE * self.total) // max(summary_bytes, 1) - 1))

    def require(self, summary_bytes: float, what: str, remedy: str) -> None:
        if summary_bytes > self.summary:
            raise TooLargeError(
                f"{what} would need {format_bytes(int(_SUMMARIES_PER_MERGE * summary_bytes))}, but memory_budget is "
                f"{format_bytes(self.total)}; {remedy}, or raise memory_budget."
            )

    def require_total(self, total_bytes: float, what: str, remedy: str) -> None:
        self.require(total_bytes / _SUMMARIES_PER_MERGE, what, remedy)

    def require_centers(self, k: int, width: int) -> None:
        self.require_total(k * width * _BYTES_PER_CENTER_VALUE, f"k={k} centres of {width} features", "use a smaller k")


@dataclass(frozen=True)
class Worker:
    threads: int
    memory: int


def check_fit(workers: list[Worker], block_rows: int, block_bytes: int, n_blocks: int, merge_bytes: int) -> None:
    """Refuse a read whose blocks or merges are too large for some worker."""
    for worker in workers:
        at_once = min(worker.threads, n_blocks)
        if block_bytes * at_once > worker.memory:
            raise TooLargeError(
                f"the data's chunks force blocks of {block_rows:,} full rows, which take {format_bytes(block_bytes)} "
                f"to read, and {at_once} at a time must fit in {format_bytes(worker.memory)} of usable memory; "
                "use fewer threads or more memory for each worker, or write the data in smaller row chunks."
            )
        if merge_bytes > worker.memory:
            raise TooLargeError(
                f"merging this read's summaries takes {format_bytes(merge_bytes)}, but a worker has "
                f"{format_bytes(worker.memory)} of usable memory; lower memory_budget, or give the workers more."
            )
