"""The likeliest form of the BS array, from its channels.

A path turns by the same phase at every step along one axis of the array. So the phase steps between
consecutive ports move together from one channel to the next, except at a *seam*, where the port
order jumps to a new row. The seams give the axes' sizes, from the fastest-running to the slowest.
A fixed gain or phase error on a port changes none of this.
"""

import numpy as np
from scipy import fft

from cbedge.runtime.channels import Channels
from cbedge.runtime.frames import at_unit_scale, with_rx
from cbedge.runtime.frames.geometry import Geometry
from cbedge.runtime.frames.occupancy import without_filler
from cbedge.runtime.metrics import row_power, scale_to_unit_rows

AMPLE_FRAMES = 400
_MOST_BYTES = 64 << 20
_ALIKE = 0.99  # frames that correlate this well are one piece of evidence
_TAPS = 4  # kept from each UE antenna's channel
_FULL_COHERENCE = 0.999  # above this, differences are rounding
# Noise alone gives a contrast of up to ln(1.5) / 2, since adjacent steps share a port.
_LEAST_CONTRAST = 0.2
# In TR 38.901's models polarisations give 0.2 to 0.4, and rows under 0.14 at 3 wavelengths apart.
_POLARISED_IMBALANCE = 0.16


def geometry_of(channels: Channels, array: str | None) -> Geometry:
    """The array as named, or else its likeliest form."""
    if array is not None:
        return Geometry.parse(array, channels.frame_shape.antennas)
    fitting = channels.frame_shape.frames_in(_MOST_BYTES, channels.rx)
    count = min(len(channels), AMPLE_FRAMES, fitting)
    return find_array(channels.take(np.linspace(0, len(channels) - 1, count).astype(int)))


def find_array(frames: np.ndarray) -> Geometry:
    """A line, unless the channels show a panel. The longer spatial axis is called horizontal.

    frames: complex (sample, subcarrier, antenna) or (sample, rx, subcarrier, antenna), at any
    scale. Blank and non-finite frames are passed over, and `AMPLE_FRAMES` are enough.
    """
    spread = without_filler(with_rx(frames)[:: max(1, len(frames) // AMPLE_FRAMES)])
    usable = [frame for frame in spread if frame.any() and np.isfinite(frame).all()]
    antennas = frames.shape[-1]
    if len(usable) < 2:
        return Geometry({"h": antennas})
    paths = np.concatenate([_strongest_taps(frame) for frame in usable])
    least_contrast = _LEAST_CONTRAST + 1 / np.sqrt(_distinct(usable))  # few frames can mislead
    fastest = _row_length(paths.reshape(len(paths), -1, 1), least_contrast)
    middle = _row_length(paths.reshape(len(paths), -1, fastest), least_contrast)
    sizes = [size for size in (antennas // (fastest * middle), middle, fastest) if size > 1]
    if len(sizes) < 2:
        return Geometry({"h": antennas})
    if len(sizes) == 3 and 2 not in sizes:  # several panels: only a polarisation makes a third axis
        sizes = [antennas // fastest, fastest]
    return _named(paths.reshape(-1, *sizes))


def _distinct(frames: list[np.ndarray]) -> float:
    """How many different channels there are, when copies count once."""
    step = max(1, frames[0].shape[1] // 16)
    rows = scale_to_unit_rows(at_unit_scale(np.array([h[0, ::step].ravel() for h in frames])))
    return float((1 / (np.abs(rows @ rows.conj().T) > _ALIKE).sum(1)).sum())


def _strongest_taps(frame: np.ndarray) -> np.ndarray:
    """(tap, antenna): each holds few paths, and little of the noise."""
    taps = fft.ifft(at_unit_scale(frame), axis=1)
    strongest = np.argsort(-row_power(taps))[:, :_TAPS, None]
    return np.take_along_axis(taps, strongest, 1).reshape(-1, frame.shape[-1])


def _row_length(paths: np.ndarray, least_contrast: float) -> int:
    """The positions from one seam to the next, or all of them if there is no seam.

    paths: (tap, position, port), with the ports of the faster axes at each position.
    """
    positions = paths.shape[1]
    steps = (paths[:, 1:] * paths[:, :-1].conj()).sum(2, dtype=np.complex128)
    weights = np.linalg.norm(paths, axis=(1, 2))[:, None]
    steps *= weights / np.maximum(np.abs(steps), 1e-30)
    coherence = np.abs(steps.conj().T @ steps) / (weights**2).sum()
    np.fill_diagonal(coherence, 0)
    lengths = [length for length in range(2, positions) if positions % length == 0]
    contrasts = {length: _seam_contrast(coherence, length) for length in lengths}
    # A multiple of the true length has only true seams too, so take the shortest that is clear.
    clear = max(least_contrast, max(contrasts.values(), default=0) / 3)
    return min((length for length in lengths if contrasts[length] > clear), default=positions)


def _seam_contrast(coherence: np.ndarray, length: int) -> float:
    """How much less the seams of rows this long follow the steps within rows than those do."""
    within = np.arange(1, len(coherence) + 1) % length > 0
    following = coherence[:, within].sum(1) / (within.sum() - within)
    levels = np.arctanh(np.minimum(following, _FULL_COHERENCE))  # Fisher's z, which evens the noise
    seams = np.flatnonzero(~within)
    # A dead port spoils the steps on both its sides, and a seam only one.
    neighbours = np.minimum(levels[seams - 1], levels[seams + 1])
    typical = np.median(levels[within])
    scatter = np.median(np.abs(levels[within] - typical))
    return float(np.median(np.minimum(neighbours, typical) - levels[seams]) - 2 * scatter)


def _named(paths: np.ndarray) -> Geometry:
    """Name the two or three axes of (tap, *axes). Of two equal ones, the slower is horizontal."""
    sizes = paths.shape[1:]
    imbalances = {axis: _imbalance(paths, axis) for axis, size in enumerate(sizes) if size == 2}
    names = {}
    if imbalances and (len(sizes) == 3 or max(imbalances.values()) > _POLARISED_IMBALANCE):
        names[max(imbalances, key=imbalances.__getitem__)] = "p"
    spatial = sorted(set(range(len(sizes))) - set(names), key=lambda axis: (-sizes[axis], axis))
    names.update(zip(spatial, "hv", strict=False))
    return Geometry({names[axis]: size for axis, size in enumerate(sizes)})


def _imbalance(paths: np.ndarray, axis: int) -> float:
    """How far a beam's power differs between the two halves along this axis, from 0 to 1.

    A path is equally strong at two positions, but not in two polarisations.
    """
    halves = np.moveaxis(paths, axis + 1, 0)
    first, second = np.abs(fft.fftn(halves, axes=range(2, halves.ndim))).astype(float) ** 2
    total = first + second
    return float(((first - second) ** 2 / np.maximum(total, 1e-30)).sum() / total.sum())
