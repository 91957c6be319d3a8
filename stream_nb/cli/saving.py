"""`--model FILE` replaces an earlier model, and never anything that a slip of the hand names."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_nb.models.model import Model


def require_replaceable(path: str) -> None:
    """Refuse data, as in `--model *.csv`, and a run's checkpoint."""
    import pyarrow as pa

    if not _has_content(path):
        return
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            keys = set(pa.ipc.open_file(file).schema.metadata or ())
    except (pa.ArrowException, OSError):
        if path.endswith(".arrow"):  # A damaged snapshot is worth replacing.
            return
        keys = set()
    if b"stream_nb.run" in keys:
        raise ValueError(f"--model {path} would overwrite a run's checkpoint; name another file")
    if b"stream_nb" not in keys:
        raise ValueError(
            f"--model {path} would overwrite a file that is not a model; name another, or delete it"
        )


def save_model(model: Model, path: str) -> None:
    """One night's empty export must not wipe out the model that is in use."""
    import stream_nb as nb

    if not model.classes and _has_content(path) and nb.load(path).classes:
        raise ValueError(f"nothing was learned, so the model in {path} is left as it was")
    model.save(path)


def _has_content(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0
