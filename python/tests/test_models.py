"""Real models compute the same with their norms replaced: python/check --slow."""

import copy

import pytest
import torch
from torch import nn

import axnorm.torch as axt
from twins import assert_agree, kernel_calls, randomize

pytestmark = pytest.mark.slow


def replaced(stock, layer_type, count):
    ours = axt.replace_norms(copy.deepcopy(stock))
    assert sum(type(layer) is layer_type for layer in ours.modules()) == count
    return ours


def assert_same_training(stock, ours, loss_of, learning_rate, least_fall=0.1):
    curves = []
    for model in (stock, ours):
        torch.manual_seed(0)  # the same dropout
        optimizer = torch.optim.SGD(model.train().parameters(), learning_rate)
        curves.append([])
        for _ in range(5):
            optimizer.zero_grad()
            loss = loss_of(model)
            loss.backward()
            optimizer.step()
            curves[-1].append(loss.item())
    print("stock", curves[0], "axnorm", curves[1], sep="\n")
    assert curves[0][-1] < (1 - least_fall) * curves[0][0]
    assert curves[1] == pytest.approx(curves[0], rel=1e-3)


def test_distilgpt2():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer = AutoTokenizer.from_pretrained(name)
    stock = AutoModelForCausalLM.from_pretrained(name).eval()
    ours = replaced(stock, axt.LayerNorm, 13)
    prompt = tokenizer("The lighthouse keeper opened the door and", return_tensors="pt")
    expected, got = (
        model.generate(**prompt, max_new_tokens=40, min_new_tokens=40, do_sample=False)
        for model in (stock, ours)
    )
    assert tokenizer.decode(got[0]) == tokenizer.decode(expected[0])
    assert_same_training(stock, ours, lambda model: model(expected, labels=expected).loss, 1e-3)


def test_resnet18():
    import timm

    stock = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    ours = replaced(stock, axt.BatchNorm2d, 20)
    noise = torch.randn(4, 3, 28, 28)
    images, small = (nn.functional.interpolate(noise, size, mode="bilinear") for size in (224, 96))
    with torch.no_grad():
        for x in (images, images.to(memory_format=torch.channels_last)):
            torch.testing.assert_close(ours(x), stock(x), rtol=1e-5, atol=1e-4)

    def loss_of(model):
        logits = model(small.to(model.fc.weight.dtype))
        return nn.functional.cross_entropy(logits, torch.arange(4))

    # Training this model amplifies rounding: with large float32 steps, PyTorch's own two layouts
    # part by percents. So the float32 steps are small, and the large ones are in float64.
    assert_same_training(stock, ours, loss_of, 1e-5, least_fall=0.03)
    ours.load_state_dict(stock.state_dict())
    assert_same_training(stock.double(), ours.double(), loss_of, 1e-3)


def transformer(kind):
    import transformers

    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
    small |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 100}
    if kind == "t5":
        small = {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 2, "vocab_size": 100}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **small))
    tokens = torch.randint(100, (2, 9))
    rest = {"decoder_input_ids": tokens} if kind == "t5" else {}
    return model, lambda m: m(tokens, **rest).last_hidden_state


def vision_model(name):
    import timm

    options = {"img_size": 96, "depth": 2} if name.startswith("vit") else {}
    images = torch.randn(4, 3, 96, 96)
    return timm.create_model(name, num_classes=10, **options), lambda m: m(images.to(dtype_of(m)))


def unet(_):
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(
        block_out_channels=(32, 64),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=16,
    )
    x, text = torch.randn(2, 4, 16, 16), torch.randn(2, 5, 16)
    return model, lambda m: m(x.to(dtype_of(m)), 10, text.to(dtype_of(m))).sample


def dtype_of(model):
    return next(model.parameters()).dtype


def results(model, run):
    torch.manual_seed(0)  # the same dropout
    y = run(model)
    dy = torch.arange(y.numel()).cos().reshape(y.shape).to(y.dtype)
    gradients = torch.autograd.grad(y, list(model.parameters()), dy, materialize_grads=True)
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    return {"y": y.detach(), "gradients": flat, **dict(model.named_buffers())}


@pytest.mark.parametrize(
    ("build", "name", "fusable"),
    [
        (transformer, "llama", False),
        (transformer, "qwen3", False),
        (transformer, "gemma", False),
        (transformer, "gemma3_text", False),
        (transformer, "t5", False),
        (vision_model, "vit_tiny_patch16_224", False),
        (vision_model, "convnext_atto", False),
        (vision_model, "efficientnet_b0", True),
        (vision_model, "efficientnet_b0_gn", True),
        (vision_model, "mobilenetv3_small_100", True),
        (unet, "unet", False),
    ],
)
@pytest.mark.parametrize("fuse", [False, True])
def test_every_norm_of_a_model_is_converted(build, name, fusable, fuse):
    stock, run = build(name)
    norms = [m for m in stock.modules() if "Norm" in type(m).__name__ and hasattr(m, "weight")]
    for layer in norms:
        randomize(layer)
    ours = axt.replace_norms(copy.deepcopy(stock), fuse)
    summary = axt.summary(ours)
    assert (len(summary.converted), summary.left) == (len(norms), {})
    assert bool(summary.fused) == (fuse and fusable)

    # A deep stack of batch norms amplifies rounding, so gradients are compared in float64.
    for dtype, training in [(torch.float32, False), (torch.float64, True)]:
        expected = results(stock.to(dtype).train(training), run)
        with kernel_calls() as calls:
            got = results(ours.to(dtype).train(training), run)
        assert len(calls) == 2 * len(norms)
        if dtype == torch.float32:
            del expected["gradients"], got["gradients"]
        assert_agree(got, expected, 1e-4)
    assert repr(axt.restore_norms(ours)) == repr(stock)


@pytest.mark.parametrize("name", ["efficientnet_b0", "convnext_atto"])
@pytest.mark.parametrize("export", [torch.jit.script, torch.fx.symbolic_trace])
def test_timm_models_export(name, export):
    stock, run = vision_model(name)
    ours = axt.replace_norms(copy.deepcopy(stock.eval()), fuse=True)
    with kernel_calls() as calls:
        torch.testing.assert_close(run(export(ours)), run(stock))
    assert not calls


def test_every_batch_norm_of_efficientnet_is_synchronized(recwarn):
    model, _ = vision_model("efficientnet_b0")
    axt.SyncBatchNorm.convert_sync_batchnorm(model)
    assert not [w for w in recwarn if "synchronized" in str(w.message)]
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    assert len(norms) == 49 and all(layer._synchronized for layer in norms)
