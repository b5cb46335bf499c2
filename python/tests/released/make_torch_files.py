"""Made the PyTorch files beside it, with axnorm at commit b3bf11f and PyTorch 2.14.

They stand for what users have stored, so they are never made again with a later commit.
"""

import io
import zipfile
from pathlib import Path

import torch
from torch import nn

import axnorm.torch as axt

HERE = Path(__file__).parent


def stock_model():
    return nn.Sequential(
        nn.BatchNorm2d(6),
        nn.GroupNorm(2, 6),
        nn.Tanh(),
        nn.InstanceNorm2d(6, affine=True, track_running_stats=True),
        nn.SyncBatchNorm(6),
        nn.LayerNorm(5),
        nn.RMSNorm(5),
    )


class Masked(nn.Module):
    def forward(self, x):
        return axt.normalize(x, (0, 2), 0.9, 0.1, mask=x[:, :1] > -1, activation="silu")


def save_traced(module, x, path):
    whole = zipfile.ZipFile(io.BytesIO(torch.jit.trace(module, x).save_to_buffer()))
    with zipfile.ZipFile(path, "w") as stripped:
        for name in whole.namelist():
            if not name.endswith(".debug_pkl"):  # source paths
                stripped.writestr(name, whole.read(name))


def save_exported(module, x, path):
    with torch.no_grad():  # without this, that commit could not load what it saved
        program = torch.export.export(module, (x,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # source paths
    torch.export.save(program, path)


def main():
    torch.manual_seed(0)
    model, x = axt.replace_norms(stock_model()), torch.randn(3, 6, 4, 5)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.uniform_(0.5, 1.5)
        model(2 * x + 1)
    model.eval()
    torch.save(model.state_dict(), HERE / "state_dict.pt")
    torch.save(model, HERE / "model.pt")
    torch.save({"x": x, "y": model(x).detach(), "masked": Masked()(x)}, HERE / "values.pt")
    for name, module in [("model", model), ("masked", Masked())]:
        save_traced(module, x, HERE / f"{name}_traced.pt")
        save_exported(module, x, HERE / f"{name}_exported.pt2")
    save_exported(model.train(), x, HERE / "training_exported.pt2")


if __name__ == "__main__":
    main()
