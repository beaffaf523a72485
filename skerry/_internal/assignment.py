"""The best pairing of two sets, where only a few pairs are possible."""

import heapq
from collections.abc import Mapping


def best_pairs(gains: Mapping[int, Mapping[int, float]]) -> dict[int, int]:
    """The column of each row, such that the gains add up to the most. A row may go without.

    It is the Hungarian method by shortest augmenting paths, which visits only the pairs that are
    given. Equal sums are decided by the order of the rows and the numbers of the columns.
    """
    column_of: dict[int, int] = {}
    row_of: dict[int, int] = {}
    prices: dict[int, float] = {}
    # To go without is to take a column of one's own, with a negative number and no gain.
    choices = {row: {**each, -1 - row: 0.0} for row, each in gains.items()}
    for start in choices:
        losses: dict[int, float] = {}  # What it takes to free a column for `start`.
        wanted_by: dict[int, int] = {}
        reached: list[tuple[float, int, int]] = []
        row, base = start, 0.0
        while True:
            for column, gain in choices[row].items():
                if column not in losses:
                    heapq.heappush(reached, (base + prices.get(column, 0) - gain, column, row))
            loss, column, row = heapq.heappop(reached)
            while column in losses:
                loss, column, row = heapq.heappop(reached)
            losses[column], wanted_by[column] = loss, row
            if column not in row_of:
                break
            row = row_of[column]
            base = loss + choices[row][column] - prices.get(column, 0)
        for each, its_loss in losses.items():
            prices[each] = prices.get(each, 0) + loss - its_loss
        while True:
            row = row_of[column] = wanted_by[column]
            column, column_of[row] = column_of.get(row, column), column
            if row == start:
                break
    return {row: column for row, column in column_of.items() if column >= 0}
