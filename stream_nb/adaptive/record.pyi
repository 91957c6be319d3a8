from stream_nb.engine.engine import Engine

class BlockList: ...

class Record:
    plain: Engine
    categories: BlockList
    words: BlockList
    def __init__(self, plain: Engine) -> None: ...
