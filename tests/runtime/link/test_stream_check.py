"""The check of a live stream: on real pipes, and in the short form of tests/trials/alarms.py."""

import json
from functools import cache

import numpy as np
import pytest

from cbedge.codebooks import design
from cbedge.runtime import UE, CbedgeError
from cbedge.runtime.channels import Layout
from cbedge.runtime.link.raw_frames import PLAIN, raw_format
from cbedge.runtime.link.stream_types import check_type
from tests.radio import as_int16, as_oai, read_until
from tests.synthetic import multipath, noise, ue_frames
from tests.trials.alarms import first_alarm, trial

H = multipath(400, 64, 8, seed=5)
FORM = raw_format((64, 8), PLAIN)


@cache
def codebook():
    return design(multipath(500, 64, 8), 20)


@pytest.fixture
def run(start_cbedge, tmp_path):
    codebook().save(tmp_path / "site.cbk")
    return lambda *options: start_cbedge("run", "site.cbk", "-", "--json", *options)


def as_bytes(h):
    return np.ascontiguousarray(h).ravel().view(np.uint8)


def test_a_slip_stops_the_run_while_the_pipe_is_open_and_keeps_the_recording(run, tmp_path):
    process = run("-o", "f.npz")
    process.stdin.write(H[:100].tobytes()[:-1000] + H[100:115].tobytes())
    process.stdin.flush()
    read_until(process, b"By frame")
    assert process.wait(120) == 1
    assert len(np.load(tmp_path / "f.npz")["index"]) >= 100


def test_a_drift_is_told_and_the_summary_covers_the_whole_run(run):
    process = run()
    printed, errors = process.communicate(H[:100].tobytes() + noise((1000, 64, 8)).tobytes())
    figures = json.loads(printed)
    assert (process.returncode, figures["frames"]) == (0, 1100)
    assert b"drifted" in errors and figures["poor_checks"] and figures["sgcs"] < 0.35


@pytest.mark.parametrize("frames", [0, 5])
def test_a_stream_with_no_usable_frame_fails(run, frames):
    process = run()
    assert b"no usable frame" in process.communicate(bytes(4096 * frames))[1]
    assert process.returncode == 1


def test_the_short_trial_has_no_false_alarm_and_finds_nearly_every_slip():
    counts, delays = trial(UE(codebook()), H, 24)
    assert not counts["false alarms"]
    assert len(delays) >= 0.9 * counts["costly slips"] > 10


def test_a_ue_that_stands_where_the_codebook_is_poor_is_left_alone():
    ue = UE(codebook())
    for frame in H[:12].conj():
        assert first_alarm(ue, as_bytes(np.tile(frame, (70, 1, 1))), FORM) is None


@pytest.mark.parametrize("standing", [False, True])
@pytest.mark.parametrize(
    ("misread", "cause"),
    [
        (lambda h: h[:, :63], "63 subcarriers, not 64"),
        (lambda h: h[:, [*range(64), 63]], "65 subcarriers, not 64"),
        (lambda h: h.swapaxes(1, 2), "--axes antenna,subcarrier"),
        (lambda h: as_bytes(h)[1000:], "slipped"),
    ],
)
def test_a_stream_that_is_wrong_from_its_start_gets_the_right_cause(misread, cause, standing):
    h = H[[0] * 200] if standing else H[:200]
    assert cause in first_alarm(UE(codebook()), as_bytes(misread(h)), FORM)[1]


@pytest.mark.parametrize("lost", [1, 4004, 20002])
def test_a_slip_shows_in_16_bit_frames_of_fft_bins(lost):
    layout = Layout(("rx", "antenna", "subcarrier"), fft_order=True, fft_size=1024)
    form = raw_format((64, 8), layout, 2, "int16", stride=12)
    stored = as_bytes(as_oai(as_int16(ue_frames(200, 2, 64, 8))[0], 1024))
    assert first_alarm(UE(codebook()), stored, form) is None
    slipped = np.delete(stored, slice(50 * form.nbytes, 50 * form.nbytes + lost))
    assert "slipped" in first_alarm(UE(codebook()), slipped, form)[1]


@pytest.mark.parametrize("given", ["complex64", "int16", "complex128"])
def test_a_streams_type_is_named_at_any_level(given):
    streams = [("int16", as_int16(H[:1], peak)[0]) for peak in (3, 25, 2000, 32000)]
    for scale in (1e-12, 1, 1e9):
        doubles = (H[:1] * scale).astype(complex)
        streams += [
            ("complex64", H[:1] * scale),
            ("complex128", doubles),
            ("complex128", doubles / 3),
        ]
    for dtype, values in streams:
        if dtype == given:
            assert check_type(as_bytes(values), given)
        else:
            with pytest.raises(CbedgeError, match=f"Give --dtype {dtype}"):
                check_type(as_bytes(values), given)
    assert not check_type(as_bytes(H[0] * np.nan), given)
