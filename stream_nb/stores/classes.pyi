from collections.abc import Hashable
from typing import NamedTuple

from stream_nb.stores.tables import Table

class Notice(NamedTuple):
    topic: str
    subject: Hashable
    message: str
    row: int | None

class Notices:
    pending: bool
    held: bool
    def tell(self, topic: str, subject: Hashable, message: str) -> None: ...
    def absorb(self, other: Notices) -> None: ...
    def take_all(self) -> list[Notice]: ...
    def take(self) -> list[tuple[str, str]]: ...
    def warn(self, stacklevel: int = 1) -> None: ...

class Classes:
    table: Table
    count: int
    unit: float
    notices: Notices
    labels: list[Hashable]
    def __init__(self, priors: str | dict[Hashable, float] | None, forgets: bool) -> None: ...
    def restored(self) -> None: ...
    def live(self) -> list[int]: ...
    def counts(self) -> dict[Hashable, float]: ...
