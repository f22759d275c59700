"""A bounding volume hierarchy, split by the surface area heuristic."""

import numpy as np

from drivesim.compute.jit import inline, kernel

MAX_DEPTH = 60
_BINS, _LEAF = 8, 4
_FAR_M = 1e9


@inline
def _clear(boxes: np.ndarray, row: int) -> None:
    for axis in range(3):
        boxes[row, axis], boxes[row, axis + 3] = _FAR_M, -_FAR_M


@inline
def _grow(boxes: np.ndarray, row: int, others: np.ndarray, other: int) -> float:
    """Returns half the grown box's area."""
    for axis in range(3):
        boxes[row, axis] = min(boxes[row, axis], others[other, axis])
        boxes[row, axis + 3] = max(boxes[row, axis + 3], others[other, axis + 3])
    x, y, z = boxes[row, 3] - boxes[row, 0], boxes[row, 4] - boxes[row, 1], boxes[row, 5] - boxes[row, 2]
    return x * y + y * z + z * x


@inline
def _bin(boxes: np.ndarray, item: int, nodes: np.ndarray, node: int, axis: int) -> int:
    offset = 0.5 * (boxes[item, axis] + boxes[item, axis + 3]) - nodes[node, axis]
    return int(offset * _BINS / ((nodes[node, axis + 3] - nodes[node, axis]) * 1.0001 + 1e-6))


@kernel
def _split(
    boxes: np.ndarray, order: np.ndarray, nodes: np.ndarray, links: np.ndarray, roots: int, bins: np.ndarray
) -> int:
    """Split nodes breadth first. A row of `bins` holds a box, a count, and the cost of the bins up to it."""
    node, total = 0, roots
    while node < total:
        first, count, depth = links[node, 0], links[node, 1], links[node, 3]
        _clear(nodes, node)
        for k in range(first, first + count):
            _grow(nodes, node, boxes, order[k])
        best, best_axis, best_bin = np.inf, -1, 0
        for axis in range(3 if count > _LEAF and depth < MAX_DEPTH else 0):
            for row in range(_BINS + 2):
                _clear(bins, row)
                bins[row, 6] = 0
            for k in range(first, first + count):
                row = _bin(boxes, order[k], nodes, node, axis)
                _grow(bins, row, boxes, order[k])
                bins[row, 6] += 1
            below, above = 0.0, 0.0
            for row in range(_BINS):
                below += bins[row, 6]
                bins[row, 7] = below * _grow(bins, _BINS, bins, row)
            for row in range(_BINS - 1, 0, -1):
                above += bins[row, 6]
                cost = above * _grow(bins, _BINS + 1, bins, row) + bins[row - 1, 7]
                if 0 < above < count and cost < best:
                    best, best_axis, best_bin = cost, axis, row
        if best_axis >= 0:
            middle = first
            for k in range(first, first + count):
                if _bin(boxes, order[k], nodes, node, best_axis) < best_bin:
                    order[k], order[middle] = order[middle], order[k]
                    middle += 1
            links[total, 0], links[total, 1], links[total, 3] = first, middle - first, depth + 1
            links[total + 1, 0], links[total + 1, 1], links[total + 1, 3] = middle, first + count - middle, depth + 1
            links[node, 0], links[node, 1], links[node, 2] = total, 0, best_axis
            total += 2
        node += 1
    return total


def build(boxes_m: np.ndarray, counts: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One tree for each run of `counts` boxes [N, 6]; node k is the root of tree k.

    Returns the boxes' new order, the nodes' boxes, and their links: (first item, count) for a leaf, and
    (first of two children, 0, axis) for the rest.
    """
    order = np.arange(len(boxes_m))
    nodes_m, links = np.empty((2 * len(order), 6), np.float32), np.zeros((2 * len(order), 4), np.int64)
    links[: len(counts), 0], links[: len(counts), 1] = np.cumsum(counts) - counts, counts
    total = _split(boxes_m, order, nodes_m, links, len(counts), np.empty((_BINS + 2, 8), np.float32))
    return order, nodes_m[:total].copy(), links[:total].astype(np.int32)
