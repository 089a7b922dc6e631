"""The BS's and the UE's antennas, as Sionna's TR 38.901 models take them."""

import math
from collections.abc import Callable

import numpy as np
import torch
from sionna.phy.channel.tr38901 import AntennaArray

from cbedge.runtime.frames.geometry import Geometry

Field = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]

# In dense-urban each port feeds a column of elements, which it steers below the horizon.
_COLUMN_ELEMENTS, _COLUMN_SPACING, _DOWNTILT = 4, 0.8, math.radians(12)


def ue_array(rx: int, carrier: float) -> AntennaArray:
    """A half-wavelength line of cross-polarised pairs, or if `rx` is odd of vertical elements."""
    if rx % 2:
        return AntennaArray(1, rx, "single", "V", "omni", carrier)
    return AntennaArray(1, rx // 2, "dual", "VH", "omni", carrier)


def bs_array(geometry: Geometry, carrier: float, tilted_columns: bool) -> AntennaArray:
    """Sector elements, vertical or at ±45°, half a wavelength apart unless they form columns."""
    rows, columns, polarisations = (geometry.axes.get(axis, 1) for axis in "vhp")
    slants = ("dual", "cross") if polarisations == 2 else ("single", "V")
    row_spacing = _COLUMN_ELEMENTS * _COLUMN_SPACING if tilted_columns else 0.5
    array = AntennaArray(rows, columns, *slants, "38.901", carrier, row_spacing)
    if tilted_columns:
        for element in [array.ant_pol1, *([array.ant_pol2] if polarisations == 2 else [])]:
            element.field = _column_field(element.field)
    return array


def port_order(array: AntennaArray, geometry: Geometry) -> np.ndarray:
    """Sionna's number for each of the geometry's ports. Rows count upwards."""
    _, across, up = array.ant_pos.numpy(force=True).T
    second = ~np.isin(np.arange(array.num_ant), array.ant_ind_pol1.numpy(force=True))
    places = {"h": across, "v": up, "p": second}
    return np.lexsort([places[axis] for axis in reversed(geometry.axes)])


def _column_field(element_field: Field) -> Field:
    """A column's field from its element's: far cheaper than simulating every element."""

    def field(zenith: torch.Tensor, azimuth: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        step = 2 * math.pi * _COLUMN_SPACING * (torch.cos(zenith) + math.sin(_DOWNTILT))
        heights = np.arange(_COLUMN_ELEMENTS) - (_COLUMN_ELEMENTS - 1) / 2
        factor = sum(torch.cos(step * height) for height in heights) / math.sqrt(_COLUMN_ELEMENTS)
        vertical, horizontal = element_field(zenith, azimuth)
        return vertical * factor, horizontal * factor

    return field
