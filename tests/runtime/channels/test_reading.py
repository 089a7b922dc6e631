"""Files as users have them are read rightly, or the first remedy offered reads them rightly."""

import pickle
import re
import zipfile
from collections import Counter

import numpy as np
import pytest

from cbedge.runtime import CbedgeError, open_channels, read_channels
from cbedge.runtime.channels.glimpse import Glimpse
from cbedge.runtime.channels.guess import rank_readings
from cbedge.runtime.channels.misreadings import other_readings
from cbedge.runtime.channels.stored import InMemory
from cbedge.runtime.frames.subbands import eigenvectors
from tests.channel_files import csinet_ht, save
from tests.random_layouts import draw, roles
from tests.synthetic import multipath, noise, ue_frames


def parts(h, axis):
    return np.stack([h.real, h.imag], axis)


def over_time(h, slots):
    return h[:, None] * np.exp(0.02j * np.arange(slots)).reshape(-1, *[1] * (h.ndim - 1))


def first_remedy(path, **reading):
    """The options with which the file opens."""
    try:
        open_channels(path, **reading)
    except CbedgeError as error:
        option, value = re.search(
            r"--(axes|variable|offset) ([^ ]+?)\.?( |$)", str(error)
        ).groups()[:2]
        assert option not in reading
        return first_remedy(
            path, **reading, **{option: float(value) if option == "offset" else value}
        )
    return reading


def test_no_random_layout_is_misread_and_usual_ones_seldom_ask():
    outcomes = Counter()
    for seed in range(2000):
        stored, axes, usual, matlab = draw(seed)
        ranked, settled = rank_readings(Glimpse(InMemory(stored)), matlab, None, None)
        assert not settled or roles(ranked[0], stored.shape) == roles(axes, stored.shape), seed
        outcomes[usual, settled] += 1
    assert outcomes[True, False] < 0.05 * (outcomes[True, False] + outcomes[True, True])


ONE, TWO = multipath(60, 48, 16), ue_frames(60, 2, 48, 16)
MOVING, SLOTS = over_time(ONE, 4), over_time(ue_frames(1, 2, 96, 16), 28)[0]
SYMBOLS, WIFI = over_time(TWO, 14), ue_frames(90, 3, 30, 2)
SQUARE, NARROW = multipath(60, 32, 32), multipath(2048, 1, 32)
PACKETS = multipath(90, 30, 3)

# By name: the container, its arrays, the frames that they hold, and whether it may ask.
FILES = {
    "deepmimo moving": ("plain.npy", {"H": MOVING.transpose(0, 3, 2, 1)[:, None]}, MOVING, False),
    "deepmimo uplink": ("plain.npy", {"H": TWO.transpose(0, 3, 1, 2)}, TWO, False),
    "deepmimo, many antennas": (
        "plain.npy",
        {"H": (wide := ue_frames(20, 2, 32, 128)).swapaxes(2, 3)},
        wide,
        False,
    ),
    "own order, like deepmimo": ("plain.npy", {"H": (own := ue_frames(20, 4, 64, 32))}, own, False),
    "sionna rt": ("plain.npy", {"H": SYMBOLS.transpose(0, 2, 4, 1, 3)[:, :, None]}, SYMBOLS, False),
    "sionna rt pair": (
        "plain.npy",
        {"H": parts(TWO.swapaxes(2, 3)[:, :, None, :, None], 0)},
        TWO,
        False,
    ),
    "matlab, two slots": ("v7.mat", {"H": SLOTS.transpose(2, 0, 1, 3)}, SLOTS, False),
    "matlab uplink": ("v73.mat", {"H": SLOTS.transpose(2, 0, 3, 1)}, SLOTS, True),
    "wifi": ("plain.npy", {"H": WIFI.swapaxes(1, 2)}, WIFI, True),
    "wifi in matlab": ("v7.mat", {"csi": PACKETS.T}, PACKETS, True),
    "narrowband": ("v7.mat", {"at": noise((3, 2048)).real, "H": NARROW[:, 0].T}, NARROW, False),
    "narrowband, users first": ("plain.npy", {"H": NARROW[:, 0]}, NARROW, True),
    "square": ("plain.npy", {"H": SQUARE.swapaxes(1, 2)}, SQUARE, True),
    "antennas first": ("plain.npy", {"H": ONE.swapaxes(1, 2)}, ONE, True),
    "samples last": ("v7.mat", {"H": ONE.transpose(1, 2, 0)}, ONE, True),
    "two parts": (
        "v7.mat",
        {"H_real": TWO.swapaxes(2, 3).real, "H_imag": TWO.swapaxes(2, 3).imag},
        TWO,
        False,
    ),
    "mostly blank": (
        "plain.npy",
        {"H": (few := wide * (np.arange(20) > 16)[:, None, None, None]).swapaxes(2, 3)},
        few,
        False,
    ),
    "plus 0.5": (
        "v7.mat",
        {"H": parts(2e3 * ONE.astype(complex), 3).transpose(1, 2, 3, 0) + 0.5},
        2e3 * ONE,
        True,
    ),
    "complex plus 0.5": ("plain.h5", {"H": 2e3 * ONE + (0.5 + 0.5j)}, 2e3 * ONE, False),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_rightly_or_its_first_remedy_is_right(tmp_path, name):
    container, arrays, expected, may_ask = FILES[name]
    path = save(tmp_path, container, **arrays)
    reading = first_remedy(path)
    assert may_ask or not reading
    h = read_channels(path, **reading)
    assert h.shape[-2:] == expected.shape[-2:]
    np.testing.assert_allclose(h.ravel(), expected.ravel(), atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("names", [("H_re", "H_im"), ("realPart", "imagPart"), ("I", "Q"), "ab"])
def test_parts_in_two_variables(tmp_path, names):
    path = save(tmp_path, "stored.npz", **dict(zip(names, parts(TWO, 0), strict=True)))
    for variable in [",".join(names)] + [None, names[0]] * (names != "ab"):
        np.testing.assert_array_equal(read_channels(path, variable=variable), TWO)


def test_csinet_loses_its_offset_only_if_it_has_one(tmp_path):
    ht = csinet_ht(SQUARE)
    expected = read_channels(save(tmp_path, "v7.mat", HT=ht))
    for centred in (ht - 0.5, (ht - 0.5).reshape(-1, 2, 32, 32)):
        path = save(tmp_path, "v7.mat", HT=centred)
        assert first_remedy(path) == {"axes": "csinet"}
        np.testing.assert_allclose(read_channels(path, axes="csinet"), expected, atol=1e-6)


def test_one_frame_with_a_mean_of_its_own_loses_its_offset(tmp_path):
    h = 2e3 * ONE[:1] + 0.02
    path = save(tmp_path, "plain.npy", H=h + (0.5 + 0.5j))
    np.testing.assert_allclose(read_channels(path), h, atol=1e-6)


def test_another_constant_is_named(tmp_path):
    path = save(tmp_path, "plain.npy", H=parts(1e6 * ONE, 3).round() + 128)
    assert first_remedy(path) == {"offset": 128}
    np.testing.assert_allclose(read_channels(path, offset=128), 1e6 * ONE, atol=1)


@pytest.mark.parametrize("layers", [1, 2])
def test_eigenvectors_become_channels_whose_best_precoders_they_are(tmp_path, layers):
    edges = np.arange(14)
    v = eigenvectors(ue_frames(40, 4, 13, 8).astype(complex), edges, layers)[0]
    v *= np.exp(1j * noise((*v.shape[:3], 1)).real * 9)  # a solver gives any phase
    path = save(tmp_path, "plain.npy", V=v if layers > 1 else v[:, 0])
    with pytest.raises(CbedgeError, match=r"--eigenvectors .* --no-eigenvectors"):
        read_channels(path)
    h = read_channels(path, eigenvectors=True).reshape(v.shape)
    np.testing.assert_allclose(abs((eigenvectors(h, edges, layers)[0].conj() * v).sum(3)), 1, 1e-4)
    np.testing.assert_allclose(read_channels(path, eigenvectors=False).ravel(), v.ravel(), 1e-5)


@pytest.mark.parametrize("axes", ["subcarrier,angle", "delay,antenna", "delay,inverse-angle"])
def test_advice_on_transformed_axes_gives_the_frames_that_it_promises(tmp_path, axes):
    path = save(tmp_path, "plain.npy", H=ONE)
    given = {"axes": f"sample,{axes}", "fft_size": 96 if "delay" in axes else None}
    channels = open_channels(path, **given)
    frames = channels.read(0, 60)
    readings = list(other_readings(frames, channels.layout, raw=False))
    for reading in readings:
        named = re.search(r"--axes (\S+)", reading.advice)
        flags = {name: f"--{name[:3]}" in reading.advice for name in ("conjugate", "fft_order")}
        advised = read_channels(path, **given | flags | ({"axes": named[1]} if named else {}))
        np.testing.assert_allclose(advised, reading.frames, atol=1e-9)
    if axes == "subcarrier,angle":
        assert any(np.allclose(each.frames, frames.conj(), atol=1e-12) for each in readings)


def write_torch_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("h/data.pkl", pickle.dumps(None))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (write_torch_zip, "torch.save"),
        (lambda path: path.write_bytes(pickle.dumps(ONE, 4)), "pickle"),
        (ONE.tofile, "raw frames"),
        (lambda path: path.write_text("# Created by Octave\n"), "save -v7"),
        (lambda path: path.touch(), "empty"),
    ],
)
def test_what_is_no_channel_file_is_named(tmp_path, write, cause):
    write(tmp_path / "h.mat")
    with pytest.raises(CbedgeError, match=cause):
        read_channels(tmp_path / "h.mat")
