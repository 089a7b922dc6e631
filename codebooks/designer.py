"""From a site's channels to a scored codebook, by any method."""

from importlib import import_module
from importlib.metadata import version
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cbedge.codebooks.dft import wideband_dft
from cbedge.codebooks.samples import Samples, split_samples
from cbedge.export.graphs import encoder_onnx
from cbedge.runtime.channels import Channels, as_channels
from cbedge.runtime.channels.marks import kept_marks
from cbedge.runtime.channels.smoothness import looks_fft_ordered, sample_size
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.metrics import rate, sgcs
from cbedge.runtime.schemes import METHODS, Scheme
from cbedge.runtime.support.progress import log

# Each method has a subpackage of its name here, with two functions:
#   samples_needed(frame_shape, bits, **options) checks the request before any slow work, and
#       returns the fewest training samples that will do;
#   fit(training, validation, bits, rng, **options) returns the scheme and a JSON-able record.


def design(
    channels: Channels | ArrayLike, bits: int, method: str = "gain", seed: int = 0, **options: Any
) -> Codebook:
    """Design a codebook, and score it on samples that were kept back from training.

    channels: complex (sample, subcarrier, antenna), or `open_channels(...)` to stream files.
    options: the method's own, such as `seeding` and `epochs` for "cnn".

    The same channels, options and seed give the same codebook, on one machine and thread count.
    """
    if method not in METHODS:
        raise CbedgeError(f"There is no method {method!r}. Choose {' or '.join(METHODS)}.")
    if not isinstance(bits, int | np.integer) or not isinstance(seed, int | np.integer) or seed < 0:
        raise CbedgeError(f"bits and seed must be whole numbers, not {bits!r} and {seed!r}.")
    bits, channels = int(bits), as_channels(channels)
    designer = import_module(f"{__package__}.{method}")
    if foreign := options.keys() - signature(designer.fit).parameters.keys():
        raise CbedgeError(f"Method {method} has no option '{min(foreign)}'. Leave it out.")

    rng = np.random.default_rng(seed)
    needed = designer.samples_needed(channels.frame_shape, bits, **options)
    split = split_samples(channels, needed, rng)
    counts = {
        "training_samples": len(split.training),
        "validation_samples": len(split.validation),
        "blank_samples": len(channels) - len(split.marks),
    }
    log.info("Training on %d samples; %d kept for validation, %d blank left out.", *counts.values())
    if looks_fft_ordered(
        channels.take(split.training.numbers[: sample_size(channels.frame_shape)])
    ):
        log.warning("These channels jump at mid-band: check whether they need --fft-order.")
    scheme, record = designer.fit(split.training, split.validation, bits, rng, **options)

    record = {
        "cbedge": version("cbedge"),
        "seed": int(seed),
        "training_digest": split.digest,
        **counts,
        **record,
    }
    scores = _scores(scheme, split.validation)
    return Codebook(scheme, encoder_onnx(scheme), record, scores, kept_marks(split.marks))


def _scores(scheme: Scheme, validation: Samples) -> dict[str, float]:
    schemes = (scheme, wideband_dft(*scheme.frame_shape, scheme.bits))

    def score(h: np.ndarray) -> np.ndarray:
        precoders = [each.precoders(each.encode(h)) for each in schemes]
        return np.stack([metric(h, w) for w in precoders for metric in (sgcs, rate)], axis=1)

    means = validation.map(score, "Scoring").mean(0).tolist()
    return dict(zip(("sgcs", "rate", "dft_sgcs", "dft_rate"), means, strict=True))
