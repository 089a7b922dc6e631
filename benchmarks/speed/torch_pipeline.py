"""Each method as a user would write it in torch: complex64 and float32, with a full search."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cbedge.benchmarks.speed.timing import Step
from cbedge.runtime.schemes import CnnScheme, GainScheme, Scheme
from cbedge.runtime.schemes.cnn import LEAKY_SLOPE, delay_basis

# A frame on the device to its index, int64 (1,), with no wait on the host.
Encoder = Callable[[Tensor], Tensor]


@singledispatch
def torch_encoder(scheme: Scheme, device: str) -> Encoder | None:
    """None for a kind that nobody would write in torch."""
    return None


@torch_encoder.register
def _cnn(scheme: CnnScheme, device: str) -> Encoder:
    basis = _table(delay_basis(scheme.subcarriers, scheme.first_tap), device)
    weight, bias = _table(scheme.conv_weight, device), _table(scheme.conv_bias, device)
    offsets = _table(scheme.centroids * scheme.centroid_scales[:, None], device)
    origin, penalties = _table(scheme.origin, device), _table(scheme.energies / 2, device)

    def encode(h: Tensor) -> Tensor:
        planes = torch.view_as_real(torch.fft.fft(basis @ h)).permute(2, 0, 1)
        image = 0.5 + planes / (2 * torch.linalg.vector_norm(planes))
        maps = functional.conv2d(image[None], weight, bias, padding=1)
        query = functional.leaky_relu(maps, LEAKY_SLOPE).flatten() - origin
        return torch.addmv(penalties, offsets, query, alpha=-1).argmin(0, keepdim=True)

    return encode


@torch_encoder.register
def _gain(scheme: GainScheme, device: str) -> Encoder:
    beams = _table(scheme.beams, device)

    def encode(h: Tensor) -> Tensor:
        unit = functional.normalize(h, dim=1, eps=1e-18)
        gains = torch.linalg.vecdot(beams, beams @ (unit.T @ unit.conj())).real
        return gains.argmax(0, keepdim=True)

    return encode


def torch_contenders(scheme: Scheme, device: str) -> dict[str, Step]:
    """NumPy frame in to index out: eager, and on a GPU also replayed as a CUDA graph."""
    torch.backends.cudnn.allow_tf32 = False  # it would change indices
    encode = torch_encoder(scheme, device)
    if encode is None:
        return {}
    staged = torch.ones(scheme.frame_shape, dtype=torch.complex64, pin_memory=device == "cuda")
    staged_array, h = staged.numpy(), staged.to(device, copy=True)

    def contender(run: Callable[[], Tensor]) -> Step:
        def step(frame: np.ndarray) -> int:
            np.copyto(staged_array, frame)
            h.copy_(staged, non_blocking=True)
            return int(run())

        return step

    contenders = {"torch": contender(lambda: encode(h))}
    if device == "cuda":
        contenders["torch, CUDA graph"] = contender(_as_graph(encode, h))
    return contenders


def _as_graph(encode: Encoder, h: Tensor) -> Callable[[], Tensor]:
    # Libraries set themselves up on first use, which a capture forbids.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            encode(h)
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        index = encode(h)

    def replay() -> Tensor:
        graph.replay()
        return index

    return replay


def _table(array: np.ndarray, device: str) -> Tensor:
    dtype = np.complex64 if array.dtype.kind == "c" else np.float32
    return torch.from_numpy(array.astype(dtype)).to(device)
