"""A set of channels at a glance: enough to see whether it was read the right way round."""

from typing import Any

import numpy as np

from cbedge.codebooks.inspection.findings import Findings, Picture
from cbedge.runtime.channels import Channels
from cbedge.runtime.metrics import occupied, row_power

_PROFILE_SAMPLES = 512
_PROFILE_VALUES = 1 << 24
_SHOWN_ENERGY = 0.99
_FEWEST_SHOWN_TAPS = 32
# Leakage and timing put some energy before tap 0. The opposite sign puts most of it there.
_EARLY_ENERGY = 0.5


def inspect_channels(channels: Channels) -> Findings:
    """Power and blanks cover every sample; the delay-angle profile, some spread over the set."""
    subcarriers, antennas = channels.frame_shape
    energies, used = [], np.zeros(subcarriers, bool)
    for frames in channels.chunks("Inspecting"):
        power = row_power(frames)
        energies.append(power.sum(1))
        used |= occupied(power).any(0)
    energy = np.concatenate(energies)
    usable = np.flatnonzero(energy)
    figures: dict[str, Any] = {
        "reading": channels.reading,
        "axes": channels.layout.option,
        "samples": len(channels),
        "subcarriers": subcarriers,
        "antennas": antennas,
        "groups": len(np.unique(channels.groups)),
        "blank_samples": len(channels) - len(usable),
    }
    rows = [
        ("Channels", channels.sizes),
        ("Axes", f"--axes {figures['axes']}"),
        ("Independent groups", str(figures["groups"])),
        ("Blank samples", _count_with_first(energy == 0)),
    ]
    if not len(usable):
        return Findings(figures, rows, None)

    decibels = 10 * np.log10(energy[usable] / (used.sum() * antennas))
    least, median, greatest = np.percentile(decibels, [0, 50, 100]).tolist()
    profile = _delay_angle_profile(channels, usable)
    tap, beam = (int(profile.sum(axis).argmax()) for axis in (1, 0))
    early = float(profile[subcarriers // 2 + 1 :].sum())
    figures |= {
        "empty_subcarriers": int((~used).sum()),
        "power_db": {"least": least, "median": median, "greatest": greatest},
        "strongest_tap": tap,
        "strongest_beam": beam,
        "energy_before_tap_0": early,
    }
    hint = ": a timing offset, or the opposite sign (--conjugate)" * (early > _EARLY_ENERGY)
    rows += [
        ("Empty subcarriers", _count_with_first(~used)),
        ("Power per value", f"{least:.1f} to {greatest:.1f} dB, median {median:.1f}"),
        ("Strongest", f"tap {tap}, beam {beam}"),
        ("Energy before tap 0", f"{early:.1%}{hint}"),
    ]
    return Findings(figures, rows, _picture(profile))


def _delay_angle_profile(channels: Channels, usable: np.ndarray) -> np.ndarray:
    """Mean share of a sample's energy in each (tap, beam): ifft over f, fft over antennas."""
    most = max(1, min(_PROFILE_SAMPLES, _PROFILE_VALUES // int(np.prod(channels.frame_shape))))
    chosen = usable[:: -(-len(usable) // most)]
    profile = np.zeros(channels.frame_shape)
    for sample in chosen:
        (frame,) = channels.read(sample, sample + 1).astype(np.complex128)
        power = np.abs(np.fft.fft(np.fft.ifft(frame, axis=0), axis=1)) ** 2
        profile += power / power.sum()
    return profile / len(chosen)


def _picture(profile: np.ndarray) -> Picture:
    """Cut the profile to the taps that matter, with the last taps shown as negative delays."""
    taps, antennas = profile.shape
    centred = np.fft.fftshift(profile, axes=0)
    tail = (1 - _SHOWN_ENERGY) / 2
    first, last = np.searchsorted(np.cumsum(centred.sum(1)), [tail, 1 - tail]).tolist()
    width = min(taps, max(last + 1 - first, _FEWEST_SHOWN_TAPS))
    first = min(first, taps - width)
    shown = centred[first : first + width].T
    return Picture("Delay-angle profile", shown, antennas, "delay in taps", first - taps // 2)


def _count_with_first(flags: np.ndarray, most: int = 6) -> str:
    numbers = np.flatnonzero(flags)
    listed = ", ".join(map(str, numbers[:most])) + ", ..." * (len(numbers) > most)
    return f"{len(numbers)} ({listed})" if listed else "0"
