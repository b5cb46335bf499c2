"""SyncBatchNorm on two processes over loopback, against PyTorch's batch norm on the whole batch.

The test runs this file once for each rank.
"""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import Shard, distribute_module, distribute_tensor, init_device_mesh
from torch.utils.flop_counter import FlopCounterMode

import axnorm.torch as axt
from foreign_norms import BatchNormAct
from twins import assert_agree, randomize, step


def test_two_processes(run_python, tmp_path):
    loopback = "lo" if sys.platform == "linux" else "lo0"

    def run(rank):
        return run_python(__file__, rank, tmp_path / "store", GLOO_SOCKET_IFNAME=loopback)

    with ThreadPoolExecutor(2) as pool:
        ranks = [pool.submit(run, rank) for rank in range(2)]
    assert [rank.exception() for rank in ranks] == [None, None]
    for rank in ranks:  # gloo may print too
        assert all(check.__name__ in rank.result() for check in CHECKS)


def pair(**options):
    stock = randomize(nn.BatchNorm1d(6, **options))
    return stock, axt.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(stock))


def compare(stock, ours, rank, sizes, length=5, padding=0):
    x, dy = torch.randn(2, sum(sizes), 6, length) * 2 + 1
    expected = step(stock, x, dy)
    mask = [(torch.arange(length + padding) < length)[None, None]] if padding else []
    mine = (nn.functional.pad(t.split(sizes)[rank], (0, padding), value=torch.nan) for t in (x, dy))
    got = step(ours, *mine, *mask)
    for name, value in got.items():
        if name in ("y", "dx"):
            got[name], expected[name] = value[..., :length], expected[name].split(sizes)[rank]
        elif name.startswith("d "):
            dist.all_reduce(value)
        else:
            other = value.clone()
            dist.broadcast(other, 0)
            assert torch.equal(value, other), name
    assert_agree(got, expected)


def uneven_and_empty_shards(rank):
    for options in ({}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}):
        layers = pair(**options)
        for sizes in ([4, 4], [1, 6], [0, 3]):
            compare(*layers, rank, sizes)
    compare(*pair(), rank, [1, 3], length=1)


def masks(rank):
    compare(*pair(), rank, [2, 3], padding=2)


def compiled(rank):
    stock, ours = pair()
    compare(stock, torch.compile(ours, backend="aot_eager"), rank, [2, 3])


def subclasses(rank):
    for fuse in (False, True):
        stock = randomize(BatchNormAct(6))
        ours = axt.replace_norms(copy.deepcopy(stock), fuse)
        compare(stock, axt.SyncBatchNorm.convert_sync_batchnorm(ours), rank, [1, 4])


def on_stock_operators(rank):
    with FlopCounterMode(display=False):
        compare(*pair(), rank, [2, 3], padding=2)
    stock, ours = pair()
    x, weights = torch.randn(2, 5, 6)

    def penalty_gradient(layer, x, weights):
        x = x.clone().requires_grad_()
        (dx,) = torch.autograd.grad(layer(x), x, weights, create_graph=True)
        return torch.autograd.grad(dx.square().sum(), x)[0]

    got = penalty_gradient(ours, x.split(3)[rank], weights.split(3)[rank])
    assert_agree({"dx": got}, {"dx": penalty_gradient(stock, x, weights).split(3)[rank]}, 1e-4)


def a_non_finite_shard_is_not_counted(rank):
    _, ours = pair(momentum=None)
    before = copy.deepcopy(ours.state_dict())
    ours(torch.full((2, 6), torch.inf) if rank == 0 else torch.empty(0, 6))
    assert_agree(ours.state_dict(), before, tolerance=0)


def evaluation_and_groups_of_one_are_local(rank):
    groups = [dist.new_group([member]) for member in range(2)]
    stock, ours = pair()
    x, dy = torch.randn(2, 4, 6)
    if rank == 0:
        assert_agree(step(ours.eval(), x, dy), step(stock.eval(), x, dy))
        ours.process_group = groups[rank]
        assert_agree(step(ours.train(), x, dy), step(stock.train(), x, dy))


def one_bad_rank_fails_both(rank):
    stock, ours = pair(momentum=0.5)
    for bad, error in [(torch.ones(4, 5), ValueError), (torch.ones(4, 6).byte(), TypeError)]:
        with pytest.raises(error) if rank == 1 else pytest.raises(RuntimeError, match="rank 1"):
            ours(bad if rank == 1 else torch.ones(4, 6))
    assert torch.equal(ours.running_mean, stock.running_mean)


def a_failed_exchange_is_raised(rank):
    def fail(*arguments):
        raise ConnectionError("the other rank is gone")

    stock, ours = pair()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ConnectionError, match="gone"):
        patch.setattr(dist, "all_gather", fail)
        ours(torch.randn(4, 6))
    assert torch.equal(ours.running_mean, stock.running_mean)


def distributed_tensors(rank):
    mesh = init_device_mesh("cpu", (2,))
    x, dy = torch.randn(2, 4, 8)
    for fuse in (False, True):
        stock = randomize(nn.Sequential(nn.LayerNorm(8), nn.ReLU(), nn.RMSNorm(8)))
        ours = distribute_module(axt.replace_norms(copy.deepcopy(stock), fuse), mesh)
        got = step(ours, *(distribute_tensor(t, mesh, [Shard(0)]) for t in (x, dy)))
        assert_agree({name: value.full_tensor() for name, value in got.items()}, step(stock, x, dy))


def distributed_data_parallel(rank):
    stock = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 1))
    ours = axt.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(stock))
    batches = torch.randn(3, 8, 4)
    shards = batches.chunk(2, dim=1)[rank]
    for model, data in [(stock, batches), (nn.parallel.DistributedDataParallel(ours), shards)]:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in data:
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
    assert_agree(ours.state_dict(), stock.state_dict())


CHECKS = [
    uneven_and_empty_shards,
    masks,
    compiled,
    subclasses,
    on_stock_operators,
    a_non_finite_shard_is_not_counted,
    evaluation_and_groups_of_one_are_local,
    one_bad_rank_fails_both,
    a_failed_exchange_is_raised,
    distributed_tensors,
    distributed_data_parallel,
]


def main(rank, store):
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", f"file://{store}", timedelta(seconds=120), world_size=2, rank=rank
    )
    for check in CHECKS:
        torch.manual_seed(0)
        check(rank)
        print(check.__name__)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
