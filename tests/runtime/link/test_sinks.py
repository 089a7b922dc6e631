from types import SimpleNamespace

import numpy as np
import pytest

from cbedge.runtime.link import sinks


def release_times(monkeypatch, frame_rate, pauses, oversleep=0.0):
    """When each frame passes a `Pacer`, on a clock that moves only by pauses and sleeps."""
    now = [1000.0]
    clock = SimpleNamespace(
        perf_counter=lambda: now[-1], sleep=lambda span: now.append(now[-1] + span + oversleep)
    )
    monkeypatch.setattr(sinks, "time", clock)
    pacer, times = sinks.Pacer(frame_rate), []
    for pause in pauses:
        now.append(now[-1] + pause)
        pacer.add(None)
        times.append(now[-1] - 1000)
    return np.array(times)


def test_no_burst_at_the_start_or_after_a_stall(monkeypatch):
    times = release_times(monkeypatch, 2, [0, 0, 0, 60, 0, 0])
    np.testing.assert_allclose(times, [0, 0.5, 1, 61, 61.5, 62])


def test_sleeping_too_long_does_not_lower_the_rate(monkeypatch):
    times = release_times(monkeypatch, 5000, [0] * 5001, oversleep=1e-3)
    assert times[-1] == pytest.approx(1, abs=2e-3)
