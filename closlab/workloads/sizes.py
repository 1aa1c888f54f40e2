"""Distributions of flow sizes, given as points of a CDF with straight lines between them."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from closlab.settings.rows import Rows, is_number

LARGEST_FLOW = 2**50

# Kilobytes and cumulative percent, as tabulated with HPCC (Li et al., SIGCOMM 2019). Web search was measured
# for DCTCP (Alizadeh et al., SIGCOMM 2010), and storage at Alibaba.
_BUILT_IN: dict[str, tuple[Sequence[int], Sequence[float]]] = {
    "web-search": (
        (0, 10, 20, 30, 50, 80, 200, 1000, 2000, 5000, 10_000, 30_000),
        (0, 15, 20, 30, 40, 53, 60, 70, 80, 90, 97, 100),
    ),
    "storage": (
        (0, 4, 8, 16, 32, 64, 128, 256, 2000),
        (0, 22.93, 69.21, 80.61, 90.47, 93.53, 96.77, 97.53, 100),
    ),
}


class Sizes:
    """What lies at or below the first point has that point's size."""

    def __init__(self, sizes_bytes: Sequence[float], cumulative: Sequence[float]) -> None:
        self._sizes = [sizes_bytes[0], *sizes_bytes]
        self._shares = [0.0, *(each / cumulative[-1] for each in cumulative)]

    @property
    def mean_bytes(self) -> float:
        pieces = zip(pairwise(self._sizes), pairwise(self._shares), strict=True)
        return max(sum((small + large) / 2 * (high - low) for (small, large), (low, high) in pieces), 1)

    def at(self, share: float) -> int:
        """The size that this share of the flows, below 1, lie under."""
        above = bisect_right(self._shares, share)
        (small, large), (low, high) = self._sizes[above - 1 : above + 1], self._shares[above - 1 : above + 1]
        return round(small + (large - small) * (share - low) / (high - low))


def load_sizes(cdf: str | Path) -> Sizes:
    """A built-in distribution, or a file's."""
    if isinstance(cdf, Path):
        return _read(Rows(cdf))
    kilobytes, percents = _BUILT_IN[cdf]
    return Sizes([size * 1000 for size in kilobytes], percents)


def _read(rows: Rows) -> Sizes:
    """`bytes cumulative`, to 1 or to 100. Lines of words may come before the points and after them."""
    sizes: list[float] = []
    shares: list[float] = []
    last_line = 1
    for row in rows:
        words = row if len(row) > 1 and "," not in row[0][-1] else " ".join(row).replace(",", " ").split()
        words = [word.strip('"') for word in words]
        is_prose = not any(map(is_number, words[:2])) and not "".join(words)[:1].isdigit()
        if is_prose and (not shares or shares[-1] in (1, 100)):
            continue
        if len(words) != 2:
            raise rows.expected("`bytes cumulative`", row)
        size, share = (
            float(rows.number(words[0], "a size")),
            float(rows.number(words[1], "a cumulative share")),
        )
        if size > LARGEST_FLOW or share > 100:
            raise rows.error("a size is at most 1024 TiB, and a cumulative share at most 100")
        if sizes and (size < sizes[-1] or share < shares[-1]):
            raise rows.error(f"neither column of a CDF can fall, and line {last_line} is higher")
        sizes.append(size)
        shares.append(share)
        last_line = rows.line
    if not shares:
        raise rows.error("there is no row of `bytes cumulative`")
    if not any(abs(shares[-1] / whole - 1) < 1e-6 for whole in (1, 100)):
        raise rows.error(f"a CDF ends at 1 or at 100, not at {shares[-1]:g}", last_line)
    if sizes[-1] < 1:
        raise rows.error("no size reaches a byte", last_line)
    return Sizes(sizes, shares)
