"""The degree-corrected random walk with restart."""

import numpy as np
from scipy.sparse import csr_array

from skillgraph.index.segment import Floats


def walk(
    adjacency: csr_array,
    seeds: Floats,
    restart: float = 0.2,
    correction: float = 0.5,
    degrees: Floats | None = None,
    tolerance: float = 1e-8,
) -> Floats:
    """Solve s = restart · e + (1 − restart) · P s, where P is D^−α · W · D^−α with its columns normalised.

    `adjacency` is W, (n, n), with W[i, j] the weight of the step from j to i. `seeds` is e before it is
    scaled to sum to 1, and `correction` is α. `degrees` are W's column sums unless given: in a part of
    a larger graph, they are the whole graph's. What cannot leave a node returns to the seeds.
    We iterate because each step costs O(edges) and shrinks the L1 error by 1 − restart at least.
    """
    size, start = len(seeds), seeds / seeds.sum()
    sources, targets = adjacency.indices, np.repeat(np.arange(size), np.diff(adjacency.indptr))
    if degrees is None:
        degrees = np.bincount(sources, adjacency.data, size)
    damping = np.where(degrees > 0, degrees, 1.0) ** -correction
    weights = adjacency.data * damping[targets]  # the source's own factor cancels in the normalisation
    leaving = np.bincount(sources, weights, size)
    steps = csr_array(((1 - restart) * weights / leaving[sources], sources, adjacency.indptr), (size, size))
    # Mass that returns from dead ends has the shape of the seeds, so it only scales the solution.
    scores = wave = start
    for _ in range(int(np.ceil(np.log(tolerance) / np.log1p(-restart))) if restart < 1 else 0):
        wave = steps @ wave
        scores = scores + wave
    return np.asarray(scores / scores.sum())
