"""The server's vectors that a site holds. Only tensors that have changed are fetched."""

import numpy as np

from fed_client.refusal import Refuse
from fed_common.arrays import Float32
from fed_common.models.layout import Layout
from fed_common.study.quantities import Quantity
from fed_common.wire.codes import SiteCode
from fed_common.wire.frames import PeerError
from fed_common.wire.link import Link
from fed_common.wire.messages import Need, Pieces, Task
from fed_common.wire.pieces import cut_up, piece_digest, piece_sizes


class _Vector:
    def __init__(self, sizes: list[int]) -> None:
        self.values = np.empty(sum(sizes), np.float32)
        self.pieces = cut_up(self.values, sizes)
        self.digests: list[bytes | None] = [None] * len(sizes)


class Inputs:
    def __init__(self) -> None:
        self._held: dict[str, _Vector] = {}

    def fetch(self, link: Link, task: Task, wanted: Quantity, layout: Layout) -> dict[str, Float32]:
        """The task's inputs, each checked against its digest. They overwrite the last task's."""
        sizes = {name: list(piece_sizes(name, n, layout)) for name, n in wanted.inputs.items()}
        if sizes != {name: [piece.size for piece in each] for name, each in task.inputs.items()}:
            raise Refuse(SiteCode.BAD_STUDY, "the model is not laid out as it is here")
        self._held = {name: held for name, held in self._held.items() if name == "model"}
        for name in sizes.keys() - self._held.keys():
            self._held[name] = _Vector(sizes[name])
        missing = {
            name: [i for i, piece in enumerate(each) if piece.digest != self._held[name].digests[i]]
            for name, each in task.inputs.items()
        }
        if any(missing.values()):
            link.send(Need(pieces=missing))
            self._receive(link, task, [(name, i) for name, each in missing.items() for i in each])
        return {name: self._held[name].values for name in task.inputs}

    def _receive(self, link: Link, task: Task, missing: list[tuple[str, int]]) -> None:
        link.receive(Pieces)
        link.expect_bytes(sum(self._held[name].pieces[i].nbytes for name, i in missing))
        for name, i in missing:
            held = self._held[name]
            held.digests[i] = None
            link.read_into(held.pieces[i])
            held.digests[i] = piece_digest(held.pieces[i])
            if held.digests[i] != task.inputs[name][i].digest:
                raise PeerError("a tensor that does not match its digest")
