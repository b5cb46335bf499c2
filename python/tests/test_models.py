"""Two pretrained models compute the same with their norms replaced: python/check --slow."""

import copy

import pytest
import torch
from torch import nn

import axnorm.torch as axt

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
