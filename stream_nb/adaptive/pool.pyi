from collections.abc import Hashable
from dataclasses import dataclass
from types import ModuleType

from stream_nb.engine.core import Core
from stream_nb.engine.engine import Engine
from stream_nb.engine.layout import Layout
from stream_nb.families.block import Block
from stream_nb.families.family import Family

class BlockList: ...

class Record:
    plain: Engine
    categories: BlockList
    words: BlockList
    def __init__(self, plain: Engine) -> None: ...

@dataclass(frozen=True)
class _Strings(Family): ...

class StringsBlock(Block):
    def send_to(self, categories: Block, words: Block) -> None: ...
    def text_fields(self) -> dict[Hashable, Block]: ...

@dataclass(frozen=True)
class _Corrections(Family):
    hashes: int
    smoothing: float
    takes_root: bool

class Member:
    engine: Engine
    def __init__(
        self,
        layout: Layout,
        *,
        numbers: bool = True,
        categories: bool = False,
        most_features: float = ...,
        most_classes: float = ...,
        most_cells: float = ...,
        most_classes_for_numbers: float = ...,
    ) -> None: ...

class View:
    name: str
    @property
    def weight(self) -> float: ...
    def is_in_use(self) -> bool: ...
    def feature_weights(self) -> dict[Hashable, float]: ...

class Labels(View):
    def __init__(self, member: Member | None = None) -> None: ...

class Normals(View): ...

class Whole(View):
    def __init__(self, member: Member) -> None: ...

class Bins(View):
    def __init__(self, member: Member) -> None: ...

class Counts(View):
    def __init__(self, counted: BlockList) -> None: ...

class Categories(Counts): ...

class Phrases(View):
    def __init__(self, member: Member, *, pairs: bool) -> None: ...

class Tiles(View):
    def __init__(self, member: Member) -> None: ...

class Pool(Core):
    views: list[View]
    def __init__(
        self, recipe: ModuleType, features: dict[Hashable, Family], forgets: bool = True
    ) -> None: ...
