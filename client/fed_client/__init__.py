"""A site: it reads its own records, trains on them, and lets only sums of them out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fed_client.predict import Model


def load_model(path: str | os.PathLike[str]) -> "Model":
    """A study's model.safetensors, ready for `.predict(file_or_folder)`."""
    from fed_client.predict import Model  # It imports torch.

    return Model(Path(path))
