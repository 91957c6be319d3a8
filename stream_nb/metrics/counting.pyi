import numpy as np

def decide_rows(probabilities: np.ndarray, rule: dict[str, float]) -> np.ndarray: ...
def decide_one(probabilities: list[float], rule: dict[str, float]) -> int: ...

BAND_EDGES: tuple[float, ...]
BAND_SHIFT: int
RANK_BITS: int
CALIBRATION_BINS: int

class Counter:
    ignored_bits: int
    def __init__(self, limit: int) -> None: ...
    def update(self, keys: np.ndarray, counts: np.ndarray, ignored_bits: int = 0) -> None: ...
    def items(self) -> tuple[np.ndarray, np.ndarray]: ...

def add_losses(outcomes: np.ndarray, total: float, sign: int = 1) -> float: ...
def count_hits(outcomes: np.ndarray) -> tuple[int, int, int, int]: ...
def count_outcomes(
    outcomes: np.ndarray,
    pairs: Counter,
    first_curve: Counter,
    second_curve: Counter,
    calibration: np.ndarray,
    totals: np.ndarray,
    sign: int = 1,
) -> None: ...
