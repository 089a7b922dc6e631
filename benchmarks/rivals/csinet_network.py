"""CsiNet (Wen, Shih and Jin, 2018), with a quantiser between its encoder and its decoder."""

from typing import Any

import torch
from torch import Tensor, nn

from cbedge.codebooks.cnn.networks import Decoder, Encoder, RefineNet, to_image, to_planes

_CODE_SPREAD = 0.5  # before tanh, where uniform levels then suit a Gaussian


class CsiNet(nn.Module):
    """Planes to `values` numbers of `width` bits each, and back to planes."""

    centre: Tensor

    def __init__(self, taps: int, antennas: int, values: int, width: int) -> None:
        super().__init__()
        self.values, self.width = values, width
        self.encoder = Encoder()
        # Part of the dense layer's bias. Held apart, it keeps Adam's steps from adding up.
        self.register_buffer("centre", torch.zeros(2 * taps * antennas))
        self.compress = nn.Linear(2 * taps * antennas, values)
        self.decoder = Decoder(values, taps, antennas)
        self._blocks = [part for part in self.decoder.refine if isinstance(part, RefineNet)]
        for block in self._blocks:
            # Zeros round an image near 0.5 make edges that drown the channel, and slow learning.
            block.residual[0].padding_mode = "circular"  # type: ignore[assignment]

    def encode(self, planes: Tensor) -> Tensor:
        """(sample, value), between -1 and 1."""
        return torch.tanh(self.compress(self.encoder(to_image(planes)) - self.centre))

    def decode(self, code: Tensor) -> Tensor:
        return to_planes(self.decoder(code))

    def forward(self, planes: Tensor) -> Tensor:
        return self.decode(self._quantised(self.encode(planes)))

    @torch.no_grad()
    def start_linear(self, planes: Tensor, components: Tensor) -> None:
        """Start as a transform coder, which a random start takes hundreds of epochs to match.

        The encoder projects on to a random mix of the leading principal `components`, (feature,
        component), so that every value is about Gaussian. The decoder is its least-squares fit.
        """
        self.encoder.start_as_identity(to_image(planes))
        images = to_image(planes).flatten(1)
        self.centre.copy_(images.mean(0))
        images -= self.centre
        components = components[:, : self.values]
        mix = nn.init.orthogonal_(torch.empty(components.shape[1], self.values))
        projected = images @ (components @ mix)
        scales = _CODE_SPREAD / projected.std(0, correction=0).clamp(min=1e-6)
        self.compress.weight.copy_((components @ mix * scales).T)
        self.compress.bias.zero_()

        code = self._quantised(torch.tanh(projected * scales))
        offset = code.mean(0)
        code -= offset
        weight = torch.linalg.solve(code.T @ code + torch.eye(self.values), code.T @ images).T
        self.decoder.dense.weight.copy_(weight)
        self.decoder.dense.bias.copy_(self.centre - weight @ offset)

    def parameter_groups(self, pace: float) -> list[dict[str, Any]]:
        """Adam's rates, times `pace`: quick where the start is random, slow where fitted."""
        rates = dict.fromkeys(self.parameters(), 1e-4)
        for dense in (self.compress, self.decoder.dense):
            rates |= dict.fromkeys(dense.parameters(), 4e-3 * dense.weight.std().item())
        for block in self._blocks:
            *convolutions, last_scale, _ = block.parameters()
            rates |= dict.fromkeys(convolutions, 3e-2) | {last_scale: 1e-3}
        return [{"params": [weights], "lr": pace * rate} for weights, rate in rates.items()]

    def _quantised(self, code: Tensor) -> Tensor:
        """The middle of each value's cell, with a straight-through gradient."""
        exact = (code + 1) * 2 ** (self.width - 1) - 0.5
        levels = exact.detach().round().clamp(0, 2**self.width - 1) + (exact - exact.detach())
        return (levels + 0.5) / 2 ** (self.width - 1) - 1


class Half(nn.Module):
    """CsiNet's `encode` or its `decode`, as a module to import."""

    def __init__(self, network: CsiNet, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, x: Tensor) -> Tensor:
        return getattr(self.network, self.name)(x)


def principal_components(planes: Tensor, count: int) -> Tensor:
    """At most `count` orthonormal columns, (feature, component), the strongest first."""
    points = planes.flatten(1)
    return torch.pca_lowrank(points, min(count, *points.shape), niter=3)[2]


def dissimilarity(output: Tensor, planes: Tensor) -> Tensor:
    """1 - SGCS of each sample, across the band. The DFT over antennas changes no cosine."""
    guess, truth = (
        torch.fft.fft(torch.complex(x[:, 0], x[:, 1]), n=2 * x.shape[2], dim=1)
        for x in (output, planes)
    )
    overlap = _power((guess.conj() * truth).sum(2, keepdim=True))
    return 1 - (overlap / (_power(guess) * _power(truth) + 1e-12)).mean(1)


def _power(rows: Tensor) -> Tensor:
    return torch.view_as_real(rows).square().sum((2, 3))
