"""What imported codebooks share: the two networks, and reports of one run for each layer."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.limits import MAX_RANK, MAX_SUBBANDS, check_range
from cbedge.runtime.metrics import orthonormal
from cbedge.runtime.report import Reports
from cbedge.runtime.schemes.cnn import combine_antennas, tap_on_grid
from cbedge.runtime.schemes.model_inputs import CHANNEL, EIGENVECTORS, ModelInput
from cbedge.runtime.schemes.scheme import Scheme, Widths

if TYPE_CHECKING:
    from cbedge.runtime.schemes.network import Network


@dataclass(frozen=True, eq=False)
class ImportedScheme(Scheme):
    """`bits` is for all the layers together. A subclass is the quantiser of one layer's latent."""

    method = "imported"

    layers: int
    input: str  # this and the next three are a `ModelInput`
    first_tap: int
    taps: int
    edges: np.ndarray
    encoder_model: np.ndarray  # uint8: ONNX, from `planes` to `features`
    decoder_model: np.ndarray  # and back

    def __post_init__(self) -> None:
        super().__post_init__()
        most = min(MAX_RANK, self.antennas) if self.input == EIGENVECTORS else 1
        check_range(f"With the input {self.input}, the rank", self.layers, most)
        check_range("The number of subbands", self.edges.size - 1, MAX_SUBBANDS)
        self._check_table("edges", np.int32, (self.edges.size,))
        if self.edges[0] or self.edges[-1] != self.subcarriers or np.diff(self.edges).min() < 1:
            raise CbedgeError("The subbands do not cover the band.")
        if self.bits % self.layers:
            raise CbedgeError(f"{self.layers} layers cannot share {self.bits} bits equally.")
        planes = (2, self.rows, self.antennas)
        self.encoder_network.check_shapes(planes, (self.feature_count,))
        self.decoder_network.check_shapes((self.feature_count,), planes)

    @abstractmethod
    def latents(self, fields: np.ndarray) -> np.ndarray:
        """What the decoder is given for (run, field): float32 (run, feature)."""

    @abstractmethod
    def excess(self, features: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """How much further the worst field's choice is than its nearest, relative: (run,)."""

    @cached_property
    def model_input(self) -> ModelInput:
        return ModelInput(self.input, self.first_tap, self.taps, self.edges)

    @cached_property
    def encoder_network(self) -> "Network":
        return _network(self.encoder_model, "encoder")

    @cached_property
    def decoder_network(self) -> "Network":
        return _network(self.decoder_model, "decoder")

    @property
    def rank(self) -> int:
        return self.layers

    @property
    def fewest_bits(self) -> int:
        return self.bits // self.layers

    @property
    def subband_edges(self) -> np.ndarray:
        return self.edges

    @property
    def rows(self) -> int:
        return self.model_input.rows

    @property
    def feature_count(self) -> int:
        return self.encoder_network.output_shape[0]

    def combine(self, h: np.ndarray) -> np.ndarray:
        return combine_antennas(h)

    def front_end(self, h: np.ndarray) -> np.ndarray:
        return self.model_input.planes(h)

    def encoder(self, planes: np.ndarray) -> np.ndarray:
        features = self.encoder_network.run(planes)
        if not np.isfinite(features).all():
            raise UnusableFrameError("The encoder gave NaN or infinity, so a frame has no index.")
        return features.astype(float)

    def features(self, h: np.ndarray, layers: int = 1) -> np.ndarray:
        return self.encoder(self.model_input.planes(h, layers))

    def encode(self, h: np.ndarray, widths: Widths = None) -> np.ndarray:
        layers = 1 if widths is None else len(widths)
        found = [self.search(self.features(each, layers)) for each in self._few_at_a_time(h)]
        return np.concatenate(found).reshape(len(h), -1)

    def regret(self, h: np.ndarray, fields: np.ndarray, widths: Widths = None) -> np.ndarray:
        layers = 1 if widths is None else len(widths)
        excess = self.excess(self.features(h, layers), fields.reshape(len(h) * layers, -1))
        return excess.reshape(len(h), layers).max(1)

    def decoded_planes(self, fields: np.ndarray) -> np.ndarray:
        planes = self.decoder_network.run(self.latents(fields))
        if not np.isfinite(planes).all():
            raise CbedgeError("The decoder gave NaN or infinity, so a report has no precoder.")
        return planes

    def precoders(self, fields: np.ndarray) -> np.ndarray:
        return self.model_input.spread(self.model_input.beams(self.decoded_planes(fields)))

    def decode(self, reports: Reports) -> np.ndarray:
        count = len(self.field_widths)
        if reports.fields.shape[1] == count:
            return super().decode(reports)
        sent = np.broadcast_to(reports.widths, reports.fields.shape)[:, ::count] > 0
        w = np.ones((*sent.shape, self.rows, self.antennas), np.complex64)
        fields = reports.fields.reshape(*sent.shape, count)[sent]
        w[sent] = self.model_input.beams(self.decoded_planes(fields))
        w = orthonormal(w)
        w[~sent] = 0
        return self.model_input.spread(w)

    def check_request(self, rank: int | None, bits: int | None, tracked: bool = False) -> None:
        if tracked:
            raise CbedgeError("Tracking needs a codebook of method gain, and this one is imported.")
        super().check_request(rank, bits)

    def report_widths(self, rank: int, bits: int) -> np.ndarray:
        """Each layer has the same bits, so a report may be shorter than it is allowed to be."""
        return np.array([self.field_widths] * rank)

    def on_grid(self, subcarriers: int) -> "ImportedScheme":
        if self.input == CHANNEL:
            raise CbedgeError(f"This network takes {self.subcarriers} subcarriers, and no others.")
        if subcarriers < self.rows:
            raise CbedgeError(f"{subcarriers} subcarriers are too few for {self.rows} rows.")
        edges = np.unique(-(-self.edges * subcarriers // self.subcarriers))
        first_tap = tap_on_grid(self.first_tap, self.subcarriers, subcarriers)
        taps = min(self.taps, subcarriers)
        return replace(self, subcarriers=subcarriers, first_tap=first_tap, taps=taps, edges=edges)

    def decoder_tables(self) -> dict[str, Any]:
        return {name: each for name, each in self.stored().items() if name != "encoder_model"}


def _network(model: np.ndarray, role: str) -> "Network":
    from cbedge.runtime.schemes.network import Network  # onnx is slow to import

    return Network(model.tobytes(), role)
