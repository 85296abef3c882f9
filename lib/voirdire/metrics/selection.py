"""Best-of-n: how good is the response that a score picks from n samples?"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def quality_of_best(scores: ArrayLike, qualities: ArrayLike, sizes: Sequence[int]) -> np.ndarray:
    """For each n in `sizes`, the expected quality of the highest-scored of n draws.

    The draws are from one prompt's responses, with replacement, and a tie is broken at random.
    It is exact: the best of n has at most a given score with the n-th power of one draw's chance.

    Example:
        >>> quality_of_best([0.9, 0.1], [1, 0], [1, 2]).tolist()
        [0.5, 0.75]
    """
    _, level, counts = np.unique(np.asarray(scores), return_inverse=True, return_counts=True)
    at_most = np.concatenate([[0], np.cumsum(counts)]) / counts.sum()
    chances = np.diff(at_most ** np.array(sizes)[:, None], axis=1)
    return np.asarray(chances @ (np.bincount(level, np.asarray(qualities, dtype=float)) / counts))
