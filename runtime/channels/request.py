"""Holds an array against what the user and the codebook ask for."""

from dataclasses import dataclass, replace

from cbedge.runtime.channels.glimpse import Glimpse
from cbedge.runtime.channels.guess import rank_readings
from cbedge.runtime.channels.layout import CSINET, CSINET_AXES, Layout, Names, Shape
from cbedge.runtime.channels.offsets import is_sparse
from cbedge.runtime.channels.stored import Stored
from cbedge.runtime.channels.variables import Variable
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_ANTENNAS, MAX_AXES, MAX_RX, MAX_SUBCARRIERS, check_frame_shape


@dataclass(frozen=True)
class Request:
    """`given` has no axes if the user named none. A size is None where any will do."""

    given: Layout
    subcarriers: int | None
    antennas: int | None
    offset: float | None
    asks_eigenvectors: bool

    def may_fit(self, variable: Variable) -> bool:
        """False only for an array that these options or sizes rule out."""
        if not self.given.axes:
            sizes = {self.subcarriers, self.antennas} - {None, 1}
            return variable.is_csinet_shaped or sizes <= set(variable.shape)
        try:
            self.layout(variable, self.given.axes)
        except CbedgeError:
            return False
        return True

    def layout(self, variable: Variable, axes: Names) -> Layout:
        """Raises a `CbedgeError` whose text follows the variable's name and shape."""
        shape = variable.shape
        named = _csinet_axes(variable) if axes == (CSINET,) else _checked_axes(variable, axes)
        layout = replace(self.given, axes=named)
        if CSINET in named or "delay" in named:
            taps, _ = replace(layout, fft_size=None).frame_shape(shape)
            layout = replace(layout, fft_size=layout.fft_size or self.subcarriers or taps)
            if layout.fft_order:
                raise CbedgeError("is in the delay domain. Drop --fft-order.")
            if layout.frame_shape(shape)[0] < taps:
                raise CbedgeError(f"has {taps} taps. Expand them to at least as many subcarriers.")
        elif layout.fft_size:
            raise CbedgeError(
                "has no delay axis for --fft-size to expand. Drop --fft-size, or if it holds "
                f"delay taps, add --axes {layout.option.replace('subcarrier', 'delay')}."
            )
        self._check_sizes(layout, shape)
        return layout

    def settle(self, variable: Variable, stored: Stored) -> Layout:
        """The layout, with what the user left open taken from the values. Raises as `layout`."""
        if 0 in variable.shape or not variable.shape:
            raise CbedgeError("is empty. Give a file with at least one sample.")
        if len(variable.shape) > MAX_AXES:
            raise CbedgeError(f"has more than {MAX_AXES} axes. Fold some together.")
        glimpse = Glimpse(stored, self.offset)
        layout = self.layout(variable, self.given.axes or self._guess(variable, glimpse))
        row, reim = layout.positions("antenna"), next(iter(layout.positions("reim")), None)
        if self.asks_eigenvectors and row and glimpse.has_unit_rows(row, reim):
            raise CbedgeError(
                "has unit norm in every row. Add --eigenvectors if the rows are precoders, or "
                "--no-eigenvectors if they are channels. To score them, bench rate has --precoders."
            )
        return replace(layout, offset=glimpse.offset)

    def _guess(self, variable: Variable, glimpse: Glimpse) -> Names:
        shape = variable.shape
        if variable.is_csinet_shaped and (len(shape) == 2 or is_sparse(glimpse.patches()[0])):
            if glimpse.offset:
                return (CSINET,)
            raise CbedgeError("is like CsiNet's HT without its 0.5. If so, add --axes csinet.")
        if not glimpse.reim_axes:
            raise CbedgeError(
                "is real, with no axis of length 2 for real and imaginary parts. Save complex "
                "channels, or name both parts with --variable REAL,IMAG."
            )
        ranked, settled = rank_readings(glimpse, variable.matlab, self.subcarriers, self.antennas)
        if settled:
            return ranked[0]
        if not ranked:
            raise CbedgeError(self._no_fit())
        sizes = {",".join(axes): Layout(axes).frame_shape(shape) for axes in ranked[:3]}
        choices = (f"--axes {axes} (frames of {k} x {a})" for axes, (k, a) in sizes.items())
        raise CbedgeError(f"does not settle its axes. The likeliest first: {' or '.join(choices)}.")

    def _no_fit(self) -> str:
        if self.subcarriers:
            return (
                f"does not fit the codebook, which is for {self.subcarriers} subcarriers and "
                f"{self.antennas} antennas. Use a codebook designed for this shape, or name the "
                "axes with --axes. For the same band on another grid, give run --subcarriers."
            )
        if self.antennas:
            return f"has no axis of {self.antennas} antennas. Check --antennas, or give --axes."
        return (
            f"has no two axes for at most {MAX_SUBCARRIERS} subcarriers and {MAX_ANTENNAS} "
            "antennas. Save it as (sample, subcarrier, antenna), within those limits."
        )

    def _check_sizes(self, layout: Layout, shape: Shape) -> None:
        subcarriers, antennas = layout.frame_shape(shape)
        found = f"gives {subcarriers} subcarriers and {antennas} antennas as {layout.describe()}"
        if self.subcarriers and (subcarriers, antennas) != (self.subcarriers, self.antennas):
            raise CbedgeError(
                f"{found}, but the codebook is for {self.subcarriers} and {self.antennas}. "
                "Check --axes, or use a codebook designed for this shape."
            )
        if self.antennas not in (None, antennas):
            raise CbedgeError(f"{found}, not {self.antennas} antennas. Check --axes.")
        try:
            check_frame_shape(subcarriers, antennas)
        except CbedgeError as error:
            raise CbedgeError(f"{found}. {error} Check --axes.") from None
        if (rx := layout.length(shape, "rx")) > MAX_RX:
            raise CbedgeError(
                f"gives {rx} UE antennas as {layout.describe()}, and the most is {MAX_RX}. If they "
                f"are separate channels, give --axes {layout.option.replace('rx', 'sample')}."
            )


def _checked_axes(variable: Variable, axes: Names) -> Names:
    shape = variable.shape
    named = axes[: len(shape)] if variable.matlab else axes  # MATLAB drops trailing ones
    if len(named) != len(shape) or "reim" in axes[len(shape) :]:
        raise CbedgeError(f"has {len(shape)} axes, but --axes names {len(axes)}. Name each one.")
    if variable.is_complex and "reim" in named:
        raise CbedgeError("is complex already. Take reim out of --axes.")
    if not variable.is_complex and ("reim" not in named or shape[named.index("reim")] != 2):
        raise CbedgeError("needs an axis of length 2 for its two parts. Name it reim in --axes.")
    return named


def _csinet_axes(variable: Variable) -> Names:
    if not variable.is_csinet_shaped:
        raise CbedgeError("is not CsiNet's real (N, 2048) or (N, 2, 32, 32). Check --axes.")
    return CSINET_AXES[variable.shape[1:]]
