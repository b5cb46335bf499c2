"""Times axnorm against stock PyTorch and NumPy, and prints Markdown tables.

The two sides of each case take turns in one process, after a check that their results agree. Times
are medians. The models need transformers and timm, and are downloaded on first use.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import axnorm
from axnorm.torch import replace_norms

MIN_ROUNDS = 7  # enough for a median, when one call takes a second
TURN_SECONDS = 0.005  # short calls are repeated for this long, to rise above the clock's cost


class Case(NamedTuple):
    name: str
    stock: Callable[[], Any]
    ours: Callable[[], Any]
    tolerance: float = 1e-3  # of the largest value


def check_agreement(case: Case) -> None:
    expected, got = (torch.as_tensor(run()).detach().double() for run in (case.stock, case.ours))
    if not (got - expected).abs().max() <= case.tolerance * expected.abs().max():
        raise SystemExit(f"{case.name}: the results differ")


def seconds_per_call(run: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def race(case: Case, seconds: float) -> tuple[float, float]:
    """The median times of the stock side and of ours."""
    check_agreement(case)
    sides = (case.stock, case.ours)
    calls = max(1, int(TURN_SECONDS / seconds_per_call(case.stock, 1)))
    times: tuple[list[float], list[float]] = ([], [])
    deadline = time.perf_counter() + seconds
    while len(times[0]) < MIN_ROUNDS or time.perf_counter() < deadline:
        for side in (0, 1) if len(times[0]) % 2 else (1, 0):  # neither always finds a warm cache
            times[side].append(seconds_per_call(sides[side], calls))
    return statistics.median(times[0]), statistics.median(times[1])


def module_case(name: str, stock: nn.Module, run: Callable[[Any], Tensor], **rest: float) -> Case:
    ours = replace_norms(copy.deepcopy(stock))
    return Case(name, partial(run, stock), partial(run, ours), **rest)


@torch.no_grad()
def infer(x: Tensor, module: nn.Module) -> Any:
    return module(x)


def differentiate(x: Tensor, dy: Tensor, layer: nn.Module) -> Tensor:
    return torch.autograd.grad(layer(x), [x, *layer.parameters()], dy)[0]


def layer_cases() -> Iterator[Case]:
    """Every input is over 1 MB."""
    f32, bf16, f16 = torch.float32, torch.bfloat16, torch.float16
    plain, nhwc = torch.contiguous_format, torch.channels_last
    layers: list[tuple[nn.Module, tuple[int, ...], torch.dtype, torch.memory_format]] = [
        (nn.LayerNorm(768), (1024, 768), f32, plain),
        (nn.LayerNorm(4096), (512, 4096), f32, plain),
        (nn.LayerNorm(64), (25088, 64), f32, plain),
        (nn.LayerNorm(768), (1024, 768), bf16, plain),
        (nn.LayerNorm(512), (1500, 512), f16, plain),
        (nn.RMSNorm(4096), (512, 4096), f32, plain),
        (nn.RMSNorm(4096), (512, 4096), bf16, plain),
        (nn.BatchNorm1d(256), (4096, 256), f32, plain),
        (nn.BatchNorm2d(64), (32, 64, 56, 56), f32, plain),
        (nn.BatchNorm2d(64), (32, 64, 56, 56), f32, nhwc),
        (nn.BatchNorm2d(2048), (32, 2048, 7, 7), f32, plain),
        (nn.BatchNorm2d(256), (32, 256, 14, 14), bf16, nhwc),
        (nn.BatchNorm2d(256).eval(), (1, 256, 56, 56), f32, plain),
        (nn.GroupNorm(32, 320), (2, 320, 64, 64), f32, plain),
        (nn.GroupNorm(32, 320), (2, 320, 64, 64), f32, nhwc),
        (nn.InstanceNorm2d(64, affine=True), (4, 64, 64, 64), f32, plain),
    ]
    for layer, shape, dtype, layout in layers:
        words = [type(layer).__name__, str(dtype).removeprefix("torch."), "×".join(map(str, shape))]
        words += ["channels-last"] * (layout == nhwc) + ["eval"] * (not layer.training)
        x, dy = (torch.randn(shape).to(dtype, memory_format=layout) for _ in range(2))
        for direction, run in [
            ("forward", partial(infer, x)),
            ("forward + backward", partial(differentiate, x.detach().requires_grad_(), dy)),
        ]:
            name = f"{' '.join(words)}, {direction}"
            yield module_case(name, layer.to(dtype), run, tolerance=1e-3 if dtype == f32 else 5e-2)


def small_cases() -> Iterator[Case]:
    x, gamma, beta = np.random.default_rng(0).standard_normal((3, 768), dtype=np.float32)

    def formula() -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta

    yield Case(
        "NumPy formula, one row of 768", formula, lambda: axnorm.normalize(x, -1, gamma, beta)
    )
    row = partial(infer, torch.randn(1, 768))
    yield module_case("LayerNorm float32 1×768, forward", nn.LayerNorm(768), row)


def train(loss_of: Callable[[Any], Tensor], model: nn.Module) -> Tensor:
    model.zero_grad()
    loss = loss_of(model)
    loss.backward()
    return loss


def model_cases() -> Iterator[Case]:
    import timm
    import transformers

    # Evaluation mode throughout, which for this model only turns dropout off.
    gpt = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    tokens = torch.randint(50000, (2, 128))
    generate = {"max_new_tokens": 16, "min_new_tokens": 16, "do_sample": False, "pad_token_id": 0}
    yield module_case(
        "distilgpt2, 16 tokens one at a time", gpt, lambda m: m.generate(tokens[:1, :1], **generate)
    )
    yield module_case("distilgpt2, 2×128 tokens, forward", gpt, lambda m: infer(tokens, m).logits)
    step = partial(train, lambda m: m(tokens, labels=tokens).loss)
    yield module_case("distilgpt2, 2×128 tokens, forward + backward", gpt, step)

    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    images, labels = torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))
    yield module_case("resnet18, 1 image, forward", resnet, partial(infer, images[:1]))
    yield module_case("resnet18, 8 images, forward", resnet, partial(infer, images))
    step = partial(train, lambda m: nn.functional.cross_entropy(m(images), labels))
    yield module_case("resnet18, 8 images, forward + backward", resnet.train(), step)


def report(title: str, cases: Iterator[Case], seconds: float) -> list[float]:
    print(f"\n| {title} | Stock, µs | axnorm, µs | Speed-up |\n|---|--:|--:|--:|")
    speed_ups = []
    for case in cases:
        stock, ours = race(case, seconds)
        speed_ups.append(stock / ours)
        print(
            f"| {case.name} | {stock * 1e6:.1f} | {ours * 1e6:.1f} | {stock / ours:.2f}× |",
            flush=True,
        )
    return speed_ups


def main() -> None:
    parts = ["layers", "small", "models"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=1.0, help="per case; models get ten times")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    print(
        f"axnorm {axnorm.__version__}, PyTorch {torch.__version__}, NumPy {np.__version__}; "
        f"best ISA {axnorm.isa_names()[0]}, threads: {args.threads}"
    )
    if "layers" in args.only:
        speed_ups = report("Layer", layer_cases(), args.seconds)
        for title, some in [
            ("forward", speed_ups[::2]),
            ("forward + backward", speed_ups[1::2]),
            ("all", speed_ups),
        ]:
            print(f"| **Geometric mean, {title}** | | | {statistics.geometric_mean(some):.2f}× |")
    if "small" in args.only:
        report("Small call", small_cases(), args.seconds)
    if "models" in args.only:
        report("Model", model_cases(), 10 * args.seconds)


if __name__ == "__main__":
    main()
