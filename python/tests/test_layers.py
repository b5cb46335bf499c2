"""Every layer against PyTorch's own."""

import inspect

import pytest
import torch
from torch import nn
from torch.autograd import gradcheck

import axnorm.torch as axt
from twins import (
    LAYERS,
    TOLERANCES,
    Unknown,
    assert_agree,
    channels_last,
    kernel_calls,
    step,
    twins,
)

every_layer = pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)

OPTIONS = [
    {},
    {"eps": 0.25},
    {"bias": False},
    {"affine": False},
    {"elementwise_affine": False},
    {"momentum": None, "track_running_stats": True},
    {"momentum": 0.7, "track_running_stats": True, "affine": True},
    {"track_running_stats": False},
]
LAYERS_WITH_OPTIONS = [
    (*layer, options)
    for layer in LAYERS
    for options in OPTIONS
    if options.keys() <= inspect.signature(getattr(nn, layer[0])).parameters.keys()
]


def compare(stock, ours, make_input, tolerance=1e-5):
    """Two training steps and one in evaluation, with and without autograd."""
    for training in (True, True, False):
        x = make_input()
        dy = torch.randn(x.shape).to(x.dtype)
        with kernel_calls() as calls:
            expected, got = step(stock.train(training), x, dy), step(ours.train(training), x, dy)
            with torch.inference_mode():
                expected["inferred"], got["inferred"] = stock(x), ours(x)
        assert [direction for direction, _ in calls] == ["forward", "backward", "forward"]
        assert_agree(got, expected, tolerance)
        for y in ("y", "inferred"):
            assert got[y].stride() == expected[y].stride()


@pytest.mark.parametrize(("name", "arguments", "shape", "options"), LAYERS_WITH_OPTIONS)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_matches_pytorch(name, arguments, shape, options, dtype):
    stock, ours = twins(name, arguments, dtype=dtype, **options)
    compare(stock, ours, lambda: (torch.randn(shape) * 2 + 1).to(dtype), TOLERANCES[dtype])


@every_layer
@pytest.mark.parametrize(
    "layout",
    [
        channels_last,
        lambda x: channels_last(x.repeat_interleave(2, -1))[..., ::2],
        lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    ],
)
def test_layouts(name, arguments, shape, layout):
    compare(*twins(name, arguments), lambda: layout(torch.randn(shape)))


@every_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.filterwarnings("ignore:Mismatch dtype")  # from PyTorch's RMSNorm
def test_autocast(name, arguments, shape, dtype):
    with torch.autocast("cpu", torch.float16 if dtype == torch.float16 else torch.bfloat16):
        compare(*twins(name, arguments), lambda: torch.randn(shape).to(dtype), TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_default_eps_of_rms_norm(dtype):
    stock, ours = twins("RMSNorm", (8,), dtype=dtype)
    x = torch.full((8,), 1e-8 if dtype == torch.float64 else 3e-4, dtype=dtype)
    torch.testing.assert_close(ours(x), stock(x))


@pytest.mark.parametrize("name", ["BatchNorm1d", "InstanceNorm1d"])
def test_tracking_turned_off_later(name):
    stock, ours = twins(name, (6,), track_running_stats=True)
    stock.track_running_stats = ours.track_running_stats = False
    compare(stock, ours, lambda: torch.randn(3, 6, 5))


@pytest.mark.parametrize(("name", "arguments", "shape", "options"), LAYERS_WITH_OPTIONS)
def test_same_constructor_and_state_dict(name, arguments, shape, options):
    stock, ours = twins(name, arguments, **options)
    assert repr(ours) == f"axnorm.{stock!r}"
    assert list(ours.state_dict()) == list(stock.state_dict())
    ours(torch.randn(shape))
    fresh = getattr(nn, name)(*arguments, **options)
    fresh.load_state_dict(ours.state_dict())
    assert_agree(fresh.state_dict(), ours.state_dict(), tolerance=0)
    theirs, mine = (inspect.signature(type(layer)).parameters.values() for layer in (stock, ours))
    assert [(p.name, p.default) for p in mine][: len(theirs)] == [
        (p.name, p.default) for p in theirs
    ]


@every_layer
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("masked", [False, True])
def test_gradcheck(name, arguments, shape, training, masked):
    options = {"affine": True, "track_running_stats": True} if "Instance" in name else {}
    _, layer = twins(name, arguments, dtype=torch.float64, **options)
    names, parameters = zip(*layer.train(training).named_parameters(), strict=True)
    mask = torch.rand(shape) < 0.8 if masked else None

    def run(x, *values):
        return torch.func.functional_call(layer, dict(zip(names, values, strict=True)), (x, mask))

    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    assert gradcheck(run, (x, *parameters), fast_mode=True)


@pytest.mark.parametrize("kind", ["standard", "rms", "l2"])
@pytest.mark.parametrize("mask_mode", ["zero", "stats_only"])
def test_gradcheck_over_any_axes(kind, mask_mode):
    shapes = [(3, 2, 4), (3, 1, 4), ()]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    options = {"kind": kind, "mask_mode": mask_mode, "activation": "silu", "gamma_offset": 1}
    mask = torch.tensor([[[1, 1, 0, 1]]])
    assert gradcheck(lambda x, *p: axt.normalize(x, (0, 2), *p, mask=mask, **options), inputs)


def test_normalize_with_scalars():
    x = torch.randn(3, 4, 5)
    var, mean = torch.var_mean(x, (0, 2), correction=0, keepdim=True)
    expected = (x - mean) / (var + 1e-5).sqrt() * 0.9 + 0.1
    torch.testing.assert_close(axt.normalize(x, (0, 2), 0.9, 0.1), expected)


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [("BatchNorm1d", (6,), (3, 6, 9)), ("GroupNorm", (2, 6), (3, 6, 9))]
    + [("InstanceNorm1d", (6,), shape) for shape in [(3, 6, 9), (6, 9)]],
)
def test_masking_equals_cutting(name, arguments, shape):
    options = {} if name == "GroupNorm" else {"track_running_stats": True, "affine": True}
    stock, ours = twins(name, arguments, **options)
    x, dy = torch.randn(2, *shape)
    x[..., 5:] = dy[..., 5:] = torch.nan
    got = step(ours, x, dy, (torch.arange(9) < 5).expand(*[1] * (len(shape) - 1), 9))
    for key in ("y", "dx"):
        got[key], padding = got[key].split([5, 4], -1)
        assert (padding == 0).all()
    assert_agree(got, step(stock, x[..., :5], dy[..., :5]))


@pytest.mark.parametrize("frozen", ["x", "weight", "bias"])
def test_only_some_gradients(frozen):
    x, results = torch.randn(4, 6), []
    for layer in twins("BatchNorm1d", (6,)):
        leaves = {"x": x.clone().requires_grad_(), **dict(layer.named_parameters())}
        given = leaves["x"]
        leaves.pop(frozen).requires_grad_(False)
        # Two calls, an in-place change of y and a broadcast dy, all of which models rely on.
        (layer(given).relu_().square() + layer(given)).sum().backward()
        results.append({name: leaf.grad for name, leaf in leaves.items()})
    assert_agree(results[1], results[0])


@pytest.mark.parametrize("layer", [LAYERS[0], LAYERS[6], LAYERS[9]])
def test_empty_batch(layer):
    name, arguments, shape = layer
    stock, ours = twins(name, arguments)
    x = torch.empty(0, *shape[1:])
    got = step(ours, x, x)
    assert got["y"].shape == got["dx"].shape == x.shape
    assert not got["d weight"].any() and not got["d bias"].any()
    stock(x)
    assert_agree(ours.state_dict(), stock.state_dict(), tolerance=0)


def test_lazily_negated_input():
    x = torch.randn(4, 8, dtype=torch.complex64).conj().imag
    stock, ours = twins("LayerNorm", (8,))
    assert_agree(step(ours, x, x), step(stock, x, x))


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("LayerNorm", (4,), (4, 5)),
        ("LayerNorm", (1,), (4, 5)),
        ("RMSNorm", ((2, 3),), (3,)),
        ("BatchNorm1d", (4,), (1, 4)),
        ("BatchNorm1d", (1,), (3, 4)),
        ("BatchNorm2d", (4,), (3, 4)),
        ("GroupNorm", (2, 4), (3, 6)),
        ("GroupNorm", (4, 4), (1, 4)),
        ("InstanceNorm1d", (4,), (2, 4, 1)),
        ("InstanceNorm1d", (4, 1e-5, 0.1, True), (2, 5, 3)),
    ],
)
@pytest.mark.parametrize("grad", [True, False])
def test_refuses_what_pytorch_refuses(name, arguments, shape, grad):
    stock, ours = twins(name, arguments)
    with pytest.raises((ValueError, RuntimeError)) as refusal:
        stock(torch.ones(shape))
    for mask in (None, torch.ones(shape, dtype=torch.bool)):
        with pytest.raises(refusal.type), torch.set_grad_enabled(grad):
            ours(torch.ones(shape), mask)


def outcome(layer, x):
    try:
        y = layer(x)
    except Exception as error:
        return type(error)
    if y.is_meta:
        return y.shape
    return (
        y.to_padded_tensor(0) if y.is_nested else y.dequantize() if y.is_quantized else y.to_dense()
    )


ODD_INPUTS = {
    "int64": lambda x: x.long(),
    "uint8": lambda x: x.abs().byte(),
    "complex": lambda x: x.cfloat(),
    "float8": lambda x: x.to(torch.float8_e4m3fn),
    "sparse": lambda x: x.to_sparse(),
    "mkldnn": lambda x: x.to_mkldnn(),
    "quantized": lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
    "nested": lambda x: torch.nested.nested_tensor([x[0], x[1, 1:]]),
    "jagged": lambda x: torch.nested.nested_tensor([x[0], x[1, 1:]], layout=torch.jagged),
    "subclass": lambda x: x.as_subclass(Unknown),
    "meta": lambda x: x.to("meta"),
    "nine axes": lambda x: x.reshape(*x.shape[:2], *[1] * (9 - x.dim()), *x.shape[2:]),
    "one channel": lambda x: x[:, :1],
    "no tensor": lambda x: x.tolist(),
}


@every_layer
@pytest.mark.parametrize("kind", ODD_INPUTS)
@pytest.mark.filterwarnings("ignore")
def test_odd_inputs_fare_as_in_pytorch(name, arguments, shape, kind):
    x = ODD_INPUTS[kind](torch.randn(shape))
    for training in (True, False):
        layers = twins(name, arguments, device="meta" if kind == "meta" else "cpu")
        with torch.no_grad():
            expected, got = (outcome(layer.train(training), x) for layer in layers)
        if isinstance(expected, torch.Tensor):
            assert type(got) is type(expected)
            torch.testing.assert_close(got, expected)
        else:
            assert got == expected


@every_layer
@pytest.mark.parametrize(
    "setting", [("eps", -1e-3), ("eps", torch.inf), ("momentum", 1.5), ("momentum", -0.5)]
)
def test_settings_that_the_library_refuses(name, arguments, shape, setting):
    x, results = torch.randn(shape), []
    for layer in twins(name, arguments):
        setattr(layer, *setting)
        results.append((outcome(layer, x), layer.state_dict()))
    if isinstance(results[0][0], type):
        assert results[1][0] == results[0][0]
    else:
        torch.testing.assert_close(results[1], results[0])
