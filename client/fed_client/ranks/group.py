"""What a site's ranks do together. In a site of one process, none of it does anything.

Every rank runs the same code on the same records. Each shared step starts with a meeting, at which
a rank that has stopped or failed calls the work off, so that no other waits for it.
"""

import logging
import os
import socket
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from fed_common.arrays import Int64
from fed_common.errors import FedwardError

log = logging.getLogger(__name__)

Item = TypeVar("Item")

# Years may pass between studies. A rank that dies closes its sockets, which ends the wait at once.
_IDLE = timedelta(days=3650)
_AFTER_A_FAULT = timedelta(minutes=1)

rank, size = 0, 1
_control: Any = None


class CalledOff(FedwardError):
    """Another rank could not go on. All are ready for the next order."""


def join() -> None:
    global rank, size, _control
    use_own_gpu()
    if os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:
        _stay_on_loopback()
    try:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if _has_gpu() else "gloo")
        _control = distributed.new_group(backend="gloo", timeout=_IDLE)
    except RuntimeError as error:
        raise FedwardError(
            f"This site's ranks cannot reach each other: {error}",
            "Open the network between its machines, and name it in GLOO_SOCKET_IFNAME.",
        ) from None
    rank, size = distributed.get_rank(), distributed.get_world_size()


def _stay_on_loopback() -> None:
    """Ranks trust whoever connects, and by default they listen where the host's name points."""
    for name in {"lo", "lo0"} & {name for _, name in socket.if_nameindex()}:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", name)


def _has_gpu() -> bool:
    return torch.cuda.is_available() and distributed.is_nccl_available()


def use_own_gpu() -> None:
    """The choice holds for the calling thread alone."""
    if _has_gpu():
        local, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if local >= gpus:
            raise FedwardError(
                f"This machine has more ranks than GPUs, of which it has {gpus}.",
                "Start torchrun with --nproc-per-node gpu.",
            )
        torch.cuda.set_device(local)


def announce(content: bytes = b"") -> bytes:
    """Rank 0's bytes, for which the others wait."""
    return _from_first(np.frombuffer(content, np.uint8)).tobytes()


def _from_first(values: NDArray[Any]) -> NDArray[Any]:
    length = torch.tensor([len(values)])
    distributed.broadcast(length, 0, _control)
    shared = values.copy() if rank == 0 else np.empty(int(length), values.dtype)
    if len(shared):
        distributed.broadcast(torch.from_numpy(shared), 0, _control)
    return shared


def meet(step: str) -> None:
    """Wait until every rank is about to take this step."""
    place = zlib.crc32(step.encode())
    marks = torch.tensor([0, place, -place])
    distributed.all_reduce(marks, distributed.ReduceOp.MAX, _control)
    failed, highest, lowest = marks.tolist()
    if failed:
        raise CalledOff("Another of this site's ranks could not go on.", "Its log says why.")
    if highest != -lowest:
        leave("its ranks are at different steps. Install the same release on every machine")


@contextmanager
def together(stops: Sequence[BaseException] = ()) -> Iterator[None]:
    """Work that all ranks finish or all give up. `stops` are errors raised between steps."""
    try:
        yield
        meet("the end")
    except CalledOff:
        raise
    except Exception as error:
        # After a fault in mid-step, the others wait for this rank elsewhere, and never come.
        marks = torch.tensor([1, 0, 0])
        try:
            called = distributed.all_reduce(marks, distributed.ReduceOp.MAX, _control, True)
            assert called is not None
            called.wait(_IDLE if error in stops else _AFTER_A_FAULT)
        except RuntimeError:
            leave(f"its ranks lost each other after {error!r}")
        raise


def leave(reason: str) -> NoReturn:
    """A broken group cannot be mended. torchrun or the service manager starts a new one."""
    log.error("Rank %d of this site stops: %s.\nStart it again to carry on.", rank, reason)
    logging.shutdown()
    os._exit(1)


def share(items: Sequence[Item]) -> Iterator[Item]:
    """This rank's items, of which the ranks take one each in turn."""
    for start in range(0, len(items), size):
        if size > 1:
            meet(f"share {start} of {len(items)}")
        yield from items[start + rank : start + rank + 1]


def agreed(drawn: Int64) -> Int64:
    """Rank 0's secret draw, at every rank. What the others pass is ignored."""
    if size == 1:
        return drawn
    meet("agree")
    return _from_first(drawn)


def deal(rows: Int64) -> Int64:
    """This rank's part of rank 0's rows."""
    return np.array_split(agreed(rows), size)[rank]


def add_up(values: Tensor) -> None:
    """Replace each rank's values with the sum over all ranks."""
    if size > 1:
        meet(f"add up {values.shape}")
        distributed.all_reduce(values)


def copy_first(values: Tensor) -> None:
    """Replace each rank's values with those of rank 0."""
    if size > 1:
        meet(f"copy {values.shape}")
        distributed.broadcast(values, 0)
