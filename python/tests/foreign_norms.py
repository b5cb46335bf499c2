"""Norm classes of the kinds that model libraries define. The slow tier uses the real ones."""

import torch
from torch import nn
from torch.nn import functional as F


class ScaledRMSNorm(nn.Module):
    """Rounds before the weight, so that mixed types are promoted, as Llama's and T5's do."""

    def __init__(self, width):
        super().__init__()
        self.weight, self.variance_epsilon = nn.Parameter(torch.ones(width)), 1e-6

    def forward(self, states):
        spread = states.float().square().mean(-1, keepdim=True) + self.variance_epsilon
        return (states / spread.sqrt()).to(states.dtype) * self.weight


class OffsetRMSNorm(nn.Module):
    """Stores its weight less 1, as Gemma's does."""

    def __init__(self, width):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.zeros(width)), 1e-6

    def forward(self, x):
        spread = x.float().square().mean(-1, keepdim=True) + self.eps
        return (x / spread.sqrt() * (self.weight.float() + 1)).to(x.dtype)


class RenamedLayerNorm(nn.LayerNorm):
    pass


class ChannelLayerNorm(nn.LayerNorm):
    def forward(self, x):
        x = x.permute(0, 2, 3, 1)
        y = F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)
        return y.permute(0, 3, 1, 2)


class BatchNormAct(nn.BatchNorm1d):
    def __init__(self, channels):
        super().__init__(channels)
        self.drop, self.act = nn.Identity(), nn.SiLU(inplace=True)

    def forward(self, x):
        return self.act(self.drop(super().forward(x)))


class GroupNormAct(nn.GroupNorm):
    def __init__(self, channels):
        super().__init__(2, channels)
        self.drop, self.act = nn.Identity(), nn.ReLU()

    def forward(self, x):
        y = F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
        return self.act(self.drop(y))
