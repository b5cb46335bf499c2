"""What users stored with the released commit still loads, and gives the same values."""

import pytest
import torch

import axnorm.torch as axt
from released.make_torch_files import HERE, Masked, stock_model
from twins import assert_agree, step

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.load")

VALUES = torch.load(HERE / "values.pt")


def load(name):
    if name.endswith(".pt2"):
        return torch.export.load(HERE / name).module()
    if "traced" in name:
        return torch.jit.load(HERE / name)
    return torch.load(HERE / name, weights_only=False)


def assert_same_step(model, stock):
    """In float64, since this model amplifies rounding. The programs hold float32's default eps."""
    for layer in (*model.modules(), *stock.modules()):
        if isinstance(layer, torch.nn.RMSNorm):
            layer.eps = torch.finfo(torch.float32).eps
    x = VALUES["x"].double()
    assert_agree(step(model.double(), x, x.cos()), step(stock.double(), x, x.cos()), 1e-10)


@pytest.fixture
def stock():
    model = stock_model().eval()
    model.load_state_dict(torch.load(HERE / "state_dict.pt"))
    return model


def test_state_dict(stock):
    ours = axt.replace_norms(stock_model()).eval()
    ours.load_state_dict(torch.load(HERE / "state_dict.pt"))
    for model in (stock, ours):
        torch.testing.assert_close(model(VALUES["x"]), VALUES["y"])


@pytest.mark.parametrize("name", ["model.pt", "model_traced.pt", "model_exported.pt2"])
def test_model(stock, name):
    torch.testing.assert_close(load(name)(VALUES["x"]), VALUES["y"])
    assert_same_step(load(name), stock)


@pytest.mark.parametrize("name", ["model.pt", "training_exported.pt2"])
def test_training(stock, name):
    model = load(name)
    assert_same_step(model.train() if name == "model.pt" else model, stock.train())


@pytest.mark.parametrize("name", ["masked_traced.pt", "masked_exported.pt2"])
def test_masked_function(name):
    program, x = load(name), VALUES["x"]
    assert "axnorm.forward" in program.code
    torch.testing.assert_close(program(x), VALUES["masked"])
    assert_agree(step(program, x, x.cos()), step(Masked(), x, x.cos()))
