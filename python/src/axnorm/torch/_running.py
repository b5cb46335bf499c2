"""Running statistics that are written to drafts first, and kept only if the batch was finite."""

from collections.abc import Sequence

import torch
from torch import Tensor


def keep(
    running: Sequence[Tensor | None],
    drafts: Sequence[Tensor | None],
    finite: Tensor,
    counter: Tensor | None,
) -> None:
    """Stores the channels of `drafts` where `finite` is true.

    A cumulative average has one `counter` for all channels, so it takes or skips a batch whole.
    """
    if counter is not None:
        finite = finite.all()
        counter.add_(finite)
    for old, new in zip(running, drafts, strict=True):
        if old is not None and new is not None:
            if new.dtype != old.dtype:
                largest = min(torch.finfo(t.dtype).max for t in (old, new))
                new = new.clamp(max=largest).to(old.dtype)
            old.copy_(torch.where(finite, new, old))
