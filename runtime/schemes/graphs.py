"""A scheme's encoder as ONNX: opset 17, IR 8, static shapes and FP32, as TensorRT 8.6 needs.

The input `planes` is (1, 2, row, antenna) and the output `features` is (1, feature). The DFT
stays outside the graph, since TensorRT cannot parse it.
"""

import onnx
from onnx import numpy_helper, parser

from cbedge.runtime.schemes import ImportedScheme, Scheme


def encoder_onnx(scheme: Scheme) -> bytes:
    """The serialised model that computes `scheme.encoder`. An imported one is as it came."""
    if isinstance(scheme, ImportedScheme):
        return scheme.encoder_model.tobytes()
    nodes, constants = scheme.encoder_graph()
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17], producer_name: "cbedge">
        cbedge_{scheme.method}_encoder (float[1, 2, {scheme.rows}, {scheme.antennas}] planes)
            => (float[1, {scheme.feature_count}] features) {{ {nodes} }}""")
    model.graph.initializer.extend(map(numpy_helper.from_array, constants.values(), constants))
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()
