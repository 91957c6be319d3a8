from collections.abc import Hashable
from dataclasses import dataclass

from stream_nb.families.block import Block
from stream_nb.families.family import Family

@dataclass(frozen=True)
class _Strings(Family): ...

class StringsBlock(Block):
    def send_to(self, categories: Block, words: Block) -> None: ...
    def text_fields(self) -> dict[Hashable, Block]: ...
