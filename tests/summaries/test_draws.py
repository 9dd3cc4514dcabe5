import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from daskseed.kernels.keyed import Randomness
from daskseed.search.centers import Centers
from daskseed.summaries.block import Block
from daskseed.summaries.draws import Clocks, Draws, in_tick_order


def draws(count):
    return Draws([Clocks(count, Randomness(1), by_cost=True)], Centers(np.zeros((1, 1)), 0), 0)


def drawn(sample):
    return sample.table.row_indices[in_tick_order(sample.selections[0])]


def blocks_of(values, cuts, offset=0):
    pieces = np.split(np.arange(len(values)), cuts)
    return [Block(values[piece, None], piece + offset, np.ones(len(piece))) for piece in pieces]


def test_consecutive_draws_are_independent_and_in_proportion_to_mass():
    values = np.array([0.0, 1, 2, 3])
    rows = drawn(draws(40_000).summarize(blocks_of(values, [])[0]))
    p = values[1:] ** 2 / 14
    pairs = np.bincount((rows[::2] - 1) * 3 + rows[1::2] - 1)
    assert chisquare(pairs, np.outer(p, p).ravel() * 20_000).pvalue > 1e-3


@given(cuts=st.lists(st.integers(0, 300), max_size=12), shuffle=st.randoms())
def test_any_blocks_merged_in_any_order_give_the_same_draws(cuts, shuffle):
    values = np.random.default_rng(0).pareto(3, 300)
    read, blocks = draws(50), blocks_of(values, sorted(cuts))
    shuffle.shuffle(blocks)
    summaries = [read.summarize(block) for block in blocks]
    while len(summaries) > 1:
        shuffle.shuffle(summaries)
        summaries = [read.merge(summaries[:2]), *summaries[2:]]
    np.testing.assert_array_equal(drawn(summaries[0]), drawn(draws(50).summarize(blocks_of(values, [])[0])))
    table = summaries[0].table
    np.testing.assert_array_equal(table.rows[:, 0], values[table.row_indices])
    assert len(set(table.row_indices)) == len(table)


def test_rows_moved_follow_the_draws_and_not_the_blocks():
    read, moved, total = draws(500), 0, None
    for block in blocks_of(np.ones(200_000), np.arange(1000, 200_000, 1000)):
        summary = read.summarize(block)
        moved += len(summary.table)
        total = read.merge([total, summary]) if total else summary
    assert moved < 12 * 500  # unpruned, it would be about 80 * 500


def test_rows_that_differ_by_two_to_the_32_have_clocks_of_their_own():
    low, high = (drawn(draws(50).summarize(blocks_of(np.ones(999), [], offset)[0])) for offset in (0, 2**32))
    assert high.min() >= 2**32
    assert (low != high - 2**32).mean() > 0.9
