from collections.abc import Callable, Hashable, Mapping
from enum import IntEnum
from typing import Any

_Record = tuple[dict[Hashable, Any], Any, Any, float | None]

class Unsettled(Exception): ...

class Slot(IntEnum):
    FEATURE = 0
    LABEL = 1
    ID = 2
    TIME = 3
    FEATURE_AND_ID = 4

class Fit(IntEnum):
    SKIPPED = 0
    UNDECIDED = 1
    NUMBERS = 2
    WHOLES = 3
    BOOLEANS = 4
    STRINGS = 5
    KEYS = 6
    NOTHING = 7

class Field:
    name: Hashable
    sightings: int
    met: dict[str, None] | None
    is_renamed: bool
    def __init__(
        self,
        name: Hashable,
        slot: Slot,
        fit: Fit,
        markers: frozenset[Hashable],
        convert: Callable[[Any], Any] | None,
    ) -> None: ...
    def read_any(self, value: Any) -> Any: ...
    def takes(self, value: Any) -> bool: ...

class FieldReader:
    _fields: dict[Any, Field]
    _until_watch: int
    def __init__(
        self, label_name: Hashable, id_name: Hashable, time_name: Hashable, trials: dict[Any, Any]
    ) -> None: ...
    def read(self, record: Mapping[Any, Any]) -> _Record: ...
    def read_parts(
        self, features: dict[Any, Any], label: Any, identity: Any, time: Any
    ) -> _Record: ...

class FeatureReader:
    _fields: dict[Any, Field]
    def read(self, record: dict[Any, Any]) -> dict[Any, Any]: ...

def read_fields(
    record: dict[Any, Any], fields: dict[Any, Field], is_owned: bool = False
) -> _Record | None: ...
