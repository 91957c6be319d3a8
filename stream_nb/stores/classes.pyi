from collections.abc import Callable, Hashable

from stream_nb.notices import Notice, Notices
from stream_nb.stores.tables import Table

MAX_CLASSES: int
TOO_MANY_CLASSES: str

class PendingNotices:
    pending: bool
    held: bool
    def take(self) -> list[Notice]: ...
    def pass_to(self, notices: Notices, locate: Callable[[int | None], str]) -> None: ...
    def warn(self, stacklevel: int = 1) -> None: ...

class Classes:
    table: Table
    count: int
    unit: float
    notices: PendingNotices
    labels: list[Hashable]
    def __init__(self, priors: str | dict[Hashable, float] | None, forgets: bool) -> None: ...
    def restored(self) -> None: ...
    def live(self) -> list[int]: ...
    def counts(self) -> dict[Hashable, float]: ...
