"""Cut and altered files give the right result or one clear line, and allocate little."""

import io
import json
import random
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest

from cbedge.runtime import BS, UE, CbedgeError, Codebook, read_channels
from cbedge.runtime.codebook import CHECKSUM, HEADER, _digest
from cbedge.runtime.feedback import Recorder, read_feedback
from cbedge.runtime.schemes import KINDS
from cbedge.runtime.support.arrays import write_npy
from tests.channel_files import WRITERS, save
from tests.synthetic import multipath, synthetic_codebook

H = multipath(5, 12, 4)
CHECKSUMMED = ("stored.npz", "compressed.npz", "v7.mat")


def damaged(content, count, seed=0):
    """Copies that are cut, or have a few bytes changed, mostly near the ends where headers are."""
    rng = random.Random(seed)
    for _ in range(count):
        copy = bytearray(content)
        if rng.random() < 0.15:
            yield copy[: rng.randrange(len(copy))]
            continue
        for _ in range(rng.choice([1, 1, 2, 6])):
            at = rng.randrange(min(len(copy), rng.choice([300, 2500, len(copy)])))
            at = rng.choice([at, at, -1 - at])
            copy[at] = rng.choice([rng.randrange(256), 255, copy[at] ^ 1 << rng.randrange(8)])
        yield copy


def survivors(path, contents, read):
    """What `read` returns for the contents that it does not refuse. It must refuse some."""
    results, refusals = [], 0
    with little_memory():
        for content in contents:
            path.write_bytes(content)
            try:
                results.append(read(path))
            except CbedgeError as error:
                assert "\n" not in str(error)
                refusals += 1
    assert refusals
    return results


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")  # .npy headers
@pytest.mark.parametrize("container", WRITERS)
def test_damaged_channel_files(tmp_path, container):
    path = save(tmp_path, container, H=H)
    for h in survivors(path, damaged(path.read_bytes(), 100), read_channels):
        assert np.isfinite(h).all()
        assert container not in CHECKSUMMED or np.array_equal(h, H)


@pytest.mark.parametrize("container", WRITERS)
def test_cut_channel_files_are_refused(tmp_path, container):
    path = save(tmp_path, container, H=H)
    content = path.read_bytes()
    lengths = [*range(0, len(content), 97), len(content) - 1]
    assert not survivors(path, (content[:length] for length in lengths), read_channels)


def test_every_byte_of_a_mat5_heading(tmp_path):
    """Handed to SciPy unchecked, some of these end the process."""
    path = save(tmp_path, "v6.mat", H=H)
    content = path.read_bytes()
    altered = (content[:at] + b"\x77" + content[at + 1 :] for at in range(128, 192))
    for h in survivors(path, altered, read_channels):
        np.testing.assert_array_equal(h, H)


def test_hdf5_with_an_altered_float_type(tmp_path):
    path = save(tmp_path, "v73.mat", H=H)
    bias = b"\x17\x08\x00\x17\x7f"  # float32's exponent and mantissa fields, then its bias
    altered = path.read_bytes().replace(bias, bias[:-1] + b"\x3f", 1)
    assert not survivors(path, [altered], read_channels)


@pytest.mark.parametrize("shape", [(10**12, 128, 32), (-1, 128, 32), (10**30, 128, 32)])
def test_npy_headers_that_declare_too_much(tmp_path, shape):
    npy, npz = io.BytesIO(), io.BytesIO()
    write_npy(npy, shape, np.complex64, [H])
    with zipfile.ZipFile(npz, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("H.npy", npy.getvalue())
    assert not survivors(tmp_path / "h", [npy.getvalue(), npz.getvalue()], read_channels)


@pytest.fixture(params=KINDS)
def codebook(request):
    return synthetic_codebook(request.param, 12, 4)


def test_damaged_codebooks(tmp_path, codebook):
    path = tmp_path / "site.cbk"
    codebook.save(path)
    indices = codebook.scheme.encode(H)
    for loaded in survivors(path, damaged(path.read_bytes(), 200), Codebook.load):
        assert loaded.fingerprint == codebook.fingerprint
        expected = codebook.scheme.precoders(indices)
        np.testing.assert_array_equal(loaded.scheme.precoders(indices), expected)


def test_codebooks_that_declare_wrong_sizes(tmp_path, codebook):
    """The checksum is made to match, as a faulty writer's would."""
    codebook.save(tmp_path / "site.cbk")
    with zipfile.ZipFile(tmp_path / "site.cbk") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != CHECKSUM}
    header = json.loads(members[HEADER])

    def with_size(name, size):
        altered = {**header, "sizes": {**header["sizes"], name: size}}
        content = {**members, HEADER: json.dumps(altered).encode()}
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for member, data in {**content, CHECKSUM: _digest(content)}.items():
                archive.writestr(member, data)
        return file.getvalue()

    def use(path):
        loaded = Codebook.load(path)
        index = UE(loaded, "reference").encode(np.ones(loaded.frame_shape, complex))
        return BS(loaded).precoder(index)

    sizes = [-1, 0, 5, 10**6, 10**30, 2.5, "4", None, [4]]
    files = [with_size(name, size) for name in [*header["sizes"], "new"] for size in sizes]
    for w in survivors(tmp_path / "site.cbk", files, use):
        np.testing.assert_allclose(np.linalg.norm(w, axis=1), 1, rtol=1e-4)


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".csv"])
def test_damaged_feedback(tmp_path, codebook, suffix):
    noise_power = 1e-10 if codebook.bits > 12 else None  # with a CQI come further columns
    path = tmp_path / f"feedback{suffix}"
    with Recorder(path, codebook) as recorder:
        for report in [*UE(codebook, "reference").report_batch(H, noise_power=noise_power), None]:
            recorder.add(report)
    sent = read_feedback(path, codebook)
    contents = damaged(path.read_bytes(), 150)
    for rows in survivors(path, contents, lambda path: read_feedback(path, codebook)):
        assert len(BS(codebook).precoder_batch(rows.index)) == len(rows.valid)
        if suffix == ".npz":  # the others have no checksum
            assert rows.reports == sent.reports
