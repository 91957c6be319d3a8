import numpy as np

def fill_baselines(
    truth: np.ndarray,
    majorities: np.ndarray,
    previous_labels: np.ndarray,
    counts: np.ndarray,
    majority: int,
    previous: int,
) -> tuple[int, int]: ...
