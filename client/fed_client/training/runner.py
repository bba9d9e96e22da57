"""A study's network on this machine's fastest device, and what it makes of a site's records."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from fed_client.data.records import Records, Rows
from fed_client.dp.noise import Noise
from fed_client.dp.slots import EMPTY, padded, secret_passes
from fed_client.ranks import group
from fed_client.training.allocator import keep_freed_memory
from fed_common.arrays import Float32, Int64
from fed_common.models.network import build_network, layout_of, load_flat
from fed_common.progress import Progress, unwatched
from fed_common.study.schema import Study

log = logging.getLogger(__name__)


# A CPU is fastest when a batch's activations stay in its cache: eight images of 224 px.
_VALUES_IN_A_BATCH = {"cpu": 8 * 224 * 224, "cuda": 64 * 224 * 224}
_MAX_BATCH = 2048
_MAX_SLOTS = 64  # Under DP. The fewer slots a pass has, the fewer of them stay empty.
_AFTER_FEATURES = ("feature_scaler.", "classifier.", "projector.")


def _has_bfloat16(device: torch.device) -> bool:
    """Whether it is native. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available())


class Runner:
    def __init__(self, study: Study, private: bool = False) -> None:
        """It has no weights until `load`. `private` is for results that go into a noised sum."""
        keep_freed_memory()
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = build_network(study, blank=True).to(self.device)
        self.layout = layout_of(self.network, study)
        images = study.data.kind == "images"
        if images:
            for weight in self.network.parameters():
                if weight.ndim == 4:
                    weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        # A head start's classifier magnifies bfloat16's rounding, which is not zero on average.
        precision = study.training.precision
        may_halve = precision == "bfloat16" or (precision == "auto" and not study.head_start)
        self._halved = images and may_halve and _has_bfloat16(self.device)
        shape = study.data.input_shape[1:] if images else study.data.input_shape
        fitting = _VALUES_IN_A_BATCH[self.device.type] // math.prod(shape)
        self._batch_size = min(max(fitting, 1), _MAX_BATCH)
        self._classes, self._private = len(study.data.classes), private
        self._fate = ", which a private sum counts as zero" if study.private else ""
        self._backbone_digest = b""
        # By id. Each entry holds its records, so that their id is not used again.
        self._features: dict[int, tuple[Records, Float32]] = {}

    def load(self, flat: Float32) -> None:
        """Set the whole model. After training, call this before `features` or `logits`."""
        digest = hashlib.sha256()
        for name, span in self.layout.spans.items():
            if not name.startswith(_AFTER_FEATURES):
                digest.update(flat[span].data)
        if digest.digest() != self._backbone_digest:
            self._backbone_digest = digest.digest()
            self._features.clear()
        load_flat(self.network, self.layout, flat)
        # LeViT and its kin keep attention biases until they next enter training mode.
        self.network.train().eval()
        self.network.zero_grad()  # Work that was stopped may have left some.

    def batch(self, inputs: Rows, rows: Int64) -> Tensor:
        return torch.tensor(inputs[rows], device=self.device)

    @contextmanager
    def precision(self, exact: bool = False) -> Iterator[None]:
        """For forward passes: bfloat16 where it pays, or else true float32, also on a GPU."""
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=self._halved and not exact),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=not exact),
        ):
            yield

    def features(self, records: Records, progress: Progress = unwatched) -> Float32:
        """Each record's mean over its views, kept while the backbone is unchanged. Read only."""
        if id(records) not in self._features:
            found = self._mean(self.network.features, self.network.width, records, progress)
            self._features[id(records)] = records, found
        return self._features[id(records)][1]

    def logits(
        self, records: Records, progress: Progress = unwatched, once: bool = False
    ) -> Float32:
        """Each record's mean over its views. With `once`, no features are kept."""
        if once:
            return self._mean(self.network, self._classes, records, progress)
        features, classify = self.features(records, progress), self.network.eval().classify
        with torch.no_grad():
            if self._private:
                rows = np.arange(len(features))
                return self._apart(classify, self._classes, features, rows, lambda _: None).numpy()
            return classify(torch.from_numpy(features).to(self.device)).cpu().numpy()

    def _apart(
        self,
        compute: Callable[[Tensor], Tensor],
        width: int,
        inputs: Rows,
        rows: Int64,
        progress: Progress,
    ) -> Tensor:
        """Each row's result, with no bit of it depending on which other rows there are."""
        size = min(math.ceil(self._batch_size / 3), _MAX_SLOTS)
        passes = group.agreed(secret_passes(len(rows), size, Noise()).ravel()).reshape(-1, size)
        results = torch.zeros(len(rows), width)
        for number in group.share(range(len(passes))):
            progress(number / len(passes))
            values = compute(self.batch(inputs, rows[padded(passes[number])])).cpu()
            taken = passes[number] != EMPTY
            results[passes[number][taken]] = values[taken]
        group.add_up(results)
        return results

    def _mean(
        self,
        compute: Callable[[Tensor], Tensor],
        width: int,
        records: Records,
        progress: Progress,
    ) -> Float32:
        """In float32, so that what is solved or chosen from it holds for `predict` too."""
        rows, owners = records.views()
        sums = torch.zeros(len(records), width)
        self.network.eval()
        with torch.no_grad(), self.precision(exact=True):
            if self._private:
                values = self._apart(compute, width, records.inputs, rows, progress)
                sums.index_add_(0, torch.from_numpy(owners), values)
            else:
                for start in group.share(range(0, len(rows), self._batch_size)):
                    progress(start / len(rows))
                    chosen = slice(start, start + self._batch_size)
                    values = compute(self.batch(records.inputs, rows[chosen]))
                    sums.index_add_(0, torch.from_numpy(owners[chosen]), values.cpu())
                group.add_up(sums)
        means: Float32 = sums.numpy()
        means /= records.view_counts[:, None].astype(np.float32)
        if spoilt := np.count_nonzero(~np.isfinite(means).all(axis=1)):
            log.warning("The model gives NaN or infinity for %d records%s.", spoilt, self._fate)
        return means
