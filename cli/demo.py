"""The whole product once: generate, design, build, run, decode, then rate and latency."""

from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cbedge.benchmarks.accuracy.over_time import measure_over_time
from cbedge.benchmarks.accuracy.scoring import Conditions, score
from cbedge.benchmarks.accuracy.time_feedback import Timing
from cbedge.benchmarks.rivals.contender import CodebookContender
from cbedge.benchmarks.rivals.dft import WidebandDft
from cbedge.benchmarks.speed.timing import time_in_turns
from cbedge.benchmarks.table import format_table
from cbedge.codebooks import design, generate
from cbedge.codebooks.dft import wideband_dft
from cbedge.export import open_ue
from cbedge.runtime import BS, UE, CbedgeError, Codebook, open_channels
from cbedge.runtime.feedback import Recorder, read_feedback, write_precoders
from cbedge.runtime.limits import MAX_SEARCH_BITS
from cbedge.runtime.link.run_loop import run_file
from cbedge.runtime.support.progress import log

TEST_SAMPLES, MOVING_UES, SLOTS = 500, 20, 40
_MARKER = "README.txt"
_NOTE = """Made by 'cbedge demo', which replaces these files when it runs again. Go on with:

    cbedge inspect site.cbk
    cbedge design train.npy --bits 30 -o mine.cbk
    cbedge bench rate test.npy site.cbk mine.cbk
    cbedge bench latency site.cbk test.npy
    cbedge bench rate moving.npy long.cbk --track --estimation-snr 10
"""


def run_demo(folder: Path, scenario: str, samples: int, bits: int, backend: str) -> dict[str, Any]:
    """Leave the files in `folder`, and return a row of figures for each scheme."""
    _claim(folder)
    log.info("== Generating %s channels.", scenario)
    generate(scenario, folder / "train.npy", "train", samples)
    generate(scenario, folder / "test.npy", "test", TEST_SAMPLES)
    train, test = open_channels(folder / "train.npy"), open_channels(folder / "test.npy")

    plans: dict[str, dict[str, Any]] = {
        "cnn": {"bits": bits, "method": "cnn", "epochs": 1},
        "site": {"bits": bits},
        "long": {"bits": 3 * bits},
    }
    if not find_spec("torch"):
        log.warning("Leaving out method cnn, which needs torch: pip install '.[train]'")
        del plans["cnn"]
    ues = []
    for name, plan in plans.items():
        log.info(
            "== Designing %s.cbk: %s, %d bits.", name, plan.get("method", "gain"), plan["bits"]
        )
        design(train, **plan).save(folder / f"{name}.cbk")
        ue = open_ue(folder / f"{name}.cbk", backend)
        feedback = folder / f"{name}-feedback.npz"
        with Recorder(feedback, ue.codebook) as recorder:
            run_file(ue, test, [recorder])
        rows = read_feedback(feedback, ue.codebook)
        write_precoders(folder / f"{name}-precoders.npy", BS(ue.codebook), rows)
        ues.append(ue)

    log.info("== Scoring and timing on %d other channels.", len(test))
    labels = [f"{ue.codebook.method} ({name}.cbk)" for name, ue in zip(plans, ues, strict=True)]
    dft = WidebandDft(test.frame_shape, bits)
    scores = score(test, [dft, *map(CodebookContender, ues, labels)])
    dft_ue = UE(Codebook(wideband_dft(*test.frame_shape, bits), b""), "cpu")
    encoders = {
        name: ue.encode for name, ue in zip([dft.name, *labels], [dft_ue, *ues], strict=True)
    }
    latency = time_in_turns(encoders, test.read(0, len(test)))
    moving = _tracking(folder / "moving.npy", scenario, CodebookContender(ues[-1]))
    for ue in ues:
        ue.close()
    return {
        "folder": str(folder),
        "scenario": scenario,
        "backend": ues[0].backend,
        "schemes": [asdict(each) | {"latency": latency.get(each.name)} for each in scores],
        "moving": moving,
    }


def _tracking(path: Path, scenario: str, long: CodebookContender) -> list[dict[str, Any]]:
    """Walking UEs with noisy estimates, whose reports are used a frame late."""
    if long.bits <= MAX_SEARCH_BITS:
        return []
    log.info("== Tracking %d walking UEs.", MOVING_UES)
    generate(scenario, path, "test", MOVING_UES, slots=SLOTS, speed=3)
    noisy = Conditions(estimation_snr_db=10)
    result = measure_over_time(open_channels(path), [long], Timing(), noisy, rivals=False)
    return [asdict(each) for each in result.scores if each.bits]


def demo_table(figures: dict[str, Any]) -> str:
    header = ["Scheme", "Bits", "SGCS", f"Bit/s/Hz at {Conditions.snr_db:g} dB", "p50 us", "p99 us"]
    rows = [
        [
            each["name"],
            each["bits"] or "-",
            f"{each['sgcs']['mean']:.3f}",
            f"{each['rate']['mean']:.2f}",
            *(
                f"{each['latency'][p]:.1f}" if each["latency"] else "-"
                for p in ("p50_us", "p99_us")
            ),
        ]
        for each in figures["schemes"]
    ]
    tables = [format_table(header, rows)]
    if figures["moving"]:
        rows = [
            [each["name"], each["bits"], f"{each['sgcs']['mean']:.3f}"]
            for each in figures["moving"]
        ]
        tables.append(format_table(["Walking, one frame late", "Bits", "SGCS"], rows))
    return "\n\n".join(tables) + (
        f"\nThe files are in {figures['folder']}, and its {_MARKER} says how to go on."
    )


def _claim(folder: Path) -> None:
    """The demo replaces files, so it takes only an empty folder or one that it made."""
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / _MARKER
    ours = marker.is_file() and marker.read_bytes().startswith(_NOTE.encode().splitlines()[0])
    if any(folder.iterdir()) and not ours:
        raise CbedgeError(f"{folder} holds other files. Give the demo a new folder with --folder.")
    marker.write_bytes(_NOTE.encode())
