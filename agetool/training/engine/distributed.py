"""The processes that `torchrun` starts. Without it, a team is one process and does nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

PATIENCE = timedelta(days=1)  # the others wait while the leader reads the photos


@dataclass(frozen=True)
class ProcessGroup:
    device: str = "cpu"
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the team, in one message."""
        if self.size > 1:
            join_process_group = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            distributed.all_reduce(join_process_group)
            for tensor, mean in zip(
                tensors,
                join_process_group.split([tensor.numel() for tensor in tensors]),
                strict=True,
            ):
                tensor.copy_(mean.view(tensor.shape))

    def follow_leader(self, network: nn.Module) -> None:
        if self.size > 1:
            for tensor in network.state_dict().values():
                distributed.broadcast(own := tensor.contiguous(), 0)
                tensor.copy_(own)


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(device)
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
