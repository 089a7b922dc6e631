"""Constants that were added to a file's values. A channel's parts centre on 0."""

import numpy as np

from cbedge.runtime.errors import CbedgeError

OFFSET = 0.5  # networks take both parts between 0 and 1
_LOOKED_AT, _FEWEST = 4000, 256


def evident_offset(values: np.ndarray) -> float:
    """0.5 or 0, from some real or complex values. The error's text follows the array's name."""
    values = values.reshape(-1, 1)[:: values.size // _LOOKED_AT | 1]
    parts = np.hstack([values.real, values.imag]) if values.dtype.kind == "c" else values
    if (parts < 0).mean() > 0.01 or parts.max() > 1e100:
        return 0
    centres, spread = np.median(parts, axis=0), parts.std(0).max()
    # A few frames have a mean of their own, which differs between the parts.
    agree = len(parts) >= _FEWEST and np.ptp(centres) < spread / 4
    if abs(centres - OFFSET).max() <= (spread / 4 if agree else min(2 * spread, 0.05)):
        return OFFSET
    if agree and centres.min() > 0:
        raise CbedgeError(
            f"has no negative parts, and centres on {centres.mean():.4g}. If a constant was added "
            f"to the channels, give it: --offset {centres.mean():.4g}. If not, add --offset 0."
        )
    return 0


def is_sparse(values: np.ndarray) -> bool:
    """Whether a few of each sample's values hold most of its energy, as delay-angle cells do."""
    sizes = np.abs(values).reshape(len(values), -1)
    return bool(np.median(sizes, axis=1).sum() < 0.3 * np.sqrt((sizes**2).mean(1)).sum())
