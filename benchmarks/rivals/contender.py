"""What the rate benchmark scores: anything that turns a channel into bits, and bits into beams."""

from abc import ABC, abstractmethod

import numpy as np

from cbedge.runtime import UE
from cbedge.runtime.report import Reports


class Contender(ABC):
    """A feedback scheme, UE and BS. All that passes between them is in the `Reports`."""

    name: str
    family: str  # contenders of one family form one curve of SGCS against bits
    bits: int  # the longest report

    @abstractmethod
    def encode(self, h: np.ndarray) -> Reports:
        """h: complex64 (sample, subcarrier, antenna), none blank."""

    @abstractmethod
    def decode(self, reports: Reports) -> np.ndarray:
        """Complex64 (sample, subcarrier, antenna) with unit-norm rows, whatever bits arrive."""


class CodebookContender(Contender):
    """A cbedge codebook, through the same `UE` and decoder that a deployment runs."""

    def __init__(self, ue: UE, name: str | None = None) -> None:
        self.ue = ue
        self.family, self.bits = ue.codebook.method, ue.bits
        self.name = name or self.family

    def encode(self, h: np.ndarray) -> Reports:
        return self.ue.report_batch(h)

    def decode(self, reports: Reports) -> np.ndarray:
        return self.ue.codebook.scheme.precoders(reports.fields)
