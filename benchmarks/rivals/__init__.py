"""The feedback schemes that a codebook is measured against. Only CsiNet needs torch."""

from cbedge.benchmarks.rivals.dft import SubcarrierDft, WidebandDft
from cbedge.benchmarks.rivals.etype2 import EnhancedTypeTwo, etype2_bits, etype2_precoders
from cbedge.benchmarks.rivals.subbands import Subbands
from cbedge.benchmarks.rivals.type1 import TypeOne, type1_precoders
from cbedge.runtime.frames.geometry import Geometry

__all__ = [
    "EnhancedTypeTwo",
    "Geometry",
    "Subbands",
    "SubcarrierDft",
    "TypeOne",
    "WidebandDft",
    "etype2_bits",
    "etype2_precoders",
    "type1_precoders",
]
