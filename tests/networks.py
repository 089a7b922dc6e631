"""Small networks written straight in ONNX, and imported schemes of them that need no training."""

import numpy as np
from onnx import numpy_helper, parser

from cbedge.runtime.schemes import ClusteredScheme, UniformScheme
from cbedge.runtime.schemes.model_inputs import ModelInput

ENCODER = "flat = Flatten(planes) mixed = MatMul(flat, weight) features = Tanh(mixed)"
DECODER = "flat = MatMul(features, weight) planes = Reshape(flat, shape)"


def model(ends, nodes, **constants):
    text = f'<ir_version: 8, opset_import: ["": 17, "mine": 1]> network {ends} {{ {nodes} }}'
    made = parser.parse_model(text)
    del made.opset_import[1 + ("mine." in nodes) :]
    made.graph.initializer.extend(map(numpy_helper.from_array, constants.values(), constants))
    return made


def linear_pair(rows, antennas, values, batch="batch", weight=None, nodes=ENCODER, seed=0):
    """An encoder of `weight`, (2 * rows * antennas, values), and a decoder of its transpose."""
    if weight is None:
        weight = np.random.default_rng(seed).normal(size=(2 * rows * antennas, values)) / 2
    planes = f"(float[{batch}, 2, {rows}, {antennas}] planes)"
    features = f"(float[{batch}, {values}] features)"
    weight, shape = weight.astype(np.float32), np.array([-1, 2, rows, antennas])
    return (
        model(f"{planes} => {features}", nodes, weight=weight),
        model(f"{features} => {planes}", DECODER, weight=weight.T, shape=shape),
    )


def _shared(subcarriers, antennas, bits, seed, values, input, layers, batch, **options):
    given = ModelInput.of(input, subcarriers, **options)
    pair = linear_pair(given.rows, antennas, values, batch, seed=seed)
    models = (np.frombuffer(each.SerializeToString(), np.uint8) for each in pair)
    window = given.first_tap, given.taps, given.edges
    return subcarriers, antennas, bits * layers, layers, input, *window, *models


def uniform_scheme(
    subcarriers, antennas, bits, seed=0, input="channel", layers=1, batch="batch", **options
):
    """Three bits for each value."""
    shared = _shared(subcarriers, antennas, bits, seed, bits // 3, input, layers, batch, **options)
    return UniformScheme(*shared, -0.75, 1.0)


def clustered_scheme(
    subcarriers, antennas, bits, seed=0, input="angle-delay", layers=1, batch="batch", **options
):
    """One search up to 12 bits, and beyond them stages that overlap, on rotated axes."""
    rng, values = np.random.default_rng(seed), 21
    stages, axes = [(bits, 0, values)], np.eye(values)
    if bits > 12:
        widths = [min(7, left) for left in range(bits, 0, -7)]
        stages = [(width, 3 * n % 15, 1 + n % 5) for n, width in enumerate(widths)]
        axes = np.linalg.qr(rng.normal(size=(values, 19)))[0]
    centroids = rng.normal(scale=0.3, size=sum(size << width for width, _, size in stages))
    return ClusteredScheme(
        *_shared(subcarriers, antennas, bits, seed, values, input, layers, batch, **options),
        rng.normal(scale=0.1, size=values).astype(np.float32),
        axes.astype(np.float32),
        axes.T.astype(np.float32),
        np.array(stages, np.int32),
        centroids.astype(np.float32),
    )
