"""What each scenario is set up with, and which changes to that it accepts."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames.geometry import Geometry
from cbedge.runtime.limits import MAX_RX, check_frame_shape, check_range

Chunk = tuple[np.ndarray, np.ndarray]  # complex64 (sample, slot, rx, subcarrier, antenna), km/h

MAX_SLOTS = 1000
# The ranges are narrow enough to catch GHz, MHz and ms given for Hz and seconds.
_RANGES = {
    "carrier": (0.5e9, 100e9, "Hz"),  # where TR 38.901 holds
    "bandwidth": (15e3, 2e9, "Hz"),
    "speed": (0, 500, "km/h"),
    "period": (1e-6, 0.64, "seconds"),
}


@dataclass(frozen=True)
class Setup:
    array: Geometry
    subcarriers: int = 128
    rx: int = 1
    carrier: float = 3.5e9
    bandwidth: float = 20e6
    slots: int | None = None
    period: float = 5e-3
    speed: float = 3.0
    outdoor_speed: float = 3.0

    @property
    def antennas(self) -> int:
        return math.prod(self.array.axes.values())

    @property
    def sample_shape(self) -> tuple[int, ...]:
        frame = (self.subcarriers, self.antennas)
        if self.slots:
            return (self.slots, self.rx, *frame)
        return (self.rx, *frame) if self.rx > 1 else frame


SHIPPED = ("cost2100-indoor", "munich")
_LINES = (*SHIPPED, "umi", "uma", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e")
DEFAULTS = {
    **dict.fromkeys(_LINES, Setup(Geometry({"h": 32}))),
    "dense-urban": Setup(
        Geometry({"p": 2, "h": 8, "v": 2}),
        subcarriers=52,  # one for each resource block
        rx=4,
        carrier=2e9,
        bandwidth=52 * 180e3,
        outdoor_speed=30.0,
    ),
}


def set_up(scenario: str, antennas: int | None, array: str | None, **options: Any) -> Setup:
    """The scenario's defaults, changed by those of `generate`'s options that are not None."""
    if scenario not in DEFAULTS:
        raise CbedgeError(f"There is no scenario {scenario!r}. Choose {', '.join(DEFAULTS)}.")
    given = {name: value for name, value in options.items() if value is not None}
    setup = replace(DEFAULTS[scenario], array=_array(scenario, antennas, array), **given)
    if scenario in SHIPPED:
        _check_shipped(scenario, setup, given)
    _check_values(setup, given)
    return replace(setup, outdoor_speed=setup.speed) if "speed" in given else setup


def _array(scenario: str, antennas: int | None, array: str | None) -> Geometry:
    default = DEFAULTS[scenario]
    if array is not None:
        ports = math.prod(map(int, re.findall(r"\d{1,6}", array))) * (1 + ("x" in array.lower()))
        return Geometry.parse(array, ports if antennas is None else antennas)
    if antennas in (None, default.antennas):
        return default.array
    if scenario not in _LINES:
        raise CbedgeError(
            f"{scenario} has a panel, {default.array}, so a number of antennas is not enough. "
            "Give the array, such as 2p,4h,2v."
        )
    return Geometry({"h": antennas})


def _check_shipped(scenario: str, setup: Setup, given: dict[str, Any]) -> None:
    refused = {
        "array": setup.array.axes.get("h", 1) != setup.antennas,
        "rx": setup.rx != 1,
        "bandwidth": setup.bandwidth != DEFAULTS[scenario].bandwidth,
        "carrier": "carrier" in given,
    }
    if names := [name for name, is_refused in refused.items() if is_refused]:
        raise CbedgeError(
            f"{scenario} is a fixed set: 20 MHz from a line to one antenna. "
            f"Leave out the {' and '.join(names)}, or choose a Sionna scenario such as umi."
        )


def _check_values(setup: Setup, given: dict[str, Any]) -> None:
    check_frame_shape(setup.subcarriers, setup.antennas)
    check_range("The number of UE antennas", setup.rx, MAX_RX)
    for name, (lowest, highest, unit) in _RANGES.items():
        if not lowest <= (value := getattr(setup, name)) <= highest:
            raise CbedgeError(
                f"The {name} must be from {lowest:g} to {highest:g} {unit}, not {value:g}."
            )
    if setup.slots is not None:
        check_range("The number of slots", setup.slots, MAX_SLOTS)
    elif given.keys() & {"speed", "period"}:
        raise CbedgeError("A speed or period shows only over time. Give the number of slots too.")
