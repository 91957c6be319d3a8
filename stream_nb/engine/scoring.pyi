import numpy as np

from stream_nb.engine.core import Core
from stream_nb.records.batch import Batch

def score_batch(core: Core, batch: Batch, answer: np.ndarray, normalises: bool) -> None: ...
