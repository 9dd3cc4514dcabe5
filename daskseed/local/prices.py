"""Prices under which each row's cheapest centre has room for it. They are the duals of the assignment problem."""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.auction import CLUSTER, ROW, UNITS, Auction, Lists, take_bids
from daskseed.kernels.norms import SQUARES
from daskseed.search.centers import Centers
from daskseed.search.priced import PricedCenters
from daskseed.search.threads import in_shares, search_in_threads

ROUGH = 0.02
FINE = 1e-4
EXACT = 1e-9
"""Precisions: how far from its cheapest a row may end, as a share of the usual gap between a row's two best choices."""

_LISTED = 8
_ALL_LISTED = 32
_FIRST_EPSILON = 0.15
_SHRINK = 8
# With more bids than this for each row, the prices are creeping up to where a larger ε would bring them at once.
_BIDS_PER_ROW = 10
_LEAST_BIDS = 10**5
# Searching for new lists takes as long as this many bids, and this many more for each row.
_BIDS_PER_SEARCH = 1000
_BIDS_PER_SEARCHED_ROW = 3
_MOST_ROUNDS = 40
# Once ε is falling, an auction is sure to end, and may take so many times the bids.
_PATIENCE = 32
_LEAST_SLACK = 0.005
_MOST_FALL = 16  # times ε
_REFINEMENT = 1 / 64
_LEAST_ULPS = 16  # of ε, or a bid would be rounded away


class Sale(NamedTuple):
    prices: np.ndarray
    labels: np.ndarray
    split: np.ndarray  # the rows whose weight is in more than one cluster, which no prices can bring about
    is_sold_out: bool = True  # every row has found a place


class Market:
    """Some rows with whole-number weights, each with a list of its cheapest centres."""

    def __init__(self, lists: Lists, weights: np.ndarray, prices: np.ndarray) -> None:
        self._lists = lists
        self._weights = weights
        self._prices = prices
        self.bids_made = 0
        some = slice(None, None, 1 + len(weights) // 2000)
        best, second = np.sort(lists.costs[some] + prices[lists.centers[some]])[:, :2].T
        gap = np.quantile(second - best, 0.5, weights=weights[some], method="inverted_cdf")
        self.usual_gap = max(float(gap), 1e-5 * float(second.mean()), 1e-290)
        """Between a row's two best choices."""

    def _is_hopeless(self, epsilon: float) -> bool:
        """If even bids that outweigh every difference of costs do not end, the lists leave some row no place."""
        return epsilon > _SHRINK * float(np.ptp(self._lists.costs))

    def _renew(self, picks: np.ndarray, prices: np.ndarray) -> None:
        """For rows that may now prefer a centre that is not on their lists. With infinite bounds there are none."""

    def sell(self, room: np.ndarray, precision: float, may_fall: bool) -> Sale:
        """Prices at which each cluster's rows fit its `room`, a whole number.

        It holds auctions with an ever smaller ε. None can lower a price, so each starts a little below the last one's.
        """
        room = np.maximum(room, 0).astype(np.int64)
        room += max(0, -((room.sum() - int(self._weights.sum())) // len(room)))  # whatever rounding has taken
        least = np.zeros(len(room)) if may_fall else self._prices
        prices = self._prices
        epsilon = (_FIRST_EPSILON if may_fall else ROUGH / _SHRINK) * self.usual_gap
        has_slack = room.sum() > (1 + _LEAST_SLACK) * self._weights.sum()
        fall = 2 * epsilon
        is_falling = False
        for _ in range(_MOST_ROUNDS):
            lowered = np.maximum(prices - fall, least)
            self._lists.bounds[:] -= (prices - lowered).max()
            prices = lowered
            lots = self._auction(room, prices, epsilon, _PATIENCE if is_falling else 1)
            if epsilon <= precision * self.usual_gap or (lots is None and (is_falling or self._is_hopeless(epsilon))):
                break
            is_falling = lots is not None
            fall = 2 * epsilon
            if lots is not None and has_slack:
                # A cluster that is not full should have no price.
                is_open = np.bincount(lots[:, CLUSTER], lots[:, UNITS], len(room)) < room
                fall += min((prices - least)[is_open].max(), _MOST_FALL * epsilon)
            epsilon = epsilon / _SHRINK if is_falling else epsilon * _SHRINK
        self._prices = prices
        if lots is None:
            return Sale(prices - prices.min(), self.labels(), np.empty(0, np.int64), is_sold_out=False)
        labels = np.empty(len(self._weights), np.int32)
        labels[lots[:, ROW]] = lots[:, CLUSTER]
        split = np.unique(lots[labels[lots[:, ROW]] != lots[:, CLUSTER], ROW])
        if precision <= EXACT:
            self._part_ties(labels, split, 8 * epsilon)
            # The rows on a crowded border can lie closer together than ε.
            can_refine = epsilon * _REFINEMENT > _LEAST_ULPS * np.spacing(self._lists.costs.max() + prices.max())
            if can_refine and not len(split) and not np.array_equal(Market.labels(self), labels):
                return self.sell(room, precision * _REFINEMENT, may_fall=False)
        return Sale(prices - prices.min(), labels, split)

    def labels(self) -> np.ndarray:
        """Each row's very cheapest centre, at the last sale's prices."""
        centers, costs, _ = self._lists
        return np.asarray(centers[np.arange(len(centers)), (costs + self._prices[centers]).argmin(axis=1)])

    def _auction(self, room: np.ndarray, prices: np.ndarray, epsilon: float, patience: int) -> np.ndarray | None:
        """Raise the prices. Returns the lots, unless that takes more than so many times the usual bids."""
        count = len(self._weights)
        most_lots = 2 * count + _LEAST_BIDS
        by_lot = (np.zeros((most_lots, 3), np.int64), np.empty(most_lots), np.empty((most_lots, 2), np.int64))
        free = np.append(np.arange(most_lots)[::-1], most_lots)
        by_cluster = (np.full(len(room), -1), room.copy(), prices)
        state = Auction(self._weights.astype(np.int64), np.arange(count), *by_lot, free, *by_cluster)
        last_bid = self.bids_made + patience * (_BIDS_PER_ROW * count + _LEAST_BIDS)
        while count and self.bids_made < last_bid:
            made, count = take_bids(state, count, self._lists, epsilon, last_bid - self.bids_made)
            self.bids_made += made
            if count:
                stale = state.waiting[-count:].copy()
                state.waiting[:count] = stale
                self._renew(stale, prices)
                self.bids_made += _BIDS_PER_SEARCH + _BIDS_PER_SEARCHED_ROW * count
        return None if state.unsold.any() else state.lots[state.lots[:, UNITS] > 0]

    def _part_ties(self, labels: np.ndarray, split: np.ndarray, gap: float) -> None:
        """An auction leaves some rows as content with a second centre. Raise those prices, by Bellman-Ford."""
        centers, costs, _ = self._lists
        prices = self._prices
        is_own = centers == labels[:, None]
        leads = np.sum(costs, axis=1, where=is_own, keepdims=True) - costs + gap
        is_close = (leads + prices[labels, None] - prices[centers] > -2 * len(prices) * gap) & ~is_own
        is_close[split] = False
        owners, places = np.nonzero(is_close)
        own, rivals, leads = labels[owners], centers[owners, places], leads[owners, places]
        for _ in range(len(prices)):
            before = prices.copy()
            np.maximum.at(prices, rivals, prices[own] + leads)
            if np.array_equal(prices, before):
                break


class PointsMarket(Market):
    """A market that has the rows' points, and so can offer any centre to any row."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, centers: np.ndarray, prices: np.ndarray) -> None:
        self._points = points
        self._centers = centers
        every = np.arange(len(points))
        k = len(centers)
        if k <= _ALL_LISTED:
            costs = np.ascontiguousarray(Centers(centers.astype(np.float64), SQUARES).all_costs(points, every).T)
            lists = Lists(np.tile(np.arange(k, dtype=np.int32), (len(points), 1)), costs, np.full(len(points), np.inf))
        else:
            lists = self._search(every, prices)
        super().__init__(lists, weights, prices)

    def _is_hopeless(self, epsilon: float) -> bool:
        return False

    def _search(self, picks: np.ndarray, prices: np.ndarray) -> Lists:
        search = PricedCenters(self._centers, SQUARES, prices.copy())
        centers, values = in_shares(
            lambda rows, own: search.with_prices(rows, _LISTED, own), self._points, len(search), picks
        )
        return Lists(centers, values - prices[centers], values[:, -1].copy())

    def _renew(self, picks: np.ndarray, prices: np.ndarray) -> None:
        for column, values in zip(self._lists, self._search(picks, prices), strict=True):
            column[picks] = values

    def labels(self) -> np.ndarray:
        return search_in_threads(self._points, PricedCenters(self._centers, SQUARES, self._prices)).labels
