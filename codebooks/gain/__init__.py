"""The `gain` method: codewords chosen for the beamforming gain that they give."""

from typing import Any

import numpy as np

from cbedge.codebooks.gain.beams import fit_beams
from cbedge.codebooks.gain.covariance import MODES, leading_modes
from cbedge.codebooks.samples import Samples
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import FrameShape, at_unit_scale
from cbedge.runtime.frames.geometry import Geometry
from cbedge.runtime.frames.subbands import subband_edges
from cbedge.runtime.limits import MAX_BITS, MAX_SEARCH_BITS, check_range
from cbedge.runtime.schemes import GainScheme, Scheme
from cbedge.runtime.schemes.gain import matched_channels
from cbedge.runtime.support.progress import log

FEWEST_SAMPLES_FOR_STAGES = 256  # with fewer, validation can pick a layout that loses to DFT
FEWEST_BITS_A_LAYER = 6

# Beyond these a random part of the training set is used, which bounds memory and time.
MOST_SAMPLES, MOST_BYTES = 40_000, 128 << 20


def samples_needed(
    frame_shape: FrameShape, bits: int, subband_size: int | None = None, rank: int = 1
) -> int:
    check_range("The number of bits", bits, MAX_BITS)
    subband_edges(frame_shape.subcarriers, subband_size)
    if rank > 1 and bits < (fewest := max(MAX_SEARCH_BITS + 1, FEWEST_BITS_A_LAYER * rank)):
        raise CbedgeError(f"{bits} bits are too few for rank {rank}. Give at least {fewest}.")
    return FEWEST_SAMPLES_FOR_STAGES if bits > MAX_SEARCH_BITS else 1 << bits


def fit(
    training: Samples,
    validation: Samples,
    bits: int,
    rng: np.random.Generator,
    subband_size: int | None = None,
    rank: int = 1,
    geometry: Geometry | None = None,
) -> tuple[Scheme, dict[str, Any]]:
    """Up to 12 bits there is one beam for the whole band, whatever the subbands."""
    subcarriers, antennas = training.channels.frame_shape
    geometry = geometry or Geometry.parse(None, antennas)
    if bits > MAX_SEARCH_BITS:
        from cbedge.codebooks.gain.stages import fit_stages  # imports Numba

        edges = subband_edges(subcarriers, subband_size)
        rows = max(MODES, len(edges) - 1)
        training, validation = (_bounded(each, rows, rng) for each in (training, validation))
        return fit_stages(training, validation, bits, rank, edges, geometry, rng)

    if subband_size:
        log.info("Up to %d bits one beam serves all subbands.", MAX_SEARCH_BITS)
    training = _bounded(training, MODES, rng)
    modes, unseen = (each.map(_wideband_modes, "Covariances") for each in (training, validation))
    beams, record = fit_beams(modes, training.groups, unseen, 1 << bits, geometry, rng)
    return GainScheme(subcarriers, antennas, bits, beams), record


def _wideband_modes(h: np.ndarray) -> np.ndarray:
    return leading_modes(matched_channels(at_unit_scale(h)) if h.ndim == 4 else h)


def _bounded(samples: Samples, rows: int, rng: np.random.Generator) -> Samples:
    """As many as fit in memory, at `rows` complex64 vectors each."""
    summary = FrameShape(rows, samples.channels.frame_shape.antennas)
    return samples.at_most(min(MOST_SAMPLES, summary.frames_in(MOST_BYTES)), rng)
