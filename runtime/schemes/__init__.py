"""The kinds of codebook: each one's tables, and the NumPy reference that defines its answer."""

from cbedge.runtime.schemes.cnn import CnnScheme
from cbedge.runtime.schemes.gain import GainScheme
from cbedge.runtime.schemes.imported import ClusteredScheme, ImportedScheme, UniformScheme
from cbedge.runtime.schemes.layers import LayersScheme
from cbedge.runtime.schemes.scheme import TIE, Scheme
from cbedge.runtime.schemes.stages import StagesScheme

# The one list of kinds. Files, the designer, the commands and the tests all follow it.
_DESIGNED: list[type[Scheme]] = [GainScheme, StagesScheme, LayersScheme, CnnScheme]
_IMPORTED: list[type[Scheme]] = [UniformScheme, ClusteredScheme]
KINDS = {each.kind: each for each in _DESIGNED + _IMPORTED}
METHODS = tuple(dict.fromkeys(each.method for each in _DESIGNED))

__all__ = [
    "KINDS",
    "METHODS",
    "TIE",
    "ClusteredScheme",
    "CnnScheme",
    "GainScheme",
    "ImportedScheme",
    "LayersScheme",
    "Scheme",
    "StagesScheme",
    "UniformScheme",
]
