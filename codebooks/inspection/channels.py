"""A set of channels at a glance: enough to see whether it was read the right way round."""

from typing import Any

import numpy as np

from cbedge.codebooks.array_finder import find_array
from cbedge.codebooks.inspection.beams import along, in_rows
from cbedge.codebooks.inspection.findings import Findings, Picture
from cbedge.runtime.channels import Channels
from cbedge.runtime.frames import at_unit_scale, row_power, with_rx
from cbedge.runtime.frames.geometry import Geometry
from cbedge.runtime.frames.occupancy import cleared
from cbedge.runtime.frames.subbands import eigenvectors, subband_edges
from cbedge.runtime.limits import MAX_RANK

_PROFILE_SAMPLES = 512
_PROFILE_BYTES = 128 << 20
_SHOWN_ENERGY = 0.99
_FEWEST_SHOWN_TAPS = 32
# Leakage and timing put some energy before tap 0. The opposite sign puts most of it there.
_EARLY_ENERGY = 0.5


def inspect_channels(channels: Channels, array: str | None = None) -> Findings:
    """Power and blanks cover every sample; the other figures, some spread over the set.

    array: the BS array's axes, as `Geometry` reads them. By default they are found.
    """
    subcarriers, antennas = channels.frame_shape
    given = None if array is None else Geometry.parse(array, antennas)
    energies, used = [], np.zeros(subcarriers, bool)
    for frames in channels.chunks("Inspecting"):
        power = row_power(with_rx(cleared(frames))).mean(1)
        energies.append(power.sum(1))
        used |= power.any(0)
    energy = np.concatenate(energies)
    usable = np.flatnonzero(energy)
    figures: dict[str, Any] = {
        "reading": channels.reading,
        "axes": channels.layout.option,
        "samples": len(channels),
        "rx": channels.rx,
        "subcarriers": subcarriers,
        "antennas": antennas,
        "groups": len(channels.positions),
        "blank_samples": len(channels) - len(usable),
    }
    rows = [
        ("Channels", channels.sizes),
        ("Axes", f"--axes {figures['axes']}"),
        ("Independent positions", str(figures["groups"])),
        ("Blank samples", _count_with_first(energy == 0)),
    ]
    if not len(usable):
        return Findings(figures, rows, None)

    decibels = 10 * np.log10(energy[usable] / (used.sum() * antennas))
    least, median, greatest = np.percentile(decibels, [0, 50, 100]).tolist()
    most = min(_PROFILE_SAMPLES, channels.frame_shape.frames_in(_PROFILE_BYTES, channels.rx))
    h = at_unit_scale(with_rx(cleared(channels.take(usable[:: -(-len(usable) // most)]))))
    geometry = given or find_array(h)
    shares = _layer_shares(h) if channels.rx > 1 else None
    profile = _delay_angle_profile(h, geometry)
    tap, beam = (int(profile.sum(axis).argmax()) for axis in (1, 0))
    early = float(profile[subcarriers // 2 + 1 :].sum())
    figures |= {
        "empty_subcarriers": int((~used).sum()),
        "power_db": {"least": least, "median": median, "greatest": greatest},
        "array": str(geometry),
        "array_given": given is not None,
        "layer_shares": shares,
        "strongest_tap": tap,
        "strongest_beam": beam,
        "energy_before_tap_0": early,
    }
    hint = ": a timing offset, or the opposite sign (--conjugate)" * (early > _EARLY_ENERGY)
    rows += [
        ("Empty subcarriers", _count_with_first(~used)),
        ("Power per value", f"{least:.1f} to {greatest:.1f} dB, median {median:.1f}"),
        ("BS array", f"{geometry}, " + ("as given" if given else "its likeliest form (--array)")),
        ("Strongest", f"tap {tap}, beam {beam}{along(geometry)}"),
        ("Energy before tap 0", f"{early:.1%}{hint}"),
    ]
    if shares:
        rows.append(("Power in each layer", ", ".join(f"{share:.1%}" for share in shares)))
    return Findings(figures, rows, _picture(profile, f"Delay-angle profile{along(geometry)}"))


def _layer_shares(h: np.ndarray) -> list[float]:
    """The share of a subband's power in each eigenvector, mean over the subbands that have any."""
    _, rx, subcarriers, antennas = h.shape
    shares = eigenvectors(h, subband_edges(subcarriers), min(rx, antennas, MAX_RANK))[1]
    return (shares.sum((0, 2), dtype=float) / np.count_nonzero(shares[:, 0])).tolist()


def _delay_angle_profile(h: np.ndarray, array: Geometry) -> np.ndarray:
    """Mean share of a sample's energy in each (tap, beam): ifft over f, fft along the array."""
    cells = (np.abs(np.fft.fft(np.fft.ifft(frame, axis=1))) ** 2 for frame in in_rows(h, array))
    shares = [power.sum((0, 2), dtype=float) / power.sum(dtype=float) for power in cells]
    return np.mean(shares, axis=0)


def _picture(profile: np.ndarray, title: str) -> Picture:
    """Cut the profile to the taps that matter, with the last taps shown as negative delays."""
    taps, beams = profile.shape
    centred = np.fft.fftshift(profile, axes=0)
    tail = (1 - _SHOWN_ENERGY) / 2
    first, last = np.searchsorted(np.cumsum(centred.sum(1)), [tail, 1 - tail]).tolist()
    width = min(taps, max(last + 1 - first, _FEWEST_SHOWN_TAPS))
    first = min(first, taps - width)
    shown = centred[first : first + width].T
    return Picture(title, shown, beams, "delay in taps", first - taps // 2)


def _count_with_first(flags: np.ndarray, most: int = 6) -> str:
    numbers = np.flatnonzero(flags)
    listed = ", ".join(map(str, numbers[:most])) + ", ..." * (len(numbers) > most)
    return f"{len(numbers)} ({listed})" if listed else "0"
