"""The published design: train CNN1 and CNN2, cluster CNN1's outputs, decode the centroids."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx.reference import ReferenceEvaluator

from cbedge.codebooks.cnn.delay_window import choose_window, one_antenna
from cbedge.codebooks.cnn.kmeans import kmeans
from cbedge.codebooks.cnn.seeding import SEEDINGS
from cbedge.codebooks.samples import Samples
from cbedge.runtime.errors import CbedgeError, require_extra
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.schemes.cnn import (
    CnnScheme,
    check_cnn_sizes,
    delay_angle,
    round_centroids,
    tap_count,
)
from cbedge.runtime.schemes.graphs import encoder_onnx
from cbedge.runtime.support.progress import log

if TYPE_CHECKING:
    from cbedge.codebooks.cnn.networks import Autoencoder

DEFAULT_SEEDING = "kmeans++"
DEFAULT_EPOCHS = 3
# Beyond this many bytes of delay-angle planes, a random part of the training set is used.
_MOST_BYTES = 512 << 20


def samples_needed(
    frame_shape: FrameShape,
    bits: int,
    seeding: str = DEFAULT_SEEDING,
    epochs: int = DEFAULT_EPOCHS,
) -> int:
    check_cnn_sizes(frame_shape.antennas, bits)
    if frame_shape.subcarriers == 1:
        raise CbedgeError(
            "Method cnn works on delay taps, and a single subcarrier has none. Use method gain."
        )
    if seeding not in SEEDINGS:
        raise CbedgeError(f"There is no seeding {seeding!r}. Choose {', '.join(SEEDINGS)}.")
    if epochs < 1:
        raise CbedgeError(f"epochs must be at least 1, not {epochs}.")
    require_extra("train", "Method cnn", "torch")
    return 1 << bits


def fit(
    training: Samples,
    validation: Samples,
    bits: int,
    rng: np.random.Generator,
    seeding: str = DEFAULT_SEEDING,
    epochs: int = DEFAULT_EPOCHS,
) -> tuple[CnnScheme, dict[str, Any]]:
    networks = train_networks(training, validation, epochs, rng)
    scheme, record = cluster(networks, bits, seeding, rng)
    return scheme, networks.record | record


@dataclass(frozen=True)
class TrainedNetworks:
    """All that comes before clustering. It serves any number of bits and any seeding."""

    subcarriers: int
    first_tap: int
    autoencoder: "Autoencoder"
    planes: np.ndarray  # the training samples, float32 (sample, 2, tap, angle)
    record: dict[str, Any]


def train_networks(
    training: Samples, validation: Samples, epochs: int, rng: np.random.Generator
) -> TrainedNetworks:
    from cbedge.codebooks.cnn.training import device, train_autoencoder

    subcarriers, antennas = training.channels.frame_shape
    training = training.at_most(
        FrameShape(tap_count(subcarriers), antennas).frames_in(_MOST_BYTES), rng
    )
    first_tap, energy = choose_window(training, rng)
    last_tap = (first_tap + tap_count(subcarriers) - 1) % subcarriers
    log.info("Delay taps %d to %d keep %.1f%% of the energy.", first_tap, last_tap, 100 * energy)
    planes, held_planes = (
        samples.map(lambda h: delay_angle(one_antenna(h), first_tap).astype(np.float32), "2D-DFT")
        for samples in (training, validation)
    )
    log.info("Training CNN1 and CNN2 on the %s.", "GPU" if device().type == "cuda" else "CPU")
    autoencoder, nmse = train_autoencoder(planes, held_planes, epochs, rng)
    log.info("Validation NMSE: %.2f dB before training, %.2f dB after.", nmse[0], min(nmse))
    record = {"window_energy": energy, "epochs": epochs, "validation_nmse_db": nmse}
    return TrainedNetworks(subcarriers, first_tap, autoencoder, planes, record)


def cluster(
    networks: TrainedNetworks, bits: int, seeding: str, rng: np.random.Generator
) -> tuple[CnnScheme, dict[str, Any]]:
    from cbedge.codebooks.cnn.training import apply

    autoencoder, planes = networks.autoencoder, networks.planes
    origin = apply(autoencoder.encode, np.zeros_like(planes[:1]))
    points = apply(autoencoder.encode, planes)
    points -= origin
    clustering = kmeans(points, 1 << bits, seeding, rng)
    log.info("Clustering (%s) took %d iterations.", seeding, len(clustering.distortion))

    centroids, scales = round_centroids(clustering.centroids)
    decoded = apply(autoencoder.decode, origin + centroids * scales[:, None])
    weight, bias = autoencoder.encoder.folded()
    scheme = CnnScheme(
        networks.subcarriers,
        planes.shape[-1],
        bits,
        networks.first_tap,
        weight,
        bias,
        centroids,
        scales,
        codeword_table(decoded),
    )
    _check_export(scheme, planes[:4], points[:4] + origin)
    usage = np.bincount(clustering.labels, minlength=1 << bits).tolist()
    return scheme, {"seeding": seeding, "distortion": clustering.distortion, "usage": usage}


def codeword_table(planes: np.ndarray) -> np.ndarray:
    """Delay-angle planes (K, 2, tap, angle) as `CnnScheme.codewords`, scaled to suit float16."""
    taps = np.fft.ifft(planes[:, 0] + 1j * planes[:, 1], axis=2)
    taps /= np.maximum(np.abs(taps).max(axis=(1, 2), keepdims=True), 1e-30)
    return np.stack([taps.real, taps.imag], axis=-1).astype(np.float16)


def _check_export(scheme: CnnScheme, planes: np.ndarray, from_torch: np.ndarray) -> None:
    model: Any = ReferenceEvaluator(encoder_onnx(scheme))
    from_onnx = [model.run(None, {"planes": sample[None]})[0][0] for sample in planes]
    error = np.abs(np.array([from_onnx, scheme.encoder(planes)]) - from_torch).max()
    if not error < 1e-5:
        raise RuntimeError(f"The exported CNN1 differs from torch's by {error:.1e}.")
