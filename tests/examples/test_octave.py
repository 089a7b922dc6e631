"""The MATLAB examples, run in Octave, against `BS.precoder`."""

import random
import shutil
import subprocess
import time

import numpy as np
import pytest
import scipy.io

from cbedge.codebooks import design
from cbedge.runtime import BS, Sender
from cbedge.runtime.feedback import Recorder
from cbedge.runtime.feedback.containers import save_tables
from cbedge.runtime.packing import to_rows
from cbedge.runtime.report import Report
from tests.conftest import ROOT
from tests.runtime.link.test_live import finish, start_server
from tests.synthetic import multipath, synthetic_codebook

pytestmark = pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")


def octave(script):
    """Run the script, and return its variable w."""
    script = f"{script}; save('-v7', 'from_octave.mat', 'w');"
    command = ["octave-cli", "--norc", "--path", ROOT / "examples" / "matlab", "--eval", script]
    subprocess.run(command, check=True, capture_output=True)
    return scipy.io.loadmat("from_octave.mat")["w"]


@pytest.mark.parametrize(
    ("kind", "bits"), [("cnn", 8), ("gain", 8), ("stages", 13), ("stages", 121)]
)
def test_exported_tables_give_the_same_precoders(cbedge, kind, bits):
    codebook = synthetic_codebook(kind, 52, 4, bits)
    codebook.save("site.cbk")
    indices = [0, 2**codebook.bits - 1, random.Random(0).getrandbits(codebook.bits)]
    with Recorder("feedback.mat", codebook) as recorder:
        for index in indices:
            recorder.add(Report(index, codebook.bits))
        recorder.add(None)
    cbedge("export", "site.cbk", "-o", "table.mat")
    cbedge("decode", "site.cbk", "feedback.mat", "-o", "decoded.mat")
    w = octave("""
        tables = load('table.mat'); feedback = load('feedback.mat'); load('decoded.mat');
        for row = 1:4, w(row, :, :) = cbedge_decode(tables, feedback, row); end
        fail('cbedge_precoder(tables, feedback.index)', 'Expected one index');
        feedback.fingerprint = flipud(feedback.fingerprint);
        fail('cbedge_decode(tables, feedback, 1)', 'another codebook');
        w = [w; precoders]""")
    expected = [*BS(codebook).precoder_batch(indices), np.zeros((52, 4))]
    np.testing.assert_allclose(w, expected * 2, atol=2e-5)


def test_a_55_bit_ues_live_precoder(cbedge, start_cbedge):
    design(multipath(300, 32, 8), 55).save("site.cbk")
    server, port = start_server(start_cbedge, "--latest", "latest.mat")
    index = 2**55 - 12345
    for ue_id, sent in [(3, 0), (7, index)]:
        with Sender("site.cbk", "127.0.0.1", port, ue_id) as sender:
            sender.send(sent)
    for _ in range(600):
        if scipy.io.loadmat("latest.mat")["ue"].size == 2:
            break
        time.sleep(0.1)
    w = octave("[w, age] = cbedge_latest('latest.mat', 7); assert(age >= 0 && age < 600)")
    finish(server)
    np.testing.assert_array_equal(w, BS("site.cbk").precoder(index))


@pytest.mark.parametrize(("kind", "bits"), [("layers", 27), ("layers", 121), ("stages", 56)])
def test_layers_and_shorter_reports(cbedge, kind, bits):
    codebook, draw = synthetic_codebook(kind, 20, 6, bits), random.Random(0)
    codebook.save("site.cbk")
    sizes = [(r, n) for r in range(1, codebook.rank + 1) for n in (bits, bits - 1, bits * 2 // 3)]
    reports = [Report(draw.getrandbits(size), size, rank) for rank, size in sizes]
    reports.append(Report(0, bits, codebook.rank))
    cbedge("export", "site.cbk", "-o", "table.mat")
    rows = {
        "index": to_rows([report.index for report in reports], bits),
        "rank": np.uint8([report.rank for report in reports]),
        "report_bits": np.uint16([report.bits for report in reports]),
        "valid": np.ones(len(reports), bool),
    }
    save_tables("feedback.mat", rows, codebook.fingerprint)
    w = octave(f"""
        tables = load('table.mat'); feedback = load('feedback.mat');
        fail('cbedge_precoder(tables, feedback.index(1, :), 5)', 'no report of rank 5');
        for row = 1:{len(reports)}, w(row, :) = cbedge_decode(tables, feedback, row)(:); end""")
    expected = BS(codebook).precoder_batch(reports)
    np.testing.assert_allclose(w.reshape(expected.shape, order="F"), expected, atol=1e-4)
