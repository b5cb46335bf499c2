"""Times axnorm against stock PyTorch and NumPy, and prints Markdown tables.

The two sides of each case take turns in one process, after a check that their results agree. Times
are medians. The models need transformers and timm, and have random weights.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import axnorm
from axnorm.torch import replace_norms

MIN_ROUNDS = 5  # enough for a median, when one call takes a second
TURN_SECONDS = 0.005  # short calls are repeated for this long, to rise above the clock's cost
MOBILE_NETS = ["efficientnet_b0", "mobilenetv2_100", "mobilenetv3_large_100"]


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
    checking = seconds_per_call(partial(check_agreement, case), 1)
    sides = (case.stock, case.ours)
    calls = 1 if checking > seconds else max(1, int(TURN_SECONDS / seconds_per_call(case.stock, 1)))
    times: tuple[list[float], list[float]] = ([], [])
    deadline = time.perf_counter() + seconds
    while len(times[0]) < MIN_ROUNDS or time.perf_counter() < deadline:
        for side in (0, 1) if len(times[0]) % 2 else (1, 0):  # neither always finds a warm cache
            times[side].append(seconds_per_call(sides[side], calls))
    return statistics.median(times[0]), statistics.median(times[1])


def module_case(
    name: str, stock: nn.Module, run: Callable[[Any], Tensor], tolerance: float = 1e-3
) -> Case:
    ours = replace_norms(copy.deepcopy(stock), fuse=True)
    return Case(name, partial(run, stock), partial(run, ours), tolerance)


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
        (nn.InstanceNorm2d(64, affine=True), (4, 64, 64, 64), f32, nhwc),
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
    row = torch.randn(1, 768)
    step = partial(differentiate, row.clone().requires_grad_(), torch.randn(1, 768))
    yield module_case("LayerNorm float32 1×768, forward + backward", nn.LayerNorm(768), step)
    with torch.no_grad():  # around the race, since entering it takes as long as the layer does
        yield module_case("LayerNorm float32 1×768, forward", nn.LayerNorm(768), lambda m: m(row))


def train(loss_of: Callable[[Any], Tensor], model: nn.Module) -> Tensor:
    model.zero_grad()
    loss = loss_of(model)
    loss.backward()
    return loss


def classify(images: Tensor, model: nn.Module) -> Tensor:
    return nn.functional.cross_entropy(model(images), torch.arange(len(images)))


def network(name: str) -> nn.Module:
    """With the running statistics of a batch: under the initial ones, activations die out."""
    import timm

    model: nn.Module = timm.create_model(name)
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 96, 96)], model)
    return model


def network_cases(names: list[str], batch: int, training: bool) -> Iterator[Case]:
    images = torch.randn(batch, 3, 224, 224)
    run = partial(train, partial(classify, images)) if training else partial(infer, images)
    for name in names:
        title = f"{name}, batch {batch}, {'training' if training else 'inference'}"
        yield module_case(title, network(name).train(training), run)


def language_models() -> dict[str, nn.Module]:
    """Two layers of each, without the output embedding."""
    from transformers import AutoConfig, AutoModel

    sizes = {"hidden_size": 768, "num_attention_heads": 12, "num_hidden_layers": 2}
    configs = {
        "GPT-2": AutoConfig.for_model("gpt2", **sizes),
        "Llama": AutoConfig.for_model("llama", intermediate_size=2048, vocab_size=1000, **sizes),
    }
    return {name: AutoModel.from_config(config).eval() for name, config in configs.items()}


def encode(tokens: Tensor, model: nn.Module) -> Any:
    return infer(tokens, model).last_hidden_state


def other_cases(names: list[str], batch: int, language: dict[str, nn.Module]) -> Iterator[Case]:
    yield from network_cases(MOBILE_NETS + names, 1, training=False)
    yield from network_cases(names, batch // 4, training=True)
    for name, model in language.items():
        for length in (1, 128):
            run = partial(encode, torch.randint(1000, (1, length)))
            yield module_case(f"{name}, 2 layers, 1×{length} tokens, inference", model, run)


def compiled_cases(names: list[str], batch: int, training: bool) -> Iterator[Case]:
    images = torch.randn(batch, 3, 224, 224)
    for name in names:
        for trains in (False, True)[: 1 + training]:
            torch.compiler.reset()
            stock = network(name).train(trains)
            ours = replace_norms(copy.deepcopy(stock), fuse=True)
            run = partial(train, partial(classify, images)) if trains else partial(infer, images)
            # Freezing is what lets the compiler fold a batch norm into a convolution.
            sides = (
                partial(run, torch.compile(m, options={"freezing": not trains}))
                for m in (stock, ours)
            )
            title = f"{name}, batch {batch}, {'training' if trains else 'inference'}"
            yield Case(title, next(sides), next(sides))


def peak_bytes(run: Callable[[], Any]) -> int:
    """The most that the tensors made by `run` hold at one time."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    results: Any = profile.kineto_results
    changes = sorted((e.start_ns(), e.nbytes()) for e in results.events() if e.name() == "[memory]")
    return int(max(accumulate(change for _, change in changes)))


def report_memory(batch: int) -> None:
    print("\n| Peak tensor memory | Stock, MB | axnorm, MB | Ratio |\n|---|--:|--:|--:|")
    for case in network_cases(MOBILE_NETS[:1], batch, training=True):
        stock, ours = peak_bytes(case.stock), peak_bytes(case.ours)
        print(f"| {case.name} | {stock / 1e6:.0f} | {ours / 1e6:.0f} | {ours / stock:.2f} |")


def report_share(gpt2: nn.Module) -> None:
    print("\n| Stock transformer, inference | Share of the time in norms |\n|---|--:|")
    vit, image = network("vit_small_patch16_224").eval(), torch.randn(1, 3, 224, 224)
    for name, run in [
        ("GPT-2, 1×128 tokens", partial(encode, torch.randint(1000, (1, 128)), gpt2)),
        ("vit_small_patch16_224, batch 1", partial(infer, image, vit)),
    ]:
        run()
        with torch.autograd.profiler.profile() as profile:
            run()
        norms = sum(e.cpu_time_total for e in profile.key_averages() if e.key == "aten::layer_norm")
        print(f"| {name} | {norms / profile.self_cpu_time_total:.1%} |")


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


def report_mean(title: str, speed_ups: list[float]) -> None:
    print(f"| **Geometric mean, {title}** | | | {statistics.geometric_mean(speed_ups):.2f}× |")


def run_parts(args: argparse.Namespace) -> None:
    if "layers" in args.only:
        speed_ups = report("Layer", layer_cases(), args.seconds)
        report_mean("forward", speed_ups[::2])
        report_mean("forward + backward", speed_ups[1::2])
        report_mean("all", speed_ups)
    if "small" in args.only:
        report("Small call", small_cases(), 2 * args.seconds)
    of_models: list[float] = []
    if "fused" in args.only:
        for title, training in [("training", True), ("inference", False)]:
            cases = network_cases(MOBILE_NETS, args.batch, training)
            of_models += report("Network, fused", cases, 4 * args.seconds)
            report_mean(title, of_models[-len(MOBILE_NETS) :])
    if "models" in args.only:
        language = language_models()
        cases = other_cases(args.models, max(args.batch, 8), language)
        of_models += report("Model", cases, 4 * args.seconds)
        report_share(language["GPT-2"])
    if "compiled" in args.only:
        cases = compiled_cases(args.compiled, 2, args.compiled_training)
        of_models += report("Model, compiled", cases, 8 * args.seconds)
    if of_models:
        print(f"\nThe least speed-up of a model: {min(of_models):.2f}×")


def main() -> None:
    parts = ["layers", "small", "fused", "models", "compiled", "memory"]
    models = ["resnet18", "mnasnet_100", "convnext_atto", "vit_tiny_patch16_224"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.2, help="per layer; models get more")
    parser.add_argument("--batch", type=int, default=8, help="of the fused networks")
    parser.add_argument("--models", nargs="+", default=models, help="of timm, to run eagerly")
    parser.add_argument("--compiled", nargs="+", default=["resnet10t"], help="of timm, to compile")
    parser.add_argument("--compiled-training", action="store_true", help="takes minutes a model")
    args = parser.parse_args()
    torch.manual_seed(0)
    print(
        f"axnorm {axnorm.__version__}, PyTorch {torch.__version__}, NumPy {np.__version__}; "
        f"best ISA {axnorm.isa_names()[0]}"
    )
    for threads in args.threads:
        torch.set_num_threads(threads)
        print(f"\n## Threads: {threads}")
        run_parts(args)
    if "memory" in args.only:
        report_memory(args.batch)


if __name__ == "__main__":
    main()
