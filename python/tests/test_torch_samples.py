"""PyTorch's own sample inputs for the norm layers and functions, good and bad."""

import copy

import pytest
import torch
from torch.nn import functional as F

import axnorm.torch as axt
from twins import TOLERANCES, assert_agree, kernel_calls

pytestmark = pytest.mark.filterwarnings("ignore")

LAYERS = ["LayerNorm", "RMSNorm", "GroupNorm"]
LAYERS += [f"{kind}Norm{rank}d" for kind in ("Batch", "Instance") for rank in (1, 2, 3)]
FUNCTIONS = ["layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm"]


@pytest.fixture(scope="module")
def samples():
    """Imported late, since that takes seconds. The import also freezes PyTorch's flags."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.testing._internal.common_modules import module_db
    functions = [info for info in op_db if not info.variant_test_name]
    return {info.name.split(".")[-1]: info for info in (*module_db, *functions)}


def tensors_in(*arguments):
    return [t for t in torch.utils._pytree.tree_leaves(arguments) if isinstance(t, torch.Tensor)]


def strided(x):
    return torch.stack([x, x], -1)[..., 0].detach().requires_grad_(x.requires_grad)


def outcome(function, args, kwargs, widen):
    """y, the gradients and the state afterwards, or the type of the refusal."""
    function, args, kwargs = copy.deepcopy((function, args, kwargs))
    tensors = tensors_in(args, kwargs)
    if isinstance(function, torch.nn.Module):
        tensors += function.state_dict(keep_vars=True).values()
    floats = [t for t in tensors if t.is_floating_point()]
    types = [t.dtype for t in floats]
    for tensor in floats if widen else ():
        tensor.data = tensor.data.double()
    try:
        y = function(*args, **kwargs)
    except Exception as error:
        return type(error)
    sources = [t for t in floats if t.requires_grad]
    dy = torch.arange(y.numel()).cos().reshape(y.shape).bfloat16().to(y.dtype)
    gradients = torch.autograd.grad(y, sources, dy) if y.numel() and sources else ()
    results = [y, *gradients, *(floats if y.numel() else ())]
    return {str(i): t.detach().to(types[0]) if widen else t.detach() for i, t in enumerate(results)}


def compare(ours, stock, args, kwargs, dtype):
    """PyTorch rules on what is taken. Its float64 result is the reference for the values."""
    verdict = outcome(stock, args, kwargs, widen=False)
    with kernel_calls() as calls:
        got = outcome(ours, args, kwargs, widen=False)
    if isinstance(verdict, type) or isinstance(got, type):
        assert got == verdict
        return
    assert got["0"].dtype == verdict["0"].dtype
    assert_agree(got, outcome(stock, args, kwargs, widen=True), max(TOLERANCES[dtype], 1e-9))
    # Some samples have a negative eps or momentum, which only PyTorch takes.
    negative = any(isinstance(value, float) and value < 0 for value in (*args, *kwargs.values()))
    assert calls or negative or got["0"].numel() == 0


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("training", [True, False])
def test_module_db(samples, name, dtype, training):
    info = samples[name]
    options = {"device": "cpu", "dtype": dtype, "requires_grad": True, "training": training}
    for sample in info.module_inputs_func(info, **options):
        made, given = sample.constructor_input, sample.forward_input
        stock = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
        ours = axt.replace_norms(copy.deepcopy(stock))
        for args in (given.args, [strided(x) for x in given.args]):
            compare(ours, stock, args, given.kwargs, dtype)


@pytest.mark.parametrize("name", LAYERS)
def test_module_db_errors(samples, name):
    info = samples[name]
    options = {"device": "cpu", "dtype": torch.float32, "requires_grad": False, "training": True}
    find = info.module_error_inputs_func or (lambda *_, **__: [])
    for error in find(info, **options):
        made, given = (
            getattr(error.module_error_input, f"{s}_input") for s in ("constructor", "forward")
        )
        if made.kwargs.get("eps") == 0:  # a documented difference
            continue
        with pytest.raises(error.error_type):
            getattr(axt, name)(*made.args, **made.kwargs)(*given.args, **given.kwargs)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_op_db(samples, name, dtype):
    info = samples[name]
    inputs = list(info.reference_inputs("cpu", dtype, requires_grad=True))
    if info.error_inputs_func and dtype == torch.float32:
        inputs += [error.sample_input for error in info.error_inputs("cpu")]
    assert inputs
    for sample in inputs:
        for x in (sample.input, strided(sample.input)):
            compare(getattr(axt, name), getattr(F, name), (x, *sample.args), sample.kwargs, dtype)
