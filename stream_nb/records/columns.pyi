from typing import Any

import numpy as np

NUMPY_LAYOUTS: dict[np.dtype, tuple[int, int]]
ARROW_LAYOUTS: dict[str, tuple[int, int, int]]

class Column:
    def __len__(self) -> int: ...
    @staticmethod
    def from_numpy(array: np.ndarray, mask: np.ndarray | None = None) -> Column: ...
    @staticmethod
    def from_arrow(
        array: Any, layout: tuple[int, int, int], items: Column | None = None
    ) -> Column: ...
    def decoded_by(self, dictionary: Column) -> Column: ...
