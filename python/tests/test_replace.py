"""replace_norms, and replaced models under PyTorch's tracers and data loader."""

import copy
import pickle
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

import axnorm.torch as axt
from axnorm import _core
from twins import LAYERS, assert_agree, randomize, step

SHAPE = (3, 6, 4, 5)


@pytest.fixture
def stock():
    return randomize(
        nn.Sequential(
            nn.BatchNorm2d(6),
            nn.Sequential(nn.GroupNorm(2, 6), nn.Tanh()),  # or the next layer cancels its gradients
            nn.InstanceNorm2d(6, track_running_stats=True),
            nn.LayerNorm(5),
            nn.RMSNorm(5),
        )
    )


@pytest.fixture
def ours(stock):
    return axt.replace_norms(copy.deepcopy(stock))


@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)
def test_every_layer_is_replaced(name, arguments, shape):
    model = nn.Sequential(nn.Sequential(randomize(getattr(nn, name)(*arguments)))).eval()
    x = torch.randn(shape)
    expected, tensors = model(x), model.state_dict(keep_vars=True)
    assert axt.replace_norms(model) is model
    assert type(model[0][0]) is getattr(axt, name)
    assert all(new is tensors[key] for key, new in model.state_dict(keep_vars=True).items())
    torch.testing.assert_close(model(x), expected)
    torch.testing.assert_close(pickle.loads(pickle.dumps(model))(x), expected)


@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)
@pytest.mark.parametrize("synchronized", [False, True])
def test_every_layer_is_restored(name, arguments, shape, synchronized):
    model = nn.Sequential(getattr(nn, name)(*arguments), nn.ReLU())
    before = [(type(module), set(vars(module))) for module in model.modules()]
    axt.replace_norms(model, fuse=True)
    if synchronized:
        axt.SyncBatchNorm.convert_sync_batchnorm(model)
    assert axt.restore_norms(model) is model
    assert [(type(module), set(vars(module))) for module in model.modules()] == before


def test_a_layer_with_an_activation_is_not_restored():
    layer = axt.LayerNorm(4, activation="relu")
    with pytest.warns(UserWarning, match="activation"):
        assert type(axt.restore_norms(layer)) is axt.LayerNorm


def test_summary():
    model = nn.Sequential(nn.LayerNorm(4), nn.SiLU(), nn.LayerNorm(4), nn.LazyBatchNorm1d())
    summary = axt.summary(axt.replace_norms(model, fuse=True))
    assert summary.converted == {"0": "LayerNorm", "2": "LayerNorm"}
    assert summary.fused == {"0": "silu"}
    assert str(summary).splitlines() == [
        "3 norm layers found.",
        "Converted LayerNorm: 0 and 1 more",
        "Fused with silu: 0",
        "Left LazyBatchNorm1d (it is lazy, and has not run yet): 3",
    ]


def test_repr_and_profiler_show_our_layers():
    model = axt.replace_norms(nn.Sequential(nn.BatchNorm1d(4), nn.ReLU(), nn.RMSNorm(4)), True)
    assert "axnorm.BatchNorm1d(4" in repr(model)
    with torch.profiler.profile() as profile:
        model(torch.randn(3, 4)).sum().backward()
        with torch.no_grad():
            model[2](torch.randn(3, 4))
    assert [event.name for event in profile.events() if event.name.startswith("axnorm::")] == [
        "axnorm::batch_norm_relu",
        "axnorm::rms_norm",
        "axnorm::rms_norm_backward",
        "axnorm::batch_norm_relu_backward",
        "axnorm::rms_norm",
    ]


def test_hooks_and_shared_layers_survive():
    layer = nn.LayerNorm(4)
    layer.register_forward_hook(lambda module, inputs, y: y + 1)
    model, x = nn.Sequential(layer, layer), torch.randn(2, 4)
    expected = model(x)
    axt.replace_norms(model)
    assert model[0] is model[1] and type(layer) is axt.LayerNorm
    torch.testing.assert_close(model(x), expected)


def test_what_might_differ_is_left_alone():
    class Doubled(nn.LayerNorm):
        def forward(self, x):
            return 2 * super().forward(x)

    patched = nn.LayerNorm(4)
    patched.forward = torch.neg
    model = nn.Sequential(Doubled(4), patched, nn.LazyBatchNorm1d(), weight_norm(nn.RMSNorm(4)))
    before = list(map(type, model))
    with pytest.warns(
        UserWarning, match="(?s)converted nothing.*known norms.*patched.*lazy.*param"
    ):
        assert list(map(type, axt.replace_norms(model))) == before


def test_convert_sync_batchnorm(stock):
    group = object()
    assert axt.SyncBatchNorm.convert_sync_batchnorm(stock, group) is stock
    assert [type(layer) is axt.SyncBatchNorm for layer in stock] == [True] + [False] * 4
    assert stock[0].process_group is group


@pytest.mark.parametrize(
    ("options", "batches"),
    [
        ({"backend": "inductor"}, [(True, 3)]),
        ({"backend": "aot_eager", "dynamic": True}, [(True, 3), (True, 7), (False, 7)]),
    ],
)
def test_compile(stock, ours, options, batches):
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, **options)
    for training, batch in batches:
        x, dy = (torch.randn(batch, *SHAPE[1:]).to(memory_format=torch.channels_last) for _ in "xy")
        assert_agree(step(compiled.train(training), x, dy), step(stock.train(training), x, dy))


@pytest.mark.parametrize("axes", [(0, 2), ()])
def test_compile_normalize(axes):
    def run(x):
        return axt.normalize(x, axes, 0.9, mask=x[:, :1] > -1, kind="rms", activation="relu")

    x = torch.randn(SHAPE, requires_grad=True)
    compiled = torch.compile(run, backend="aot_eager", fullgraph=True)
    got, expected = ((y := f(x), *torch.autograd.grad(y.sum(), x)) for f in (compiled, run))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@pytest.mark.parametrize("masked", [False, True])
def test_compile_a_layer_with_an_activation(masked):
    eager, x, dy = axt.BatchNorm2d(6, activation="silu"), *torch.randn(2, *SHAPE)
    compiled = torch.compile(copy.deepcopy(eager), backend="aot_eager", fullgraph=True)
    mask = x[:, :1] > -1 if masked else None
    assert_agree(step(compiled, x, dy, mask), step(eager, x, dy, mask))


def test_compile_cumulative_average():
    stock, ours = nn.BatchNorm2d(6, momentum=None), axt.BatchNorm2d(6, momentum=None)
    compiled = torch.compile(ours, backend="aot_eager")
    for x, dy in torch.randn(3, 2, *SHAPE):
        assert_agree(step(compiled, x, dy), step(stock, x, dy))


@pytest.mark.parametrize("threads", [1, 3])
def test_layers_follow_torch_threads(monkeypatch, request, threads):
    seen = []
    for name in ("forward", "backward"):
        monkeypatch.setattr(_core, name, lambda op, threads, *rest: seen.append(threads))
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    axt.LayerNorm(4)(torch.ones(4)).sum().backward()
    assert seen == [threads, threads]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_data_loader_workers():
    layer, x = axt.LayerNorm(4096, elementwise_affine=False), torch.randn(2, 256, 4096)
    expected = layer(x)  # large enough to start the parent's threads
    loader = torch.utils.data.DataLoader(
        x,
        batch_size=None,
        collate_fn=layer,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert torch.equal(torch.stack(list(loader)), expected)
