"""Small seeded channels and codebooks that need no training."""

from dataclasses import replace

import numpy as np

from cbedge.runtime import Codebook
from cbedge.runtime.frames.subbands import subband_edges
from cbedge.runtime.metrics import matched_precoder
from cbedge.runtime.packing import checked_indices
from cbedge.runtime.report import split
from cbedge.runtime.schemes import KINDS, METHODS, CnnScheme, GainScheme, LayersScheme, StagesScheme
from cbedge.runtime.schemes.cnn import cnn1, delay_angle
from cbedge.runtime.schemes.graphs import encoder_onnx
from cbedge.runtime.schemes.layers import later_widths
from cbedge.runtime.schemes.stages import term_places
from tests.networks import clustered_scheme, uniform_scheme


def noise(shape, seed=0):
    return (np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]).astype(np.complex64)


def multipath(count, subcarriers, antennas, seed=0, paths=4):
    """Channels of a few paths each, on one side of the array so that a conjugate shows."""
    rng = np.random.default_rng(seed)
    gains = noise((count, 1, paths), seed + 1) * 0.5 ** np.arange(paths)
    delays = rng.uniform(0, min(12, subcarriers / 4), (count, 1, paths))
    directions = rng.uniform(0.05, 0.4, (count, paths, 1))
    band = np.exp(-2j * np.pi * delays * np.arange(subcarriers)[:, None] / subcarriers)
    array = np.exp(2j * np.pi * directions * np.arange(antennas))
    return (1e-5 * (gains * band) @ array).astype(np.complex64)


def cnn_scheme(subcarriers, antennas, bits, seed=0):
    """Random CNN1 weights that use both slopes, a window that wraps, and samples as centroids."""
    rng = np.random.default_rng(seed)
    weight = rng.normal(scale=0.1, size=(2, 2, 3, 3)).astype(np.float32)
    weight[[0, 1], [0, 1], 1, 1] += 1
    bias = (-0.5 * weight.sum(axis=(1, 2, 3)) + [0.01, 0.3]).astype(np.float32)
    first_tap = -3 % subcarriers
    planes = delay_angle(multipath(1 << bits, subcarriers, antennas, seed + 100), first_tap)
    offsets = cnn1(planes, weight, bias) - cnn1(0 * planes[:1], weight, bias)
    offsets *= rng.uniform(0.4, 1, (len(offsets), 1))
    scales = (np.abs(offsets).max(1) / 127).astype(np.float32)
    centroids = np.rint(offsets / scales[:, None]).astype(np.int8)
    taps = np.fft.ifft(planes[:, 0] + 1j * planes[:, 1], axis=2)
    codewords = np.stack([taps.real, taps.imag], axis=-1).astype(np.float16)
    return CnnScheme(
        subcarriers, antennas, bits, first_tap, weight, bias, centroids, scales, codewords
    )


def gain_scheme(subcarriers, antennas, bits, seed=0):
    beams = matched_precoder(multipath(1 << bits, 1, antennas, seed + 100)[:, 0])
    return GainScheme(subcarriers, antennas, bits, beams)


# By bits: (field widths, shapes, search paths, subband size).
STAGES_LAYOUTS = {
    13: ([12, 1], 16, 2, None),
    27: ([4, 8, 8, 7], 16, 3, 5),
    30: ([1, 2, 5, 6, 7, 9], 32, 1, 32),
    56: ([6, 11, 11, 10, 9, 9], 64, 4, None),
    121: ([9, *[14] * 8], 128, 12, 3),
    400: ([8, *[14] * 28], 128, 10, None),
}


def stages_scheme(subcarriers, antennas, bits, seed=0):
    return random_stages(subcarriers, antennas, *STAGES_LAYOUTS[bits], seed)


def random_stages(subcarriers, antennas, widths, shapes=32, paths=4, subband_size=None, seed=0):
    rng = np.random.default_rng(seed)
    stages, pairs = len(widths) - 1, max(1, 2 ** max(widths[1:]) // (8 * shapes))
    edges = subband_edges(subcarriers, subband_size and min(subband_size, subcarriers))
    beams = gain_scheme(subcarriers, antennas, widths[0], seed).beams
    turns = rng.uniform(-0.02, 0.02, (len(beams), 1)) * np.arange(antennas)
    usable = term_places(np.array(widths), 2 * pairs * shapes)
    amplitudes = usable * rng.uniform(0.2, 0.6, usable.shape) * 0.85 ** np.arange(stages)[:, None]
    return StagesScheme(
        subcarriers,
        antennas,
        sum(widths),
        paths,
        edges,
        np.array(widths, np.int32),
        beams,
        np.exp(2j * np.pi * turns).astype(np.complex64),
        matched_precoder(multipath(shapes, 1, antennas, seed + 200)[:, 0]),
        rng.uniform(0, 0.5, (stages, pairs)).astype(np.float32),
        rng.random(stages, np.float32),
        amplitudes.reshape(stages, -1, shapes).astype(np.float32),
        starts=3 + seed % 4,
        damping=1.0,
        favourites=np.append(0, 1 + rng.permutation(2 * pairs * shapes - 1)).astype(np.int16),
    )


def layers_scheme(subcarriers, antennas, bits, seed=0):
    """As many layers as the antennas and the bits allow."""
    widths, *layout = STAGES_LAYOUTS[bits]
    first = random_stages(subcarriers, antennas, widths, *layout, seed)
    later = random_stages(subcarriers, antennas, widths, *layout, seed + 1)
    stages = len(later_widths(first.widths)) - 1
    later = replace(
        later,
        bits=sum(widths[: 1 + stages]),
        widths=later.widths[: 1 + stages],
        **{name: getattr(later, name)[:stages] for name in ("delays", "phases", "amplitudes")},
    )
    layers = min(4, antennas, bits // widths[0])
    return LayersScheme.of(first, later, layers) if layers > 1 else first


def ue_frames(count, rx, subcarriers, antennas, seed=0, paths=6):
    """(sample, rx, subcarrier, antenna), in which a UE's antennas see the same paths."""
    each = multipath(count * paths, subcarriers, antennas, seed, paths=1)
    mixing = noise((count, rx, paths), seed + 2) * 0.7 ** np.arange(paths, dtype=np.float32)
    return (mixing @ each.reshape(count, paths, -1)).reshape(count, rx, subcarriers, antennas)


SCHEME_MAKERS = {
    "cnn": cnn_scheme,
    "gain": gain_scheme,
    "stages": stages_scheme,
    "layers": layers_scheme,
    "imported_uniform": uniform_scheme,
    "imported_clustered": clustered_scheme,
}
USUAL_BITS = {"cnn": 6, "gain": 6, "stages": 56, "layers": 56}
USUAL_BITS |= {"imported_uniform": 66, "imported_clustered": 6}
DESIGNED = [kind for kind, scheme in KINDS.items() if scheme.method in METHODS]
OTHER_BITS = {
    "cnn": [1, 3, 11],
    "gain": [1, 3, 11],
    "stages": [13, 27, 30, 121, 400],
    "layers": [27, 121],
}


def synthetic_codebook(kind, subcarriers, antennas, bits=None, seed=0):
    scheme = SCHEME_MAKERS[kind](subcarriers, antennas, bits or USUAL_BITS[kind], seed)
    return Codebook(scheme, encoder_onnx(scheme))


def as_fields(scheme, indices):
    """Ints, or what `UE.encode_batch` returns, as (sample, field)."""
    widths = scheme.field_widths
    return np.array([split(index, widths) for index in checked_indices(indices, scheme.bits)])
