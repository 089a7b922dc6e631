"""The kinds of codebook: each one's tables, and the NumPy reference that defines its answer."""

from cbedge.runtime.schemes.cnn import CnnScheme
from cbedge.runtime.schemes.gain import GainScheme
from cbedge.runtime.schemes.layers import LayersScheme
from cbedge.runtime.schemes.scheme import TIE, Scheme
from cbedge.runtime.schemes.stages import StagesScheme

# The one list of kinds. Files, the designer, the commands and the tests all follow it.
KINDS: dict[str, type[Scheme]] = {
    each.kind: each for each in (GainScheme, StagesScheme, LayersScheme, CnnScheme)
}
METHODS = tuple(dict.fromkeys(each.method for each in KINDS.values()))

__all__ = [
    "KINDS",
    "METHODS",
    "TIE",
    "CnnScheme",
    "GainScheme",
    "LayersScheme",
    "Scheme",
    "StagesScheme",
]
