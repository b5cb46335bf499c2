"""What people do with a model, on a converted one beside the stock one."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint

import axnorm.torch as axt
import foreign_norms as foreign
from test_package import python_blocks
from twins import Unknown, assert_agree, kernel_calls, randomize, step

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

SHAPE = (3, 6, 4, 5)
NORMS = 8


@pytest.fixture
def stock():
    """In float64, so that comparisons can be tight."""
    model = nn.Sequential(
        nn.Conv2d(6, 6, 1),
        nn.BatchNorm2d(6),
        nn.SiLU(inplace=True),
        nn.Sequential(nn.GroupNorm(2, 6), nn.Tanh()),
        nn.InstanceNorm2d(6, track_running_stats=True),
        foreign.ChannelLayerNorm(6),
        nn.SiLU(),
        foreign.GroupNormAct(6),
        nn.LayerNorm(5),
        nn.SiLU(),
        nn.RMSNorm(5, eps=1e-6),
        foreign.RenamedLayerNorm(5),
    )
    return randomize(model).double()


@pytest.fixture(params=[False, True], ids=["converted", "fused"])
def ours(stock, request):
    model = axt.replace_norms(copy.deepcopy(stock), fuse=request.param)
    summary = axt.summary(model)
    assert (len(summary.converted), len(summary.fused)) == (NORMS, 4 * request.param)
    return model


@pytest.fixture
def x():
    return torch.randn(SHAPE, dtype=torch.float64)


def gradient_penalty(model, x):
    x = x.clone().requires_grad_()
    (dx,) = torch.autograd.grad(model(x).sin().sum(), x, create_graph=True)
    return torch.autograd.grad(dx.square().sum(), [x, *model.parameters()], materialize_grads=True)


def batched_gradients(model, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(model(x), x, torch.stack([x, x.cos()]), is_grads_batched=True)


def vmap_of_backward(model, x):
    x = x.clone().requires_grad_()
    y = model(x)
    return torch.vmap(lambda dy: torch.autograd.grad(y, x, dy))(torch.stack([x, x.cos()]).detach())


def per_sample_gradients(model, x):
    def loss(parameters, sample):
        return torch.func.functional_call(model, parameters, sample[None]).sin().sum()

    model.eval()
    return torch.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), x)


def functional_training(model, x):
    def loss(x, buffers):
        return torch.func.functional_call(model, buffers, x).sin().sum()

    return torch.func.grad(loss)(x, dict(model.named_buffers()))


def forward_mode(model, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))))


def checkpointed(model, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(checkpoint(model, x, use_reentrant=False), x, x)


def subclass(model, x):
    y = model(x.as_subclass(Unknown))
    assert type(y) is Unknown
    return y.as_subclass(torch.Tensor)


def on_the_meta_device(model, x):
    y = copy.deepcopy(model).to("meta")(x.to("meta"))
    return y.shape


def hooked_later(model, x):
    seen = []
    for layer in (model[1], model[6], model[7].act):
        layer.register_forward_hook(lambda _, given, y: seen.extend([given[0].clone(), y.clone()]))
    return model(x), seen


def sliced(model, x):
    return model[:2](x), model[1:9](x)


def pruned(model, x):
    prune.l1_unstructured(model[8], "weight", 2)
    return model(x)


def copied(model, x):
    return copy.deepcopy(model)(x), pickle.loads(pickle.dumps(model))(x)


@pytest.mark.parametrize(
    "workflow",
    [
        gradient_penalty,
        batched_gradients,
        vmap_of_backward,
        per_sample_gradients,
        functional_training,
        forward_mode,
        checkpointed,
        subclass,
        on_the_meta_device,
        hooked_later,
        sliced,
        pruned,
        copied,
    ],
)
def test_workflow(stock, ours, x, workflow):
    torch.testing.assert_close(workflow(ours, x), workflow(stock, x))
    assert_agree(ours.state_dict(), stock.state_dict(), 1e-10)


@pytest.mark.parametrize("training", [True, False])
def test_plain_calls_run_the_kernels(stock, ours, x, training):
    with kernel_calls() as calls, torch.device("cpu"):
        assert_agree(step(ours.train(training), x, x), step(stock.train(training), x, x), 1e-10)
    assert len(calls) == 2 * NORMS
    assert sum(op.activation is not None for _, op in calls) == 2 * len(axt.summary(ours).fused)


def reloaded(script):
    return torch.jit.load(io.BytesIO(script.save_to_buffer()))


def operators(program):
    if isinstance(program, torch.jit.ScriptModule):
        return str(program.inlined_graph).replace("__torch__.axnorm", "")
    return program.code + str([type(m).__module__ for m in program.modules()])


@pytest.mark.parametrize(
    "export",
    [
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.export.export(model, (x,), strict=True).module(),
        lambda model, x: torch.fx.symbolic_trace(model),
        lambda model, x: reloaded(torch.jit.script(model)),
        lambda model, x: reloaded(torch.jit.trace(model, x, check_trace=False)),
    ],
    ids=["export", "strict export", "fx", "script", "trace"],
)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_exports_have_stock_operators(stock, ours, x, export, training):
    program = export(ours.train(training), x.cos())
    # Tracing may have run the model, and strict export drops the buffers that it does not use.
    assert not program.load_state_dict(stock.state_dict(), strict=False).missing_keys
    assert "axnorm::" not in operators(program) and "ops.axnorm" not in operators(program)
    with kernel_calls() as calls:
        got, expected = step(program, x, x), step(stock.train(training), x, x)
    assert not calls
    assert_agree(got, {name: expected[name] for name in got}, 1e-10)
    assert all(name in got or "num_batches_tracked" in name for name in expected)
    assert len(axt.summary(ours).converted) == NORMS


@pytest.mark.parametrize("momentum", [0.1, None])
def test_an_fx_graph_follows_train_and_eval(stock, ours, x, momentum):
    stock[1].momentum = ours[1].momentum = momentum
    graph = torch.fx.symbolic_trace(ours.eval())
    assert "axnorm" not in operators(graph)
    for training in (True, True, False):
        torch.testing.assert_close(graph.train(training)(x), stock.train(training)(x))


@pytest.mark.parametrize("convert", [torch.fx.symbolic_trace, torch.jit.script])
def test_a_layer_by_itself_keeps_its_activation_and_drops_no_mask(convert, x):
    layer = axt.LayerNorm(5, activation="silu").double()
    program = convert(layer)
    torch.testing.assert_close(program(x), layer(x))
    with pytest.raises((AssertionError, torch.jit.Error), match="no mask"):
        program(x, x > 0)


def test_onnx(stock, ours, x):
    from onnx.reference import ReferenceEvaluator

    stock, ours, x = stock.float().eval(), ours.float().eval(), x.float()
    proto = torch.onnx.export(ours, (x.cos(),), dynamo=True, verbose=False).model_proto
    assert {node.domain for node in proto.graph.node} == {""}
    (y,) = ReferenceEvaluator(proto).run(None, {proto.graph.input[0].name: x.numpy()})
    assert_agree({"y": torch.from_numpy(y)}, {"y": stock(x).detach()}, 1e-3)


@pytest.mark.parametrize("training", [True, False])
def test_compile_sees_stock_operators(stock, ours, x, training):
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    assert_agree(step(compiled.train(training), x, x), step(stock.train(training), x, x), 1e-10)
    assert "batch_norm" in graphs[0].code and "axnorm" not in graphs[0].code


def test_fuse_modules_after_restoring(stock, ours, x):
    assert repr(axt.restore_norms(ours)) == repr(stock)
    folded = torch.ao.quantization.fuse_modules(ours.eval(), ["0", "1"])
    assert type(folded[1]) is nn.Identity
    torch.testing.assert_close(folded(x), stock.eval()(x))


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_padded_transformer_encoder_with_a_hook(fuse):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    stock = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8)).eval()
    ours = axt.replace_norms(copy.deepcopy(stock), fuse)
    x, padding, results = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]]), []
    for model in (ours, stock):
        model.layers[0].norm1.register_forward_hook(lambda *_: None)
        with torch.no_grad():
            results.append(model(x, src_key_padding_mask=padding))
    torch.testing.assert_close(*results)


def test_what_must_not_be_fused():
    class Skipping(nn.Sequential):
        def forward(self, x):
            return self[0](x) + self[1](x)

    norm, x = nn.LayerNorm(4), torch.randn(3, 4)
    parts = nn.Sequential(norm, nn.GELU("tanh")), Skipping(norm, nn.ReLU()), norm, nn.SiLU(), norm
    stock = nn.Sequential(*parts)
    ours = axt.replace_norms(copy.deepcopy(stock), fuse=True)
    with kernel_calls() as calls:
        torch.testing.assert_close(ours(x), stock(x))
    assert [op.activation for _, op in calls] == [None, None, "silu", None]


def test_manual_examples_run(capsys):
    exec("\n".join(python_blocks("docs/pytorch.md")), {"__name__": "manual"})
    assert "Fused with silu: 1" in capsys.readouterr().out


def test_a_scripted_sync_batch_norm_evaluates_and_refuses_to_train(x):
    layer = axt.SyncBatchNorm.convert_sync_batchnorm(randomize(nn.BatchNorm2d(6)).double())
    program = torch.jit.script(layer)
    torch.testing.assert_close(program.eval()(x), layer.eval()(x))
    with pytest.raises(torch.jit.Error, match="cannot be synchronized"):
        program.train()(x)
