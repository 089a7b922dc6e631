"""CsiNet as a fair rival: real bits, the same training channels, choices made on validation."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cbedge.benchmarks.rivals.contender import CodebookContender
from cbedge.benchmarks.rivals.csinet_front_end import FrontEnd
from cbedge.benchmarks.rivals.csinet_network import (
    CsiNet,
    Half,
    dissimilarity,
    principal_components,
)
from cbedge.codebooks.cnn.training import apply, device, repeatable, squared_error, train
from cbedge.codebooks.imported.loading import network_tables
from cbedge.codebooks.samples import Samples, Split
from cbedge.runtime import UE, Codebook
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.metrics import sgcs
from cbedge.runtime.report import Reports
from cbedge.runtime.schemes import UniformScheme
from cbedge.runtime.schemes.model_inputs import ANGLE_DELAY
from cbedge.runtime.support.progress import log

WIDTHS = (1, 2, 3, 4, 6)
LOSSES = {"MSE": squared_error, "SGCS": dissimilarity}

_START_SAMPLES = 20_000
_ROUND_EPOCHS = 4
_LEAST_GAIN = 1e-4
_PATIENCE = 3


class CsiNetRival(CodebookContender):
    """An imported codebook, as a user's network would be, whose UE may align its frames first."""

    def __init__(self, front_end: FrontEnd, network: CsiNet, frame_shape: FrameShape) -> None:
        halves = Half(network, "encode"), Half(network, "decode")
        tables = network_tables(
            *halves, frame_shape, ANGLE_DELAY, first_tap=front_end.window.first_tap
        )
        bits = network.values * network.width
        scheme = UniformScheme(**tables, bits=bits, layers=1, low=-1.0, high=1.0)
        super().__init__(UE(Codebook(scheme, b""), "onnx"), "CsiNet")
        self.family, self._front_end = self.name, front_end

    def encode(self, h: np.ndarray) -> Reports:
        return super().encode(self._front_end.seen(h))


@dataclass(frozen=True)
class _Data:
    """The samples through one front end."""

    front_end: FrontEnd
    training: np.ndarray
    held: np.ndarray
    validation: Samples

    def sgcs(self, network: CsiNet) -> float:
        """Against the whole validation channels, not their 32 taps."""
        outputs = apply(network.to(device()).eval(), self.held)
        total = 0.0
        for h in self.validation.channels.chunks("Validating", self.validation.numbers):
            total += float(sgcs(h, self.front_end.window.beams(outputs[: len(h)])).sum())
            outputs = outputs[len(h) :]
        return total / len(self.validation)


def train_csinet(
    split: Split, bits: int, epochs: int, seed: int = 0
) -> tuple[CsiNetRival, dict[str, Any]]:
    """The best CsiNet of at most `bits` bits, and a record of how it was chosen.

    The front end and the bits per value are chosen by their linear starts. Each loss then gets
    one epoch, and the better goes on until it stops improving or has had `epochs`.
    """
    log.info("Training CsiNet for %d bits. Its budget in epochs is %d.", bits, epochs)
    rng = np.random.default_rng([seed, bits])
    with repeatable(rng):
        data, start, starts = _best_start(split, bits, rng)
        trials = {loss: _round(data, start, loss, 1, pace=1) for loss in LOSSES}
        loss = max(trials, key=lambda name: trials[name][0])
        best, network = max((data.sgcs(start), start), trials[loss], key=lambda pair: pair[0])
        history, done, failures = [best], 1, 0
        while done < epochs and failures < _PATIENCE:
            length = min(_ROUND_EPOCHS, epochs - done)
            reached, trained = _round(data, network, loss, length, pace=0.3**failures)
            done += length
            failures += reached < best + _LEAST_GAIN
            if reached > best:
                best, network = reached, trained
            history.append(best)
    record = {
        "values": network.values,
        "width": network.width,
        "aligned": data.front_end.aligned,
        "loss": loss,
        "epochs": done,
        "stopped_improving": failures == _PATIENCE,
        "training_samples": len(split.training),
        "validation_sgcs": best,
        "starts": starts,
        "first_epoch_sgcs": {name: trial[0] for name, trial in trials.items()},
        "sgcs_by_round": history,
    }
    return CsiNetRival(data.front_end, network, split.training.channels.frame_shape), record


def _best_start(
    split: Split, bits: int, rng: np.random.Generator
) -> tuple[_Data, CsiNet, list[dict[str, Any]]]:
    candidates, records = [], []
    for aligned in (False, True):
        front_end = FrontEnd.fit(split.training, aligned, rng)
        planes, held = (
            samples.map(front_end.planes, "2D-DFT")
            for samples in (split.training, split.validation)
        )
        data = _Data(front_end, planes, held, split.validation)
        some = torch.from_numpy(planes[rng.permutation(len(planes))[:_START_SAMPLES]])
        components = principal_components(some, bits)
        for width in (width for width in WIDTHS if width <= bits):
            network = CsiNet(some.shape[2], some.shape[3], bits // width, width)
            network.start_linear(some, components)
            candidates.append((data, network))
            records.append({"aligned": aligned, "width": width, "sgcs": data.sgcs(network)})
    return *candidates[np.argmax([record["sgcs"] for record in records])], records


def _round(data: _Data, start: CsiNet, loss: str, epochs: int, pace: float) -> tuple[float, CsiNet]:
    network = copy.deepcopy(start)
    train(network, network.parameter_groups(pace), data.training, data.held, epochs, LOSSES[loss])
    reached = data.sgcs(network)
    log.info("CsiNet on the %s loss: validation SGCS %.4f.", loss, reached)
    return reached, network
