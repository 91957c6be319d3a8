# The columns of a batch that their blocks take a tile at a time.


ctypedef struct TiledGroup:
    PyObject* block
    Tiled* tiled
    Py_ssize_t count


cdef Buffer new_memo(const Cells* cells):
    """An entry for NO_CODE, which stays UNRESOLVED, and then one for each code."""
    cdef Buffer memo = Buffer()
    cdef Py_ssize_t code
    reserve(memo, (code_count(cells) + 1) * sizeof(int32_t))
    for code in range(code_count(cells) + 1):
        (<int32_t*>memo.data)[code] = UNRESOLVED
    return memo


cdef class Tiling:
    def __init__(self, Batch batch not None, dict taken not None, bint leaves_work):
        """`taken` has, for each block, a list of (column, the feature's row in the block)."""
        cdef Buffer tiled, memo
        cdef const Cells* cells
        self.leaves_work, self.groups, self.owners = leaves_work, Buffer(), [batch, taken]
        reserve(self.groups, len(taken) * sizeof(TiledGroup))
        for block, columns in taken.items():
            tiled = Buffer()
            reserve(tiled, len(columns) * sizeof(Tiled))
            for place, (column, feature) in enumerate(columns):
                cells = cells_of(batch, column)
                memo = new_memo(cells)
                (<Tiled*>tiled.data)[place] = Tiled(cells, feature, <int32_t*>memo.data + 1)
                self.owners.append(memo)
            self.owners.append(tiled)
            (<TiledGroup*>self.groups.data)[self.group_count] = TiledGroup(
                <PyObject*>block, <Tiled*>tiled.data, len(columns)
            )
            self.group_count += 1

    cdef int add(self, const Tile* tile) except -1 nogil:
        cdef TiledGroup group
        for group in (<TiledGroup*>self.groups.data)[:self.group_count]:
            (<Block>group.block).add_tile(group.tiled, group.count, tile)
        return 0

    cdef int finish_adding(self) except -1 nogil:
        return 0

    cdef int score(self, const Tile* tile) except -1 nogil:
        cdef TiledGroup group
        for group in (<TiledGroup*>self.groups.data)[:self.group_count]:
            (<Block>group.block).score_tile(group.tiled, group.count, tile)
        return 0

    cdef int stage(self, Tile* tile) except -1 nogil:
        cdef TiledGroup group
        for group in (<TiledGroup*>self.groups.data)[:self.group_count]:
            (<Block>group.block).stage_tile(group.tiled, group.count, tile)
        return 0

    cdef int replay(self, const Tile* tile) except -1 nogil:
        cdef TiledGroup group
        for group in (<TiledGroup*>self.groups.data)[:self.group_count]:
            (<Block>group.block).replay_tile(group.tiled, group.count, tile)
        return 0
