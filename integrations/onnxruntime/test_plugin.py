"""What ONNX's node tests leave out, against formulas in float64."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from sessions import PLUGIN, calls, options_with_plugin

Array = NDArray[Any]
Shape = tuple[int, ...]

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
EPSILON = float(np.float32(1e-5))
SKIP_EPSILON = float(np.float32(1e-12))
MICROSOFT = "com.microsoft"


def draw(shape: Shape, dtype: Any = np.float32, mean: float = 0, seed: int = 0) -> Array:
    values: Array = np.random.default_rng([seed, *shape]).normal(mean, 1, shape)
    return values.astype(dtype)


def wide(array: Array) -> Array:
    return array.astype(np.float64)


def standardize(
    x: Array, axis: int, epsilon: float = EPSILON, centred: bool = True
) -> tuple[Array, Array, Array]:
    """xhat, mean and rstd over the axes from `axis` on."""
    axes = tuple(range(axis % x.ndim, x.ndim))
    mean = wide(x).mean(axes, keepdims=True) * centred
    rstd = 1 / np.sqrt(((wide(x) - mean) ** 2).mean(axes, keepdims=True) + epsilon)
    return (wide(x) - mean) * rstd, mean, rstd


def assert_close(got: Array, want: Array, dtype: Any) -> None:
    """Within one rounding for 16 bits, and otherwise within the units that axnorm promises."""
    units = 1 if got.itemsize == 2 else 32
    tolerance = units * float(np.spacing(np.ones(1, dtype))[0])
    assert got.dtype == dtype and got.shape == want.shape
    np.testing.assert_allclose(wide(got), want, rtol=tolerance, atol=tolerance)


def model_of(
    nodes: Sequence[onnx.NodeProto],
    inputs: dict[str, Array],
    outputs: Sequence[str],
    opsets: dict[str, int],
    weights: dict[str, Array] | None = None,
) -> bytes:
    """The outputs' types and shapes are left for the runtime to infer."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return bytes(helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString())


def run_model(model: bytes, inputs: dict[str, Array], options: Any) -> list[Array]:
    """Goes through OrtValues, since the runtime converts no bfloat16 to or from NumPy."""
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    feeds = {name: wrap(a, helper.np_dtype_to_tensor_dtype(a.dtype)) for name, a in inputs.items()}
    outputs = onnxruntime.InferenceSession(model, options).run_with_ort_values(None, feeds)
    return [
        np.frombuffer(
            ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()),
            helper.tensor_dtype_to_np_dtype(value.element_type()),
        ).reshape(value.shape())
        for value in outputs
    ]


def run(
    op: str,
    opset: int,
    inputs: Sequence[Array | None],
    outputs: Sequence[str] = ("y",),
    threads: int = 1,
    **attributes: Any,
) -> list[Array]:
    """One node, which the plug-in must be the one to run. None and "" leave an operand out."""
    skip = op.startswith("Skip")
    names = ["" if array is None else f"input{i}" for i, array in enumerate(inputs)]
    feeds = {name: array for name, array in zip(names, inputs, strict=True) if array is not None}
    node = helper.make_node(op, names, outputs, domain=MICROSOFT if skip else "", **attributes)
    opsets = {"": opset} | ({MICROSOFT: 1} if skip else {})
    options = options_with_plugin(skip_norms=skip)
    options.intra_op_num_threads = threads
    before = calls()
    results = run_model(model_of([node], feeds, [o for o in outputs if o], opsets), feeds, options)
    assert calls() == before + 1
    return results


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("opset", [11, 17, 23])
def test_layer_norm(dtype: Any, opset: int) -> None:
    x, scale, bias = draw((2, 3, 20), dtype), draw((3, 20), dtype), draw((3, 20), dtype, seed=1)
    xhat, mean, rstd = standardize(x, 1)
    got = run("LayerNormalization", opset, [x, scale, bias], ["y", "mean", "rstd"], axis=1)
    assert_close(got[0], xhat * wide(scale) + wide(bias), dtype)
    assert_close(got[1], mean, np.float32)
    assert_close(got[2], rstd, np.float32)


def test_layer_norm_without_its_mean_and_with_a_bfloat16_stash() -> None:
    x, scale = draw((4, 20)), draw((20,))
    xhat, _, rstd = standardize(x, -1)
    stash = onnx.TensorProto.BFLOAT16
    got = run("LayerNormalization", 17, [x, scale], ["y", "", "rstd"], stash_type=stash)
    assert_close(got[0], xhat * scale, np.float32)
    assert_close(got[1], rstd, ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("shape", "axis", "scale_shape", "bias_shape"),
    [
        ((2, 3, 8), -1, (2, 1, 8), (3, 8)),
        ((2, 3, 8), 1, (8,), (3, 1)),
        ((4, 4), 1, (4, 1), (1,)),
        ((2, 3, 8), 0, (), (2, 3, 8)),
        ((2,) * 10, 4, (2,) * 6, (2, 2)),
    ],
)
def test_broadcasting(shape: Shape, axis: int, scale_shape: Shape, bias_shape: Shape) -> None:
    x, scale, bias = draw(shape), draw(scale_shape, seed=1), draw(bias_shape, seed=2)
    [y] = run("LayerNormalization", 17, [x, scale, bias], axis=axis)
    assert_close(y, standardize(x, axis)[0] * scale + bias, np.float32)


def test_a_flat_scale_over_several_axes() -> None:
    x, scale = draw((2, 3, 8)), draw((24,))
    [y] = run("LayerNormalization", 11, [x, scale], axis=1)
    assert_close(y, standardize(x, 1)[0] * scale.reshape(3, 8), np.float32)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rms_norms(dtype: Any) -> None:
    x, scale = draw((2, 3, 20), dtype, mean=1), draw((20,), dtype)
    xhat, _, rstd = standardize(x, -1, 0.25, centred=False)
    [y] = run("RMSNormalization", 23, [x, scale], epsilon=0.25)
    assert_close(y, xhat * wide(scale), dtype)
    got = run("SimplifiedLayerNormalization", 17, [x, scale], ["y", "rstd"], epsilon=0.25)
    assert_close(got[0], xhat * wide(scale), dtype)
    assert_close(got[1], rstd, np.float32)


def test_an_output_of_the_scales_type() -> None:
    x, scale = draw((3, 20), np.float16), draw((20,))
    [y] = run("SimplifiedLayerNormalization", 17, [x, scale])
    assert_close(y, standardize(x, -1, centred=False)[0] * scale, np.float32)


@pytest.mark.parametrize(
    ("dtype", "mean"), [*((dtype, 0) for dtype in FLOATS), (np.float32, 30_000)]
)
@pytest.mark.parametrize(
    ("op", "opset", "groups", "parameters"),
    [
        ("InstanceNormalization", 22, 6, 6),
        ("GroupNormalization", 18, 2, 2),
        ("GroupNormalization", 21, 2, 6),
    ],
)
def test_channels(
    dtype: Any, mean: float, op: str, opset: int, groups: int, parameters: int
) -> None:
    x = draw((2, 6, 5, 7), dtype, mean)
    scale, bias = draw((parameters,), dtype), draw((parameters,), dtype, seed=1)
    attributes: dict[str, Any] = {"num_groups": groups} if op == "GroupNormalization" else {}
    [y] = run(op, opset, [x, scale, bias], **attributes)
    xhat = standardize(x.reshape(2, groups, -1), -1)[0].reshape(2, parameters, -1)
    assert_close(y, (xhat * wide(scale)[:, None] + wide(bias)[:, None]).reshape(x.shape), dtype)


def test_group_norm_with_a_single_scale() -> None:
    x, scale, bias = draw((2, 4, 9)), draw((1,)), draw((4,))
    [y] = run("GroupNormalization", 21, [x, scale, bias], num_groups=2)
    xhat = standardize(x.reshape(2, 2, -1), -1)[0].reshape(x.shape)
    assert_close(y, xhat * scale + bias[:, None], np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("with_bias", [True, False])
@pytest.mark.parametrize(
    ("shape", "skip_shape"),
    [((2, 3, 20), (2, 3, 20)), ((2, 3, 20), (1, 3, 20)), ((2, 3, 20), (3, 20)), ((3, 20), (3, 20))],
)
def test_skip_norms(
    dtype: Any, centred: bool, with_bias: bool, shape: Shape, skip_shape: Shape
) -> None:
    x, skip = draw(shape, dtype), draw(skip_shape, dtype, seed=1)
    gamma, beta, bias = (draw((20,), dtype, seed=seed) for seed in range(3))
    op = "SkipLayerNormalization" if centred else "SkipSimplifiedLayerNormalization"
    inputs = [x, skip, gamma, *[beta] * centred, *[bias] * with_bias]
    y, mean, rstd, total = run(op, 17, inputs, ["y", "mean", "rstd", "sum"])
    assert_close(total, wide(x) + wide(skip) + wide(bias) * with_bias, dtype)
    xhat, want_mean, want_rstd = standardize(total, -1, SKIP_EPSILON, centred)
    assert_close(y, xhat * wide(gamma) + wide(beta) * centred, dtype)
    assert_close(mean, want_mean, np.float32)
    assert_close(rstd, want_rstd, np.float32)


def test_skip_norm_with_a_bias_but_no_beta_or_sum() -> None:
    x, skip, gamma, bias = draw((2, 3, 20)), draw((3, 20)), draw((20,)), draw((20,), seed=1)
    [y] = run("SkipLayerNormalization", 17, [x, skip, gamma, None, bias])
    assert_close(y, standardize(wide(x) + skip + bias, -1, SKIP_EPSILON)[0] * gamma, np.float32)


def test_a_large_mean_on_any_number_of_threads() -> None:
    x, scale = draw((512, 768), mean=30_000), draw((768,))
    one, three = (run("LayerNormalization", 17, [x, scale], threads=n)[0] for n in (1, 3))
    assert_close(one, standardize(x, -1)[0] * scale, np.float32)
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("op", ["LayerNormalization", "InstanceNormalization"])
def test_an_empty_batch(op: str) -> None:
    [y] = run(op, 17, [draw((0, 4, 4)), draw((4,)), draw((4,))])
    assert y.shape == (0, 4, 4)


@pytest.mark.parametrize(
    ("op", "parameters", "attributes", "message"),
    [
        ("LayerNormalization", 5, {}, "does not broadcast"),
        ("LayerNormalization", 4, {"epsilon": -1.0}, "eps"),
        ("InstanceNormalization", 5, {}, "the scale has 5 elements; expected 6"),
        ("GroupNormalization", 6, {"num_groups": 4}, "num_groups must divide"),
    ],
)
def test_refusals(op: str, parameters: int, attributes: dict[str, Any], message: str) -> None:
    with pytest.raises((InvalidArgument, RuntimeError), match=f"axnorm: .*{message}"):
        run(op, 21, [draw((2, 6, 4)), draw((parameters,)), draw((parameters,))], **attributes)


def test_the_switch_takes_only_0_or_1() -> None:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("axnorm.skip_norms", "yes")
    with pytest.raises((InvalidArgument, Fail), match="skip_norms must be"):
        options.register_custom_ops_library(PLUGIN)


def block(opsets: dict[str, int]) -> tuple[bytes, dict[str, Array]]:
    """Its optimization needs the first norm's output shape, and fuses into com.microsoft."""
    nodes = [
        helper.make_node("LayerNormalization", ["x", "scale", "bias"], ["normalized"]),
        helper.make_node("MatMul", ["normalized", "matrix"], ["product"]),
        helper.make_node("Mul", ["product", "half"], ["scaled"]),
        helper.make_node("Add", ["scaled", "x"], ["total"]),
        helper.make_node("LayerNormalization", ["total", "scale", "bias"], ["y"]),
    ]
    weights = {"scale": draw((16,)), "bias": draw((16,), seed=1), "matrix": draw((16, 16))}
    weights["half"] = np.array(0.5, np.float32)
    inputs = {"x": draw((2, 3, 16))}
    return model_of(nodes, inputs, ["y"], opsets, weights), inputs


@pytest.mark.parametrize(
    ("opsets", "skip_norms", "ours"),
    [({"": 14}, False, 1), ({"": 17}, False, 1), ({"": 17, MICROSOFT: 1}, True, 2)],
)
def test_the_optimized_graph_is_the_runtimes_own(
    tmp_path: Path, opsets: dict[str, int], skip_norms: bool, ours: int
) -> None:
    model, inputs = block(opsets)
    graphs, results, before = [], [], calls()
    for options in (onnxruntime.SessionOptions(), options_with_plugin(skip_norms)):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        results += run_model(model, inputs, options)
        graphs.append(onnx.load(options.optimized_model_filepath).graph)
    assert calls() == before + ours
    assert MICROSOFT in {node.domain for node in graphs[0].node}
    assert graphs[0].node == graphs[1].node
    np.testing.assert_allclose(results[1], results[0], atol=1e-5)
