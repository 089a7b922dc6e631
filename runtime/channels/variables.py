"""The entries of a channel file, and which of them holds the channels."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cbedge.runtime.channels.layout import CSINET_AXES, Shape, is_complex
from cbedge.runtime.channels.stored import Parts, Stored
from cbedge.runtime.errors import CbedgeError

_MOST_LISTED = 24
_PART_WORDS = {"real": ("imag", "imaginary"), "re": ("im",), "r": ("i",), "i": ("q",)}


@dataclass(frozen=True)
class Variable:
    """An entry of a file. `open` is None for what is not a numeric array, and `kind` says why."""

    name: str
    shape: Shape = ()
    dtype: np.dtype | None = None
    open: Callable[[], Stored] | None = None
    kind: str = ""
    matlab: bool = False

    @property
    def is_complex(self) -> bool:
        return self.dtype is not None and is_complex(self.dtype)

    @property
    def is_csinet_shaped(self) -> bool:
        return not self.is_complex and self.shape[1:] in CSINET_AXES

    @property
    def label(self) -> str:
        return self.name if self.name.isprintable() else ascii(self.name)

    def __str__(self) -> str:
        if self.open is None:
            return f"{self.label} ({self.kind})".lstrip()
        return f"{self.label} {'complex' if self.is_complex else 'real'} {self.shape}".lstrip()


def array_variable(
    name: str, shape: Shape, dtype: np.dtype, open: Callable[[], Stored], matlab: bool = False
) -> Variable:
    if is_complex(dtype) or dtype.kind in "fiu":
        return Variable(name, shape, dtype, open, matlab=matlab)
    return Variable(name, kind="Python objects or cells" if dtype.hasobject else "not numbers")


def choose_variable(
    path: Path, variables: list[Variable], name: str | None, may_fit: Callable[[Variable], bool]
) -> Variable:
    """The variable that the user named, or else the only one that can be the channels."""
    if name is not None and [each.name for each in variables] != [""]:  # a .npy has no names
        named = [_named(path, variables, each) for each in name.split(",", 1)]
        if len(named) == 2:
            return _joined(path, *named)
        pairs = [pair for pair in _pairs(variables) if named[0] in pair]
        return _joined(path, *pairs[0]) if pairs else named[0]
    pairs = _pairs(variables)
    arrays = [each for each in variables if each.open and not any(each in pair for pair in pairs)]
    arrays += [_joined(path, *pair) for pair in pairs]
    candidates = arrays if len(variables) == 1 else list(filter(_may_be_channels, arrays))
    # Positions of 2,048 users have CsiNet's shape too.
    flat = [each for each in candidates if each.is_csinet_shaped and 2 not in each.shape[1:]]
    candidates = [each for each in candidates if each not in flat or "HT" in each.name] or flat
    if not candidates:
        raise CbedgeError(
            f"{path} has no array of channels. It holds {_listing(variables)}. Give a file with a "
            "complex array or an axis of length 2 for its parts, or add --variable REAL,IMAG."
        )
    candidates = list(filter(may_fit, candidates)) or candidates
    candidates.sort(key=lambda each: (not each.is_complex, -math.prod(each.shape), each.name))
    if len(candidates) > 1:
        raise CbedgeError(
            f"{path} holds several arrays that may be channels: {_listing(candidates)}. "
            f"Choose one, for example with --variable {candidates[0].label}."
        )
    return candidates[0]


def _named(path: Path, variables: list[Variable], name: str) -> Variable:
    wanted = name.strip("/ ")
    named = [each for each in variables if wanted in (each.name, each.name.replace("/", "."))]
    if not named:
        raise CbedgeError(
            f"{path} has no variable {name!r}. It holds {_listing(variables)}. "
            "Give one of those to --variable."
        )
    if named[0].open is None:
        raise CbedgeError(f"{path}: {named[0]} cannot be read. Choose an array of numbers.")
    return named[0]


def _pairs(variables: list[Variable]) -> list[tuple[Variable, Variable]]:
    """Real arrays of one shape whose names differ as H_real and H_imag do, or HRe and HIm."""
    real = {each.name.lower(): each for each in variables if each.open and not each.is_complex}
    found = (
        (each, real.get(name[: match.start()] + other + name[match.end() :]))
        for name, each in real.items()
        for word, others in _PART_WORDS.items()
        for match in re.finditer(word, name)
        for other in others
    )
    return [(first, second) for first, second in found if second and first.shape == second.shape]


def _joined(path: Path, real: Variable, imaginary: Variable) -> Variable:
    if real.is_complex or imaginary.is_complex or real.shape != imaginary.shape:
        raise CbedgeError(
            f"{path}: {real} and {imaginary} are not two parts of one array. Give --variable one "
            "array, or two real ones of one shape."
        )
    first, second = real.open, imaginary.open
    assert first and second
    name = f"{real.name},{imaginary.name}"
    return replace(real, name=name, dtype=np.dtype(complex), open=lambda: Parts(first(), second()))


def _may_be_channels(variable: Variable) -> bool:
    long_axes = sum(length > 1 for length in variable.shape)
    if variable.is_complex:
        return long_axes >= 2
    return variable.is_csinet_shaped or (2 in variable.shape and long_axes >= 3)


def _listing(variables: list[Variable]) -> str:
    listed = [str(each) for each in variables[:_MOST_LISTED]]
    if len(variables) > _MOST_LISTED:
        listed.append(f"{len(variables) - _MOST_LISTED} more")
    return ", ".join(listed) or "nothing"
