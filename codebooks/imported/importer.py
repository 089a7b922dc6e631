"""Fits a quantiser between two networks, as a design method fits its scheme."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cbedge.codebooks.imported.loading import finite_outputs
from cbedge.codebooks.imported.quantiser import STAGE_BITS, quantisers
from cbedge.codebooks.samples import Samples
from cbedge.runtime.frames import FrameShape, at_unit_scale
from cbedge.runtime.limits import MAX_SEARCH_BITS, check_range
from cbedge.runtime.metrics import outside, received_power
from cbedge.runtime.schemes.imported import ClusteredScheme, ImportedScheme, UniformScheme
from cbedge.runtime.schemes.model_inputs import ModelInput
from cbedge.runtime.schemes.network import Network
from cbedge.runtime.support.progress import log

MAX_LEARNED_LATENT = 4096
_MOST_LATENTS = 40_000
_TRIAL_SAMPLES = 300
_PROBES = 4096  # runs of the decoder that measure what an error in the latent costs
_KEPT_BYTES, _FEWEST_KEPT, _MOST_KEPT = 8 << 20, 32, 500


@dataclass
class Importer:
    shared: dict[str, Any]  # the attributes of an `ImportedScheme`
    uniform: UniformScheme | None  # if the user has given the quantiser
    validation_frames: np.ndarray | None = None  # from the first fit

    def samples_needed(self, frame_shape: FrameShape, bits: int) -> int:
        return 1 if self.uniform else 1 << (bits if bits <= MAX_SEARCH_BITS else STAGE_BITS)

    def fit(
        self, training: Samples, validation: Samples, bits: int, rng: np.random.Generator
    ) -> tuple[ImportedScheme, dict[str, Any]]:
        if self.validation_frames is None:
            fitting = validation.channels.frame_shape.frames_in(_KEPT_BYTES, validation.channels.rx)
            kept = validation.at_most(min(max(_FEWEST_KEPT, fitting), _MOST_KEPT), rng)
            self.validation_frames = kept.map(at_unit_scale, "Keeping")
        scheme: ImportedScheme
        if self.uniform:
            scheme, record = self.uniform, _uniform_record(self.uniform, self.validation_frames)
        else:
            scheme, record = _learned(self.shared, training, rng)
        return scheme, {"input": scheme.input, "latent_values": scheme.feature_count, **record}


def _uniform_record(scheme: UniformScheme, frames: np.ndarray) -> dict[str, Any]:
    latents = scheme.features(frames)
    clipped = float(((latents < scheme.low) | (latents > scheme.high)).mean())
    if clipped > 0.1:
        log.warning("%.0f%% of the latent's values lie outside the range.", 100 * clipped)
    return {"quantiser": "uniform", "range": [scheme.low, scheme.high], "clipped_share": clipped}


def _learned(
    shared: dict[str, Any], training: Samples, rng: np.random.Generator
) -> tuple[ImportedScheme, dict[str, Any]]:
    """Of several forms, the one with the best precoders on samples that it did not learn from."""
    layers, bits = shared["layers"], shared["bits"] // shared["layers"]
    model_input = ModelInput(*(shared[name] for name in ("input", "first_tap", "taps", "edges")))
    encoder = Network(shared["encoder_model"].tobytes(), "encoder")
    check_range(
        "To learn a quantiser, the latent's length", encoder.output_shape[0], MAX_LEARNED_LATENT
    )

    def planes_of(h: np.ndarray) -> np.ndarray:
        return model_input.planes(at_unit_scale(h), layers)

    def encode(h: np.ndarray) -> np.ndarray:
        return finite_outputs(encoder, planes_of(h)).reshape(len(h), layers, -1)

    training = training.at_most(_MOST_LATENTS // layers, rng)
    latents = training.map(encode, "Encoding")
    held = 0 if bits <= MAX_SEARCH_BITS else min(_TRIAL_SAMPLES, len(training) // 10)
    fitted = latents[: len(latents) - held].reshape(-1, latents.shape[2])
    decoder = Network(shared["decoder_model"].tobytes(), "decoder")
    cost = partial(_error_cost, decoder, model_input, fitted, rng)
    schemes = {
        name: ClusteredScheme(**shared, **tables)
        for name, tables in quantisers(fitted, bits, cost, rng)
    }
    record: dict[str, Any] = {}
    if held:
        ideal = model_input.beams(planes_of(training.channels.take(training.numbers[-held:])))
        for name, scheme in schemes.items():
            fields = scheme.search(latents[-held:].reshape(-1, latents.shape[2]))
            w = model_input.beams(scheme.decoded_planes(fields))
            record[name] = float(received_power(ideal.conj(), w).mean())
    best = max(schemes, key=lambda name: record.get(name, 0))
    return schemes[best], {"quantiser": best, **({"quantisers_tried": record} if held else {})}


def _error_cost(
    decoder: Network, model_input: ModelInput, latents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """G, by which a small error e in a latent costs SGCS in proportion to e^T G e."""
    count = latents.shape[1]
    if 8 * count > _PROBES:
        return np.eye(count)
    steps, cost = 0.1 * latents.std(0) + 1e-6 * latents.std() + 1e-12, np.zeros((count, count))
    for latent in rng.choice(latents, _PROBES // count):
        moved = latent + np.vstack([np.zeros(count), np.diag(steps)])
        w = model_input.beams(finite_outputs(decoder, moved))
        turns = outside(w[:1], w[1:]).reshape(count, -1) / steps[:, None]
        cost += (turns @ turns.conj().T).real
    return cost
