"""A UE and a BS across forks and process pools."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from cbedge.runtime import BS, UE
from tests.synthetic import DESIGNED, multipath, synthetic_codebook

H = multipath(4, 48, 8)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_encodes_though_it_was_forked_in_the_middle_of_a_call():
    ue = UE(synthetic_codebook("stages", 48, 8), "cpu")
    index = ue.encode(H[0])
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: sys.exit(ue.encode(H[0]) != index), daemon=True)
    with ue._lock:  # as another thread holds it while it encodes
        child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("kind", DESIGNED)
def test_a_ue_and_a_bs_survive_pickling_on_their_own_grid(kind):
    codebook = synthetic_codebook(kind, 96, 8)
    ue, bs = UE(codebook, "cpu", subcarriers=48), BS(codebook, subcarriers=48)
    other_ue, other_bs = pickle.loads(pickle.dumps((ue, bs)))
    assert (other_ue.backend, other_ue.codebook.fingerprint) == ("cpu", codebook.fingerprint)
    report = other_ue.report(H[0])
    assert report == ue.report(H[0])
    np.testing.assert_array_equal(other_bs.precoder(report), bs.precoder(report))


def test_a_process_pool_takes_a_ue():
    ue = UE(synthetic_codebook("gain", 48, 8), "cpu")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(ue.encode, H)) == ue.encode_batch(H).tolist()
