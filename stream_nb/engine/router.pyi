from stream_nb.families.block import Block

class Router:
    blocks: list[Block]
