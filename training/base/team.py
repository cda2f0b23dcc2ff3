"""The processes of one run. Under `torchrun` each holds the whole model and a share of the tasks.

Only tensors pass between them, through Gloo, so nothing is ever unpickled.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from option_zoo.base import OptionZooError

# A worker that is silent for this long is taken for lost. One that dies is noticed at once.
PATIENCE = timedelta(minutes=30)


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise OptionZooError(
            "Lost contact with another worker, so the run stops. Its last snapshot is whole: start "
            f"it again with --resume. ({' '.join(str(error).split())[:200]})"
        ) from error


@dataclass(frozen=True)
class Team:
    """Every process must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    def sum(self, values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        total = values.detach().to("cpu", copy=True).contiguous()
        with _in_touch():
            if self.size == 2:  # One exchange takes half as long as the rounds of Gloo's ring.
                other, peer = torch.empty_like(total), 1 - self.rank
                for request in (dist.irecv(other, peer), dist.isend(total, peer)):
                    assert request is not None
                    request.wait()
                total += other
            else:
                dist.all_reduce(total)
        return total.to(values.device)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.size

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """A gradient that no process has stays None, so that Adam passes over it."""
        if self.size == 1:
            return
        own = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        present = own[0].new_tensor([p.grad is not None for p in parameters])
        flat = self.sum(torch.cat([*(each.flatten() for each in own), present]))
        *sums, present = flat.split([*(p.numel() for p in parameters), len(parameters)])
        for parameter, total, count in zip(parameters, sums, present.tolist(), strict=True):
            parameter.grad = total.view_as(parameter) if count else None

    def gather(self, parts: Mapping[int, Tensor], count: int) -> list[Tensor]:
        """Parts 0 to `count` − 1 as flat float64 tensors. Each is held by one process."""
        sizes = torch.tensor([parts[i].numel() if i in parts else 0 for i in range(count)])
        sizes = self.sum(sizes)
        whole = torch.zeros(int(sizes.sum()), dtype=torch.float64)
        for i, part in enumerate(whole.split(sizes.tolist())):
            if i in parts:
                part.copy_(parts[i].detach().flatten().cpu())
        return list(self.sum(whole).split(sizes.tolist()))

    def from_first(self, work: Callable[[], bytes | None]) -> bytes:
        """Run `work` in the first process, and give all of them its result or its error."""
        if self.size == 1:
            return work() or b""
        data, failed = b"", False
        try:
            data = (work() or b"") if self.rank == 0 else b""
        except OptionZooError as error:
            data, failed = str(error).encode(errors="replace"), True
        size, failed = self.sum(torch.tensor([len(data), failed])).tolist()
        if size:
            buffer = bytearray(data or size)
            with _in_touch():
                dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
            data = bytes(buffer)
        if failed:
            raise OptionZooError(data.decode())
        return data


@contextmanager
def joined() -> Iterator[Team]:
    """The processes that `torchrun` started, or this one alone."""
    if dist.is_available() and dist.is_initialized():
        yield Team(dist.get_rank(), dist.get_world_size())
    elif "MASTER_ADDR" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
    else:
        with _in_touch():
            store, rank, size = next(dist.rendezvous("env://", timeout=PATIENCE))
            store = fresh_store(store, rank, size)
            dist.init_process_group(
                "gloo", store=store, rank=rank, world_size=size, timeout=PATIENCE
            )
        try:
            yield Team(rank, size)
        finally:
            dist.destroy_process_group()


def fresh_store(store: dist.Store, rank: int, size: int) -> dist.Store:
    """A part of `store` that only the living workers know.

    `torchrun`'s store outlives a restart, and still holds the addresses of the dead ones. So each
    worker asks under a number that was never used, and the first answers until all have heard.
    """
    store = dist.PrefixStore("option-zoo", store)
    attempt = number = str(store.add("numbers", 1))
    if rank:
        store.set(f"asks/{rank}", number)
        attempt = store.get(f"answer/{number}").decode()
        store.set(f"heard/{attempt}/{rank}", "")
    deadline = time.monotonic() + PATIENCE.total_seconds()
    for other in range(1, 0 if rank else size):
        while not store.check([f"heard/{attempt}/{other}"]):
            store.set(f"answer/{store.get(f'asks/{other}').decode()}", attempt)
            if time.monotonic() > deadline:
                raise RuntimeError(f"Worker {other} never arrived.")
            time.sleep(0.01)
    return dist.PrefixStore(attempt, store)


def choose_device(name: str | torch.device) -> torch.device:
    """Plain "cuda" gives each process on a machine a GPU of its own."""
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None and torch.cuda.is_available():
            local = int(os.environ.get("LOCAL_RANK", 0))
            device = torch.device("cuda", local % torch.cuda.device_count())
        torch.ones(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0][:200]
        raise OptionZooError(f"Cannot train on the device {name!r}: {reason}") from None
    return device
