"""A codebook at a glance: how it was made, how it scored, and where its beams point."""

import json
import random
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cbedge.codebooks.inspection.beams import along, beam_axis, in_rows
from cbedge.codebooks.inspection.findings import Findings, Picture
from cbedge.runtime.bs import BS
from cbedge.runtime.codebook import HEADER, Codebook
from cbedge.runtime.frames.geometry import Geometry
from cbedge.runtime.support.arrays import DAMAGE

_SHOWN_CODEWORDS = 256
_SHOWN_SUBCARRIERS = 16
_FEWEST_DIRECTIONS = 128
_LONGEST_VALUE = 72


def is_codebook(path: Path) -> bool:
    if path.suffix == ".cbk" or not path.is_file():
        return path.suffix == ".cbk"
    try:
        with zipfile.ZipFile(path) as archive:
            return HEADER in archive.namelist()
    except DAMAGE:
        return False


def inspect_codebook(codebook: Codebook, array: str | None = None) -> Findings:
    """array: the BS array's axes, to draw the beams by. By default they are the codebook's."""
    subcarriers, antennas = codebook.frame_shape
    geometry = Geometry.parse(codebook.array if array is None else array, antennas)
    shortest = codebook.scheme.fewest_bits
    design = dict(codebook.design)
    usage = _usage(design.pop("usage", None))
    figures: dict[str, Any] = {
        "method": codebook.method,
        "bits": codebook.bits,
        "rank": codebook.rank,
        "fewest_bits_per_layer": shortest,
        "array": str(geometry) if array or codebook.array else None,
        "subcarriers": subcarriers,
        "antennas": antennas,
        "fingerprint": codebook.fingerprint,
        "scores": codebook.scores,
        "design": design,
        "usage": usage,
    }
    rows = [
        ("Codebook", f"{codebook.method}, {codebook.bits} bits"),
        ("For", f"{subcarriers} subcarriers, {antennas} antennas"),
        ("BS array", figures["array"] or "not recorded"),
        ("Rank", f"up to {codebook.rank}" if codebook.rank > 1 else "1"),
        ("Shortest report", f"{shortest} bits" + " for each layer" * (codebook.rank > 1)),
        ("Fingerprint", codebook.fingerprint),
        ("Codeword usage", _usage_text(usage)),
        *_section("Validation scores", codebook.scores),
        *_section("Design", design),
    ]
    return Findings(figures, rows, _beams(codebook, geometry))


def _usage(counts: Any) -> dict[str, Any] | None:
    """Figures from the number of training samples that chose each codeword, if it is on record."""
    counted = isinstance(counts, list) and all(type(n) is int and 0 <= n < 2**53 for n in counts)
    if not counted or not any(counts):
        return None
    shares = np.array([count for count in counts if count]) / float(sum(counts))
    return {
        "codewords": len(counts),
        "unused": counts.count(0),
        "busiest_share": float(shares.max()),
        "entropy_bits": float(shares @ np.log2(1 / shares)),
        "counts": counts,
    }


def _usage_text(usage: dict[str, Any] | None) -> str:
    if usage is None:
        return "not recorded"
    return (
        f"{usage['unused']} of {usage['codewords']} unused in training, the busiest took "
        f"{usage['busiest_share']:.1%}, entropy {usage['entropy_bits']:.2f} bits"
    )


def _section(title: str, entries: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [(f"  {_short(name).replace('_', ' ')}", _short(each)) for name, each in entries.items()]
    return [(title, "" if rows else "not recorded"), *rows]


def _short(value: Any) -> str:
    """One line for an entry of the file's header, with control characters escaped."""
    if isinstance(value, list) and len(value) > 4 and all(type(x) is float for x in value):
        return f"{value[0]:.4g} to {value[-1]:.4g} in {len(value) - 1} steps"
    rounded = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.4g}"))
    text = json.dumps(rounded).removeprefix('"').removesuffix('"')
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def _beams(codebook: Codebook, array: Geometry) -> Picture:
    """Gain |sum_a exp(j 2 pi a b / A) * w[f, a]|^2 towards beam b, mean over f and rows of A."""
    elements = array.axes[beam_axis(array)]
    bits = sum(codebook.scheme.field_widths)  # of a bare index
    if 1 << bits <= _SHOWN_CODEWORDS:
        indices, which = list(range(1 << bits)), "all {} codewords"
    else:
        draws = random.Random(0)
        indices = [draws.getrandbits(bits) for _ in range(_SHOWN_CODEWORDS)]
        which = "{} random codewords"
    step = -(-codebook.frame_shape.subcarriers // _SHOWN_SUBCARRIERS)
    bs, patterns = BS(codebook), []
    for index in indices:
        w = in_rows(bs.precoder(index)[::step], array)
        gain = np.abs(np.fft.ifft(w, max(_FEWEST_DIRECTIONS, 2 * elements))) ** 2
        patterns.append(gain.mean((0, 1)))
    patterns.sort(key=lambda pattern: int(pattern.argmax()))
    title = f"Beams of {which.format(len(indices))}{along(array)}"
    return Picture(title, np.stack(patterns, 1), elements, "codewords, sorted by direction")
