import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data

from cbedge.codebooks import import_model
from cbedge.codebooks.imported.quantiser import _product
from cbedge.export import model_inputs
from cbedge.runtime import BS, UE, CbedgeError, Codebook, sgcs
from cbedge.runtime.codebook import CHECKSUM, _digest
from cbedge.runtime.support.arrays import npy_bytes
from tests.network_suite import case
from tests.networks import ENCODER, linear_pair, model
from tests.synthetic import multipath, ue_frames

H = multipath(900, 12, 4)
TEST = multipath(40, 12, 4, seed=7)
PLAIN = ["--input", "channel", "--bits", 24, "--range", -1, 1, "-o", "m.cbk"]
ENDS = "(float[n, 2, 12, 4] planes) => (float[n, 12] features)"
WEIGHT = np.ones((96, 12), np.float32)


def save_pair(folder, planes, values=12, batch="batch"):
    """A transform coder on the planes' principal components."""
    flat = planes.reshape(len(planes), -1)
    weight = np.linalg.svd(flat, full_matrices=False)[2][:values].T
    paths = Path(folder, "e.onnx"), Path(folder, "d.onnx")
    for each, path in zip(
        linear_pair(*planes.shape[2:], values, batch, weight), paths, strict=True
    ):
        onnx.save(each, path)
    return paths


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "train.npy", H)
    np.save(tmp_path / "test.npy", TEST)
    return save_pair(tmp_path, model_inputs(H, "channel"))


def test_the_inputs_follow_their_formulas():
    def as_complex(planes):
        return planes[:, 0] + 1j * planes[:, 1]

    h = multipath(3, 48, 8).astype(complex)
    unit = h / np.linalg.norm(h, axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(as_complex(model_inputs(h, "channel")), unit, atol=1e-6)
    x = np.roll(np.fft.fft(np.fft.ifft(h, axis=1), axis=2), 2, axis=1)[:, :40]
    x /= np.linalg.norm(x, axis=(1, 2), keepdims=True)
    window = model_inputs(h, "angle-delay", first_tap=-2, taps=40)
    np.testing.assert_allclose(as_complex(window), x, atol=1e-6)

    h = ue_frames(3, 2, 48, 8).astype(complex)
    h[2, ..., 0] = 0
    rows = h.reshape(3, 2, 4, 12, 8).swapaxes(1, 2).reshape(3, 4, 24, 8)
    v = np.linalg.svd(rows)[2][:, :, :2].conj().swapaxes(1, 2)
    v[:2] *= np.exp(-1j * np.angle(v[:2, ..., :1]))
    v[2] *= np.exp(-1j * np.angle(v[2, ..., 1:2]))
    layers = model_inputs(h, "eigenvectors", rank=2, subband_size=12)
    np.testing.assert_allclose(as_complex(layers), v.reshape(6, 4, 8), atol=1e-5)
    assert not model_inputs(np.stack([h[0], 0 * h[0]]), "eigenvectors")[1].any()


@pytest.mark.parametrize("input", ["channel", "angle-delay", "eigenvectors"])
def test_a_network_that_loses_nothing_gives_the_best_precoder(tmp_path, input):
    pair = linear_pair(12, 4, 96, weight=np.eye(96), nodes=ENCODER.replace("Tanh", "Identity"))
    for each, name in zip(pair, "ed", strict=True):
        onnx.save(each, tmp_path / name)
    codebook = import_model(
        tmp_path / "e", tmp_path / "d", H, input=input, bits=1536, range=(-1, 1)
    )
    assert codebook.scores["sgcs"] > 0.9999


@pytest.mark.parametrize("bits", [7, 14])
def test_the_learned_quantiser_beats_the_uniform_one(tmp_path, bits):
    pair = save_pair(tmp_path, model_inputs(H, "eigenvectors"), values=7)
    given = {"input": "eigenvectors", "bits": bits, "validation": TEST}
    learned, uniform = (import_model(*pair, H, range=r, **given) for r in (None, (-1, 1)))
    assert learned.scores["sgcs"] > uniform.scores["sgcs"]
    w = BS(learned).precoder_batch(UE(learned).encode_batch(TEST))
    assert sgcs(TEST, w).mean() == pytest.approx(learned.scores["sgcs"], abs=1e-3)
    assert import_model(*pair, H, **given).fingerprint == learned.fingerprint


@pytest.mark.parametrize("seed", range(20))
def test_product_stages_spend_every_bit(seed):
    rng = np.random.default_rng(seed)
    variances = rng.random(rng.integers(1, 80)) ** rng.integers(1, 40) * rng.integers(2)
    bits = int(rng.integers(13, 2049))
    widths, firsts, sizes = np.transpose(_product(variances, bits, 8))
    assert widths.sum() == bits
    assert 1 <= widths.min() <= widths.max() <= 8
    assert (firsts + sizes).max() <= len(variances)


def test_the_other_commands_take_it(cbedge, tmp_path):
    h = ue_frames(330, 2, 12, 4)
    np.save("train.npy", h[:300])
    np.save("test.npy", h[300:])
    save_pair(tmp_path, model_inputs(h, "eigenvectors", rank=2, subband_size=4), batch=2)
    options = ["--input", "eigenvectors", "--subband-size", 4, "--rank", 2, "--bits", 40]
    assert (
        "flatters"
        in cbedge("import", "e.onnx", "d.onnx", "train.npy", *options, "-o", "m.cbk").stdout
    )
    assert "onnx" in cbedge("build-engine", "m.cbk").stdout
    assert "imported, 80 bits" in cbedge("inspect", "m.cbk").stdout
    ue, bs = UE("m.cbk"), BS("m.cbk")
    for rank in (1, 2):
        cbedge("run", "m.cbk", "test.npy", "-o", "f.npz", *["--rank", 2] * (rank - 1))
        cbedge("decode", "m.cbk", "f.npz", "-o", "w.npy")
        expected = bs.precoder_batch(ue.report_batch(h[300:], rank=rank))
        np.testing.assert_allclose(np.load("w.npy"), expected, atol=1e-5)
    assert "imported (m.cbk)" in cbedge("bench", "rate", "test.npy", "m.cbk").stdout
    timed = cbedge("bench", "latency", "m.cbk", "test.npy", "--frame-rate", 0, "--json")
    assert json.loads(timed.stdout)["reference"]["wrong"] == 0
    np.save("moving.npy", h[300:].reshape(2, 15, 2, 12, 4))
    over_time = ["--track", "--axes", "sample,slot,rx,subcarrier,antenna"]
    assert "imported (m.cbk)" in cbedge("bench", "rate", "moving.npy", "m.cbk", *over_time).stdout
    cbedge("export", "m.cbk", "-o", "tables.mat")
    cbedge("export", "m.cbk", "-o", "encoder.onnx")
    assert Path("encoder.onnx").read_bytes() == ue.codebook.scheme.encoder_model.tobytes()


@pytest.mark.parametrize("size", [1, 3, 8])
def test_a_batch_axis_that_is_only_declared_free_is_taken_as_fixed(files, size):
    nodes = ENCODER.replace("Flatten(planes)", "Reshape(planes, shape)")
    onnx.save(model(ENDS, nodes, weight=WEIGHT, shape=np.array([size, 96])), files[0])
    codebook = import_model(*files, H, input="channel", bits=24, range=(-1, 1))
    assert codebook.scheme.encoder_network.batch == size


def with_weights_in(location):
    made = model(ENDS, ENCODER, weight=WEIGHT)
    set_external_data(made.graph.initializer[0], location)
    made.graph.initializer[0].ClearField("raw_data")
    return made


def ending(nodes, ends=ENDS, weight=WEIGHT):
    return model(ends, ENCODER.replace("features = Tanh(mixed)", nodes), weight=weight)


BAD_ENCODERS = {
    r"takes \(batch, 2, 4, 12\), but the input channel is \(batch, 2, 12, 4\)": model(
        ENDS.replace("12, 4", "4, 12"), ENCODER, weight=WEIGHT
    ),
    r"decoder takes \(batch, 12\), but the encoder gives \(batch, 8\)": model(
        ENDS, ENCODER, weight=WEIGHT[:, :8]
    ),
    "Flatten its output": model(ENDS, "features = Relu(planes)"),
    "one input and one output": model(f"{ENDS[:-1]}, float[n] mixed)", ENCODER, weight=WEIGHT),
    "must be float32": model(ENDS.replace("float", "double"), ENCODER, weight=WEIGHT),
    "NaN or infinity": model(ENDS, ENCODER, weight=np.nan * WEIGHT),
    "custom operator 'mine.Squash'": ending("features = mine.Squash(mixed)"),
    "custom operator 'Squash'": ending("features = Squash(mixed)"),
    "depends on the rest of its batch": ending("features = Softmax<axis = 0>(mixed)"),
    "cannot load the encoder": ending("features = MatMul(mixed, weight)"),
    "outside the model's own folder": with_weights_in("../weights"),
    "'gone' cannot be read": with_weights_in("gone"),
    "not an ONNX model": onnx.TensorProto(name="PK"),
}


@pytest.mark.parametrize("message", BAD_ENCODERS)
def test_a_bad_model_gets_one_line(files, tmp_path, message):
    (tmp_path / "weights").write_bytes(WEIGHT.tobytes())
    (tmp_path / "own").mkdir()
    (tmp_path / "own/e.onnx").write_bytes(BAD_ENCODERS[message].SerializeToString())
    with pytest.raises(CbedgeError, match=message) as caught:
        import_model(tmp_path / "own/e.onnx", files[1], H, input="channel", bits=24, range=(-1, 1))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bits", 25], "12 values cannot share 25 bits"),
        (["--bits", 2052], "from 1 to 2048"),
        (["--range", 1, -1], "low first"),
        (["--rank", 2], "Layers need eigenvectors"),
        (["--taps", 4], "Only the input angle-delay"),
    ],
)
def test_a_bad_option_gets_one_line(cbedge, files, options, message):
    assert message in cbedge("import", *files, "train.npy", *PLAIN, *options, fails=True).stderr
    assert not Path("m.cbk").exists()


@pytest.mark.parametrize(
    ("encoder", "message"),
    [(with_weights_in("weights"), "data outside"), (ending("features = mine.F(mixed)"), "custom")],
)
def test_a_model_is_checked_again_when_its_codebook_is_loaded(tmp_path, encoder, message):
    members = case("channel")._members()
    del members[CHECKSUM]
    members["tables/encoder_model.npy"] = npy_bytes(
        np.frombuffer(encoder.SerializeToString(), "u1")
    )
    with zipfile.ZipFile(tmp_path / "m.cbk", "w") as archive:
        for name, content in {**members, CHECKSUM: _digest(members)}.items():
            archive.writestr(name, content)
    with pytest.raises(CbedgeError, match=message):
        Codebook.load(tmp_path / "m.cbk")


@pytest.mark.parametrize("route", ["modules", "dynamo", "script"])
def test_precoders_are_those_of_torch(tmp_path, route):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    convolution = nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Flatten()
    encoder = nn.Sequential(*convolution, nn.Linear(144, 10), nn.Tanh())
    pair = encoder, nn.Sequential(nn.Linear(10, 96), nn.Unflatten(1, (2, 12, 4)))
    planes, sources = torch.from_numpy(model_inputs(TEST, "channel")), pair
    if route != "modules":  # with a fixed batch, and dynamo's weights in files beside them
        sources = tmp_path / "e.onnx", tmp_path / "d.onnx"
        for module, x, path in zip(pair, (planes[:1], torch.zeros(3, 10)), sources, strict=True):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                torch.onnx.export(module.eval(), (x,), path, dynamo=route == "dynamo")
    codebook = import_model(*sources, H, input="channel", bits=60, range=(-0.25, 0.25))
    assert encoder.training == (route == "modules")

    with torch.no_grad():
        levels = ((encoder.eval()(planes) + 0.25) * 128).floor().clamp(0, 63)
        g = pair[1]((levels + 0.5) / 128 - 0.25).numpy()
    w = (g[:, 0] - 1j * g[:, 1]) / np.linalg.norm(g, axis=(1, 3))[..., None]
    indices = list(map(UE(codebook).encode, TEST))
    assert indices[0] == int("".join(f"{int(level):06b}" for level in levels[0]), 2)
    assert (abs(BS(codebook).precoder_batch(indices) - w).max((1, 2)) < 1e-5).mean() > 0.9
