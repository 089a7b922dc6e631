"""Holds an array's shape against what the user and the codebook ask for."""

from dataclasses import dataclass, replace

from cbedge.runtime.channels.guess import guess_axes
from cbedge.runtime.channels.layout import CSINET, CSINET_AXES, Layout, Names, Shape
from cbedge.runtime.channels.variables import Variable
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_AXES, MAX_RX, check_frame_shape


@dataclass(frozen=True)
class Request:
    """`given` has no axes if the user named none. A size is None where any will do."""

    given: Layout
    subcarriers: int | None
    antennas: int | None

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
        if 0 in shape:
            raise CbedgeError("is empty. Give a file with at least one sample.")
        if len(shape) > MAX_AXES:
            raise CbedgeError(f"has more than {MAX_AXES} axes. Fold some together.")
        if axes == (CSINET,):
            layout = replace(self.given, axes=_csinet_axes(variable), csinet=True)
        elif axes:
            layout = replace(self.given, axes=_checked_axes(variable, axes))
        else:
            sizes = self.subcarriers, self.antennas
            guessed = guess_axes(shape, variable.is_complex, variable.matlab, *sizes)
            layout = replace(self.given, axes=guessed)

        if layout.csinet or "delay" in layout.axes:
            taps, _ = replace(layout, fft_size=None).frame_shape(shape)
            layout = replace(layout, fft_size=layout.fft_size or self.subcarriers or taps)
            if layout.fft_order:
                raise CbedgeError("is in the delay domain. Drop --fft-order.")
            if layout.frame_shape(shape)[0] < taps:
                raise CbedgeError(f"has {taps} taps. Expand them to at least as many subcarriers.")
        elif layout.fft_size:
            raise CbedgeError(
                "has no delay axis for --fft-size to expand. If it holds delay taps, add "
                f"--axes {layout.option.replace('subcarrier', 'delay')}. If not, drop --fft-size."
            )
        self._check_sizes(layout, shape)
        return layout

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
