"""A tile's class ids from its patches' predictions, which may come in any order.

The patches' edges cut the tile into cells, each of which lies wholly inside or outside of every patch. A cell is
decided when its last patch comes, so scores are held only where patches overlap, and only for that long.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.readers.segmentation.parking import Parking
from dataprep.readers.segmentation.places import Places
from dataprep.readers.segmentation.windows import Size

Corner = tuple[int, int]


def mosaics(
    places: Places, patches: Iterable[tuple[int, Array, bool]], decide: Callable[[Array], Array]
) -> Iterator[tuple[str, "Mosaic"]]:
    """Each tile as soon as it is complete. `patches` has each index and prediction, and whether it is a tile's last."""
    begun: dict[str, Mosaic] = {}
    with Parking() as parking:
        for index, patch, is_last in patches:
            name, top, left = places.records[index]
            if name not in begun:
                corners = [places.records[each][1:] for each in places.by_tile[name]]
                rule = decide if patch.ndim == 3 else None
                begun[name] = Mosaic(places.tile_size(name), patch.shape[-2:], corners, rule, parking)
            begun[name].add((top, left), patch)
            if is_last:
                yield name, begun.pop(name)


class Mosaic:
    """`decide` turns mean scores C, H, W into class ids. Without it, patches are class ids H, W, which vote."""

    def __init__(
        self,
        size: Size,
        patch: Size,
        corners: Sequence[Corner],
        decide: Callable[[Array], Array] | None,
        parking: Parking,
    ) -> None:
        self.size, self._patch, self._decide, self._parking = size, patch, decide, parking
        self._edges = [
            sorted({0, side, *starts, *(min(side, start + length) for start in starts)})
            for side, length, starts in zip(size, patch, zip(*corners, strict=True), strict=True)
        ]
        self._layers = np.zeros([len(edges) - 1 for edges in self._edges], np.int32)
        for corner in corners:
            rows, columns = self._cells(corner)
            self._layers[rows.start : rows.stop, columns.start : columns.stop] += 1
        self._arrived: dict[Corner, list[Corner]] = {}

    def add(self, corner: Corner, patch: Array) -> None:
        (ys, xs), (top, left) = self._edges, corner
        for row, column in product(*self._cells(corner)):
            cell = row, column
            part = patch[..., ys[row] - top : ys[row + 1] - top, xs[column] - left : xs[column + 1] - left]
            (arrived := self._arrived.setdefault(cell, [])).append(corner)
            if self._decide and (earlier := self._parking.take((self, cell, None))) is not None:
                part = np.add(earlier, part, out=earlier)
            if len(arrived) < self._layers[cell]:
                self._parking.put((self, cell, None if self._decide else corner), part)
                continue
            del self._arrived[cell]
            ids = self._decide(part / len(arrived)) if self._decide else self._vote(cell, arrived, part)
            self._parking.put((self, cell), ids)

    def strips(self, uncovered: int, dtype: str, most_rows: int) -> Iterator[Array]:
        """The finished tile from top to bottom. This can be done once."""
        ys, xs = self._edges
        for row, (top, bottom) in enumerate(pairwise(ys)):
            cells = [self._parking.take((self, (row, column))) for column in range(len(xs) - 1)]
            for start in range(0, bottom - top, most_rows):
                strip = np.full((min(most_rows, bottom - top - start), self.size[1]), uncovered, dtype)
                for ids, (left, right) in zip(cells, pairwise(xs), strict=True):
                    if ids is not None:
                        strip[:, left:right] = ids[start : start + most_rows]
                yield strip

    def _cells(self, corner: Corner) -> list[range]:
        return [
            range(bisect_left(edges, start), bisect_left(edges, min(edges[-1], start + length)))
            for edges, start, length in zip(self._edges, corner, self._patch, strict=True)
        ]

    def _vote(self, cell: Corner, corners: list[Corner], last: Array) -> Array:
        """The id that most patches give. In a tie, the one from nearer a patch's centre, where a model sees most."""
        earlier = (self._parking.take((self, cell, corner)) for corner in corners[:-1])
        layers = dict(zip(corners, [*(each for each in earlier if each is not None), last], strict=True))
        if all(np.array_equal(ids, last) for ids in layers.values()):
            return last
        weights = {corner: self._centrality(cell, corner) + len(layers) * np.prod(self._patch) for corner in layers}
        winners, most = last.copy(), np.zeros(last.shape, np.int64)
        for candidate in np.unique(list(layers.values())):
            votes = sum(weights[corner] * (ids == candidate) for corner, ids in layers.items())
            winners[votes > most] = candidate
            np.maximum(most, votes, out=most)
        return winners

    def _centrality(self, cell: Corner, corner: Corner) -> Array:
        """Below the patch's area, so that no sum of these outweighs a vote."""
        spans = (
            np.arange(edges[at], edges[at + 1], dtype=np.int64) - start
            for edges, at, start in zip(self._edges, cell, corner, strict=True)
        )
        rows, columns = (np.minimum(span + 1, side - span) for span, side in zip(spans, self._patch, strict=True))
        return np.outer(rows, columns)
