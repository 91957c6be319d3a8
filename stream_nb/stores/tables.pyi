from collections.abc import Sequence

import numpy as np

from stream_nb.stores.keys import KeyTable

class Store: ...

class Table:
    name: str
    keys: KeyTable
    crowded_owner: int
    def __init__(self, name: str, store: Store, limit: int, past_limit: str) -> None: ...
    @property
    def depth(self) -> int: ...
    def owners(self) -> np.ndarray: ...
    def export(
        self,
    ) -> tuple[
        tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray, np.ndarray, np.ndarray
    ]: ...
    def import_keys(
        self,
        owners: np.ndarray,
        owner_count: int,
        types: np.ndarray,
        offsets: np.ndarray,
        texts: np.ndarray,
    ) -> np.ndarray: ...
    def import_cells(
        self, rows: np.ndarray, labels: np.ndarray, columns: Sequence[np.ndarray], classes: int = 1
    ) -> None: ...
