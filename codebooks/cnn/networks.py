"""The paper's CNN1 and CNN2, which it takes from CsiNet.

Both work on images, 0.5 + x / 2, of unit-norm delay-angle planes x: (sample, 2, tap, angle).
"""

import numpy as np
import torch
from torch import Tensor, nn

from cbedge.runtime.schemes.cnn import LEAKY_SLOPE


def to_image(planes: Tensor) -> Tensor:
    return 0.5 + planes / 2


def to_planes(image: Tensor) -> Tensor:
    return 2 * image - 1


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel_size=3, padding=1)


def _pass_through(conv: nn.Conv2d, gain: float = 1, bias: float = 0) -> None:
    assert conv.bias is not None
    nn.init.dirac_(conv.weight).mul_(gain)
    conv.bias.fill_(bias)


class Encoder(nn.Module):
    """CNN1: one convolution from 2 maps to 2, batch norm and LeakyReLU. It compresses nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = _conv(2, 2)
        self.norm = nn.BatchNorm2d(2)

    def forward(self, image: Tensor) -> Tensor:
        return nn.functional.leaky_relu(self.norm(self.conv(image)), LEAKY_SLOPE).flatten(1)

    @torch.no_grad()
    def start_as_identity(self, image: Tensor) -> None:
        """Set the batch norm to undo itself on images like these."""
        _pass_through(self.conv)
        variance, mean = torch.var_mean(image, dim=(0, 2, 3))
        self.norm.weight.copy_((variance + self.norm.eps).sqrt())
        self.norm.bias.copy_(mean)
        self.norm.running_mean, self.norm.running_var = mean, variance

    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The convolution's weight (2, 2, 3, 3) and bias (2,) with the batch norm folded in."""
        conv = nn.utils.fuse_conv_bn_eval(self.conv.eval(), self.norm.eval())
        assert conv.bias is not None
        return conv.weight.numpy(force=True).copy(), conv.bias.numpy(force=True).copy()


class RefineNet(nn.Module):
    """CsiNet's residual block: convolutions to 8, 16 and 2 maps. It starts as the identity."""

    def __init__(self) -> None:
        super().__init__()
        last_norm = nn.BatchNorm2d(2)
        nn.init.zeros_(last_norm.weight)
        self.residual = nn.Sequential(
            _conv(2, 8),
            nn.BatchNorm2d(8),
            nn.LeakyReLU(LEAKY_SLOPE, inplace=True),
            _conv(8, 16),
            nn.BatchNorm2d(16),
            nn.LeakyReLU(LEAKY_SLOPE, inplace=True),
            _conv(16, 2),
            last_norm,
        )

    def forward(self, image: Tensor) -> Tensor:
        return nn.functional.leaky_relu(image + self.residual(image), LEAKY_SLOPE)


class Decoder(nn.Module):
    """CNN2: a fully connected layer, two RefineNet blocks, a convolution and a sigmoid.

    All that follows the fully connected layer starts near the identity.
    """

    def __init__(self, features: int, taps: int, antennas: int) -> None:
        super().__init__()
        self.image_shape = (2, taps, antennas)
        self.dense = nn.Linear(features, 2 * taps * antennas)
        last = _conv(2, 2)
        with torch.no_grad():
            _pass_through(last, gain=4, bias=-2)  # sigmoid(4y - 2) is close to y near 0.5
        self.refine = nn.Sequential(RefineNet(), RefineNet(), last, nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        image = self.dense(features).unflatten(1, self.image_shape)
        return self.refine(image.contiguous(memory_format=torch.channels_last))


class Autoencoder(nn.Module):
    """CNN1 then CNN2, from planes to planes, started near the identity for planes like `sample`.

    From a random start, ten epochs reach only about -4 dB NMSE; this start is below -20 dB.
    """

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        _, _, taps, antennas = sample.shape
        self.encoder = Encoder()
        self.encoder.start_as_identity(to_image(sample))
        self.decoder = Decoder(2 * taps * antennas, taps, antennas)
        nn.init.eye_(self.decoder.dense.weight)
        nn.init.zeros_(self.decoder.dense.bias)

    def encode(self, planes: Tensor) -> Tensor:
        return self.encoder(to_image(planes))

    def decode(self, features: Tensor) -> Tensor:
        return to_planes(self.decoder(features))

    def forward(self, planes: Tensor) -> Tensor:
        return self.decode(self.encode(planes))
