"""Data-parallel training across the processes that `torchrun` starts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

TIMEOUT = timedelta(days=1)  # the others wait while the leader reads the photos
LossFunction = Callable[..., dict[str, Tensor]]


class _LossModule(nn.Module):
    """A task's losses as one `forward`, which is all that DistributedDataParallel can wrap."""

    def __init__(self, network: nn.Module, losses: LossFunction) -> None:
        super().__init__()
        self.network, self.losses = network, losses

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        return self.losses(*batch)


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train together. Without `torchrun` it is alone.

    The leader, rank 0, writes every file.
    """

    device: str = "cpu"
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean over the processes, so that all of them take the same decision."""
        values = values.detach() / self.size
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def parallel(self, network: nn.Module, losses: LossFunction) -> LossFunction:
        """Give `network` the leader's weights, and make the backward pass average its gradients."""
        if self.size == 1:
            return losses
        return DistributedDataParallel(
            _LossModule(network, losses),
            find_unused_parameters=True,  # the DSSAE trains one layer at a time
            forward_sync_buffers=False,  # only the leader's running statistics are saved
        )


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(device)
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
