from pathlib import Path

import numpy as np

from tests.synthetic import multipath, noise

H = multipath(40, 128, 8)


def test_it_ends_with_its_score_beside_dft(cbedge):
    np.save("h.npy", H)
    result = cbedge("design", "h.npy", "--bits", 3, "-o", "site.cbk")
    assert "Validation SGCS" in result.stdout
    assert "wideband DFT" in result.stdout
    assert "--fft-order" not in result.stderr


def test_it_replaces_only_a_codebook(cbedge):
    np.save("h.npy", H)
    Path("test.npy").write_text("channels")
    cbedge("design", "h.npy", "--bits", 3, "-o", "test.npy", fails=True)
    assert Path("test.npy").read_text() == "channels"


def test_it_points_out_fft_order(cbedge):
    np.save("h.npy", np.fft.ifftshift(H, axes=1))
    assert "--fft-order" in cbedge("design", "h.npy", "--bits", 3, "-o", "site.cbk").stderr


def test_when_it_asks_for_the_axes_cbedges_own_order_is_on_offer(cbedge):
    np.save("h.npy", noise((200, 2, 16, 32)))
    error = cbedge("design", "h.npy", "--bits", 3, "-o", "site.cbk", fails=True).stderr
    assert "--axes sample,rx,subcarrier,antenna (frames of 16 x 32)" in error
