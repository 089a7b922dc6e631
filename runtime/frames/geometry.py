"""The BS array's form: its axes, and the order of its ports."""

import math
import re
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cbedge.runtime.errors import CbedgeError

_STEERING_STEPS = 8  # between neighbouring DFT beams


def dft_beams(antennas: int, count: int) -> np.ndarray:
    """w[k, a] = exp(j 2 pi k a / count) / sqrt(antennas): complex64 (count, antenna)."""
    turns = np.outer(np.arange(count), np.arange(antennas)) / count
    return (np.exp(2j * np.pi * turns) / np.sqrt(antennas)).astype(np.complex64)


@dataclass(frozen=True)
class Geometry:
    """The array's axes and their sizes, from the slowest-running in port order to the fastest.

    An axis is "h" (horizontal), "v" (vertical) or "p" (polarisation).
    """

    axes: dict[str, int]

    @classmethod
    def parse(cls, text: str | None, antennas: int) -> "Geometry":
        """Read "2p,8h,2v", or "8x2" for that (N1, N2) in the standard's order. None is a line."""
        spelled = f"{antennas}h" if text is None else text.lower().replace(" ", "")
        spelled = re.sub(r"^(\d+)x(\d+)$", r"2p,\1h,\2v", spelled)
        parts = [re.fullmatch(r"([1-9]\d{0,5})([hvp])", part) for part in spelled.split(",")]
        axes = {part[2]: int(part[1]) for part in parts if part}
        if len(axes) != len(parts) or axes.get("p", 1) > 2:
            raise CbedgeError(
                f"Cannot read the array {text!r}. List its axes from the slowest in port order to "
                "the fastest, as in 32h, 4v,8h or 2p,8h,2v (horizontal, vertical, polarisations)."
            )
        if (ports := math.prod(axes.values())) != antennas:
            raise CbedgeError(
                f"The array {cls(axes)} has {ports} ports, but the channels have {antennas}. "
                f"Give axes whose sizes multiply to {antennas}, such as {antennas}h."
            )
        return cls(axes)

    def __str__(self) -> str:
        return ",".join(f"{size}{axis}" for axis, size in self.axes.items())

    def nearest_steering(self, beams: np.ndarray) -> np.ndarray:
        """For each beam, the phases most like its own that are linear along every axis."""
        sizes = list(self.axes.values())
        grid = [_STEERING_STEPS * size if size > 1 else 1 for size in sizes]
        nearest = [
            np.abs(np.fft.fftn(w.reshape(sizes), grid, range(len(grid)))).argmax() for w in beams
        ]
        turns = np.transpose(np.unravel_index(nearest, grid)) / grid
        return np.exp(2j * np.pi * turns @ np.indices(sizes).reshape(len(sizes), -1)).astype("c8")

    def beam_basis(self) -> np.ndarray:
        """Each polarisation's orthonormal DFT beams: complex64 (polarisation, beam, antenna)."""
        sizes = list(self.axes.values())
        factors = [np.eye(n) if axis == "p" else dft_beams(n, n) for axis, n in self.axes.items()]
        basis = reduce(np.kron, factors).astype(np.complex64).reshape(*sizes, -1)
        if "p" in self.axes:
            basis = np.moveaxis(basis, list(self.axes).index("p"), 0)
        return basis.reshape(self.axes.get("p", 1), -1, basis.shape[-1])

    def dft_grid(self, bits: int) -> np.ndarray:
        """2**bits beams, complex64 (beam, antenna). Each bit goes to the coarsest axis."""
        sizes = [size for size in self.axes.values() if size > 1] or [1]
        counts = np.ones(len(sizes), int)
        for _ in range(bits):
            counts[(counts / sizes).argmin()] *= 2
        return reduce(np.kron, map(dft_beams, sizes, counts))
