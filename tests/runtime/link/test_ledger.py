import numpy as np
import pytest

from cbedge.runtime.link.datagram import Envelope
from cbedge.runtime.link.ledger import Ledger


def offer(ledger, start, sequence, now=0.0, ue_id=1):
    return ledger.offer(Envelope(ue_id, start, sequence % 2**32, 0), now)


def nonzero(ledger):
    return {name: count for name, count in ledger.counts.items() if count}


@pytest.mark.parametrize("first", [0, 2**32 - 100, 2**31 - 100])
@pytest.mark.parametrize("seed", range(5))
def test_counts_are_right_on_a_network_that_drops_repeats_and_reorders(seed, first):
    rng, ledger = np.random.default_rng(seed), Ledger(4)
    copies = np.repeat(np.arange(300), rng.choice(3, 300, p=[0.1, 0.7, 0.2]))
    arrivals = copies[np.argsort(copies + rng.normal(0, 3, len(copies)))].tolist()
    newest = [n > max(arrivals[:i], default=-1) for i, n in enumerate(arrivals)]
    assert [offer(ledger, 5, first + n) for n in arrivals] == newest
    assert nonzero(ledger) == {
        "accepted": sum(newest),
        "repeated": len(arrivals) - len(set(arrivals)),
        "late": len(set(arrivals)) - sum(newest),
        "missing": len(set(range(arrivals[0], max(arrivals))) - set(arrivals)),
    }


def test_a_restart_is_taken_at_once_and_its_stragglers_are_late():
    ledger = Ledger(4)
    assert offer(ledger, 100, 5000)
    assert offer(ledger, 200, 0)
    assert not offer(ledger, 100, 5001)
    assert not offer(ledger, 50, 9)  # from a start that was never heard
    assert offer(ledger, 200, 1)
    assert not offer(ledger, 100, 5002, now=60)
    assert nonzero(ledger) == {"accepted": 3, "late": 3, "restarts": 1}


def test_a_reboot_that_sets_the_clock_back_is_a_restart():
    ledger = Ledger(4)
    offer(ledger, 10**15, 77)
    assert offer(ledger, 30, 0, now=20)
    assert not offer(ledger, 10**15, 78, now=20.1)
    assert offer(ledger, 30, 1, now=20.2)


def test_a_live_ue_is_not_locked_out_by_one_that_borrowed_its_id():
    ledger = Ledger(4)
    offer(ledger, 100, 0)
    offer(ledger, 200, 0)
    assert [offer(ledger, 100, n, now=n) for n in range(1, 5)] == [False, False, True, True]


def test_memory_is_bounded_and_an_active_ue_stays():
    ledger = Ledger(8)
    for n in range(1000):
        offer(ledger, 1, n, ue_id=0)
        offer(ledger, 1, 0, ue_id=n + 1)
    assert len(ledger.entries) == 8
    assert ledger.entries[0].span == 999
    assert ledger.counts["forgotten_ues"] == 993
