from collections.abc import Callable, Hashable

import numpy as np

from stream_nb.engine.core import Core
from stream_nb.records.batch import Batch

def learn_by_row(core: Core, batches: list[Batch]) -> None: ...
def replay(
    core: Core,
    batches: list[Batch],
    wanted: np.ndarray,
    needs_label: bool,
    check_labels: Callable[[list[Hashable]], object] | None,
) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]: ...
def learn_by_tile(core: Core, batch: Batch) -> None: ...
