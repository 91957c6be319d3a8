# The statistics of Pairs: how often each two values were seen together in each class.
#
# Every bin and category has a slot. So has each feature as a whole: paired with a value, it counts
# that value's records in which the feature was present. While all records have had the same
# features, these margins equal the values' own counts and are not kept.

MAX_PAIRED = 256


cdef inline int32_t* category_slots(PairCounts block) noexcept nogil:
    return <int32_t*>block.category_slots.data


cdef inline int32_t* margin_slots(PairCounts block) noexcept nogil:
    return <int32_t*>block.margin_slots.data


cdef Py_ssize_t MAX_CELLS = 1 << 27


cdef class PairCounts(BinnedBlock):
    """A number's entry has the owner 0. A category's has its row in `categories`, plus 1."""

    cdef Sums pairs  # a triangle over the slots
    cdef Table categories
    cdef Buffer category_slots, margin_slots  # by category and by feature: a slot + 1, or 0
    cdef Buffer slots, spelling
    cdef int32_t buckets, margin_count
    cdef bint ragged  # records have differed in their features, so margins are kept

    def __cinit__(self):
        self.pairs, self.buckets = Sums(), self.family.buckets or 0
        self.category_slots, self.margin_slots = Buffer(), Buffer()
        self.slots, self.spelling = Buffer(), Buffer()
        self.categories = Table(
            "categories", Sums(), self.buckets or self.family.max_categories,
            "is past the limit of {limit} categories in Pairs. If the feature is an id, use "
            "Ignore(); or else Categorical(), Pairs(buckets=...) or a higher max_categories",
        )
        totals = Table(
            "totals", Sums(), MAX_PAIRED,
            "belongs to a feature past the limit of {limit} in one Pairs. Use smaller groups",
        )
        self.set_tables(totals, self.categories)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        cdef Key key
        if value.kind & (NUMBERS | BOOLEAN):
            return Block.stage(self, row, value, learning)
        value_key(value, row, &key, self.spelling, learning)
        if self.buckets:
            hash_to_bucket(&key, self.buckets)
        cdef int32_t category = locate(self.categories, &key, learning) if row != ABSENT else ABSENT
        return push(self, row, category + 1, 0) if category != ABSENT else 0

    cdef int finish(self, bint learning) except -1 nogil:
        reserve(self.slots, (self.entry_count + 1) * sizeof(int32_t))
        return self.reserve_slots(self.entry_count if learning else 0)

    cdef int reserve_slots(self, Py_ssize_t more) except -1 nogil:
        """The limit counts bins yet to come, as a batch is checked before it claims any."""
        cdef Py_ssize_t features = self.features.keys.count
        cdef Py_ssize_t most = min(self.categories.keys.count, features * self.categories.limit) + 1
        most += features * (self.most_bins + 2)
        more += self.features.keys.count - self.margin_count  # margins may be needed at any time
        cdef Py_ssize_t rows = triangle(self.slot_count + max(more - self.free_count, 0)) + LANES
        if max(triangle(most) + LANES, rows, self.pairs.height) * self.classes.count > MAX_CELLS:
            return refuse_at_limit(
                "would let Pairs grow past its limit of 1 GiB. Use smaller groups, fewer bins, or "
                "buckets=..."
            )
        self.pairs.resize(rows, self.classes.count)
        reserve(self.category_slots, self.categories.keys.count * sizeof(int32_t))
        reserve(self.margin_slots, self.features.keys.count * sizeof(int32_t))
        return BinnedBlock.reserve_slots(self, more)

    cdef void release_slot(self, int32_t slot) noexcept nogil:
        cdef int32_t other
        for other in range(self.slot_count):
            memset(pair_at(self.pairs, slot, other), 0, self.pairs.width * sizeof(double))
        BinnedBlock.release_slot(self, slot)

    cdef void fold_slot(self, int32_t slot, int32_t into) noexcept nogil:
        cdef int32_t other, label
        for other in range(self.slot_count):
            for label in range(self.pairs.width):
                pair_at(self.pairs, into, other)[label] += pair_at(self.pairs, slot, other)[label]
        BinnedBlock.fold_slot(self, slot, into)

    cdef int32_t claim_category(self, int32_t row) noexcept nogil:
        if not category_slots(self)[row]:
            category_slots(self)[row] = self.claim_slot(owner_of(self.categories.keys, row)) + 1
        return category_slots(self)[row] - 1

    cdef int32_t claim_margin(self, int32_t feature) noexcept nogil:
        if not margin_slots(self)[feature]:
            margin_slots(self)[feature] = self.claim_slot(NO_FEATURE) + 1
            self.margin_count += 1
        return margin_slots(self)[feature] - 1

    cdef void release_margin(self, int32_t feature) noexcept nogil:
        if margin_slots(self)[feature]:
            self.release_slot(margin_slots(self)[feature] - 1)
            margin_slots(self)[feature] = 0
            self.margin_count -= 1

    cdef int32_t find_slot(self, const Entry* entry) noexcept nogil:
        if not entry.owner:
            return self.find_bin(entry.row, code_of(entry.amount, 0))
        cdef int32_t slot = category_slots(self)[entry.owner - 1]
        return slot - 1 if slot else ABSENT

    cdef bint is_complete(self) noexcept nogil:
        """Whether the record has exactly the features learned so far, or is the first."""
        cdef int32_t known = 0
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            known += is_live(self.features, entry.row)
        return known == self.features.live_rows and (known == self.entry_count or known == 0)

    cdef void keep_margins(self) noexcept nogil:
        cdef int32_t feature, slot, margin
        if self.ragged:
            return
        for feature in range(self.features.keys.count):
            if not is_live(self.features, feature):
                continue
            margin = self.claim_margin(feature)
            for slot in range(self.slot_count):
                if slot_features(self)[slot] != NO_FEATURE and slot_features(self)[slot] != feature:
                    memcpy(
                        pair_at(self.pairs, slot, margin), cell_at(self.counts, slot, 0),
                        self.classes.count * sizeof(double),
                    )
        self.ragged = True

    cdef const double* margin(self, int32_t slot, int32_t feature) noexcept nogil:
        """By class, the weight of a value's records that had another, live, feature."""
        if self.ragged:
            return pair_at(self.pairs, slot, margin_slots(self)[feature] - 1)
        return cell_at(self.counts, slot, 0)

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef const Entry* entries = entries_of(self)
        cdef int32_t* slots = <int32_t*>self.slots.data
        cdef Py_ssize_t count = self.entry_count, width = self.pairs.width, i, j
        cdef int32_t feature, margin
        if count and not (self.ragged or self.is_complete()):
            self.keep_margins()
        for i in range(count):
            feature = entries[i].row
            if entries[i].owner:
                slots[i] = self.claim_category(entries[i].owner - 1)
                cell_at(self.categories.store, entries[i].owner - 1, label)[0] += weight
                mark_live(self.categories, entries[i].owner - 1)
            else:
                slots[i] = claim_number(self, feature, entries[i].amount)
            count_in(self, feature, slots[i], label, weight)
        cdef double* cells = cell_at(self.pairs, 0, label)
        for i in range(count):
            for j in range(i):
                cells[pair_row(slots[i], slots[j]) * width] += weight
        if not self.ragged:
            return 0
        for i in range(count):
            margin = self.claim_margin(entries[i].row)
            for j in range(count):
                if j != i:
                    cells[pair_row(margin, slots[j]) * width] += weight
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef const Entry* entries = entries_of(self)
        cdef int32_t* slots = <int32_t*>self.slots.data
        cdef Py_ssize_t i, j
        for i in range(self.entry_count):
            slots[i] = self.find_slot(entries + i)
            self.check_slot(entries[i].row, slots[i], label, weight)
            for j in range(i):
                if not can_subtract(pair_at(self.pairs, slots[i], slots[j])[label], weight):
                    name, other = self.name_of(entries + i), self.name_of(entries + j)
                    raise RecordError(
                        f"cannot unlearn features {brief(other)} and {brief(name)}: this class has "
                        "not learned those values together with that weight", name,
                    )
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        """`check_removal` has found the slots."""
        cdef const Entry* entries = entries_of(self)
        cdef const int32_t* slots = <int32_t*>self.slots.data
        cdef Py_ssize_t i, j
        if self.entry_count and not self.is_complete():
            self.keep_margins()
        for i in range(self.entry_count):
            self.uncount(entries[i].row, slots[i], label, weight)
            if entries[i].owner:
                self.categories.take(entries[i].owner - 1, label, weight)
            for j in range(self.entry_count):
                if j < i:
                    take(pair_at(self.pairs, slots[i], slots[j]) + label, weight)
                if j != i and self.ragged:
                    take(<double*>self.margin(slots[i], entries[j].row) + label, weight)
        self.sweep_all()
        return 0

    cdef void sweep_all(self) noexcept nogil:
        cdef int32_t row
        BinnedBlock.sweep_all(self)
        for row in range(min(self.features.keys.count, self.margin_slots.nbytes // 4)):
            if not is_live(self.features, row):
                self.release_margin(row)
        for row in range(min(self.categories.keys.count, self.category_slots.nbytes // 4)):
            if not is_live(self.features, owner_of(self.categories.keys, row)):
                self.categories.store.clear_row(row)
                self.categories.review(row)
            if category_slots(self)[row] and not is_live(self.categories, row):
                self.release_slot(category_slots(self)[row] - 1)
                category_slots(self)[row] = 0

    cdef int tidy(self) except -1:
        cdef int32_t features = self.features.keys.count, categories = self.categories.keys.count
        if not BinnedBlock.tidy(self):
            return False
        move_rows(self.margin_slots, sizeof(int32_t), self.features, features)
        move_rows(self.category_slots, sizeof(int32_t), self.categories, categories)
        return True

    cdef int scale(self, double factor, double floor) except -1:
        fade(cells_of(self.pairs), factor, floor)
        return BinnedBlock.scale(self, factor, floor)

    cdef int clear_class(self, int32_t label) except -1:
        cells_of(self.pairs)[:, label:label + 1] = 0
        return BinnedBlock.clear_class(self, label)

    cdef Py_ssize_t slots_wanted(self, BinnedBlock other) except -1:
        cdef const int32_t* rows = <int32_t*>self.categories.row_map.data
        cdef Py_ssize_t wanted = BinnedBlock.slots_wanted(self, other)
        cdef int32_t row
        for row in range((<PairCounts>other).categories.keys.count):
            wanted += rows[row] != ABSENT and not category_slots(self)[rows[row]]
        return wanted

    cdef int map_slots(self, BinnedBlock other) except -1:
        cdef PairCounts source = <PairCounts>other
        cdef const int32_t* rows = <int32_t*>self.categories.row_map.data
        cdef int32_t* slots = <int32_t*>self.slot_map.data
        cdef int32_t row
        BinnedBlock.map_slots(self, other)
        for row in range(source.categories.keys.count):
            if rows[row] != ABSENT:
                slots[category_slots(source)[row] - 1] = self.claim_category(rows[row])
        return 0

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        cdef PairCounts source = <PairCounts>other
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef int32_t known = 0, feature, here = self.features.live_rows
        cdef int32_t there = source.features.live_rows
        for feature in range(source.features.keys.count):
            known += rows[feature] != ABSENT and is_live(self.features, rows[feature])
        if source.ragged or (here and there and not known == here == there):
            self.keep_margins()
        self.absorb_slots(source, class_map, factor)
        self.absorb_pairs(source, class_map, factor)
        self.sweep_all()
        return 0

    cdef void absorb_pairs(
        self, PairCounts source, const int32_t* class_map, double factor
    ) noexcept nogil:
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef const int32_t* slots = <int32_t*>self.slot_map.data
        cdef int32_t classes = source.classes.count, a, b, feature, margin
        for a in range(source.slot_count):
            if slots[a] == ABSENT:
                continue
            for b in range(a):
                if slots[b] != ABSENT:
                    add_mapped(
                        pair_at(self.pairs, slots[a], slots[b]), pair_at(source.pairs, a, b),
                        class_map, classes, factor,
                    )
        if not self.ragged:
            return
        for feature in range(source.features.keys.count):
            if rows[feature] == ABSENT:
                continue
            margin = self.claim_margin(rows[feature])
            for a in range(source.slot_count):
                if slots[a] != ABSENT and slot_features(source)[a] != feature:
                    add_mapped(
                        pair_at(self.pairs, slots[a], margin), source.margin(a, feature),
                        class_map, classes, factor,
                    )

    cdef dict value_slots(self, int32_t feature):
        """Slots by their keys in a snapshot: a bin's inner edge, a category, or ("bucket", n)."""
        cdef const Grid* grid = grid_of(self, feature)
        cdef Bin bin
        cdef int32_t row
        slots = {}
        for bin in grid.bins[:grid.count]:
            slots[number_of(bin.code)] = bin.slot
        for row in range(self.categories.keys.count):
            if owner_of(self.categories.keys, row) == feature and category_slots(self)[row]:
                key = self.categories.keys[row]
                slots[("bucket", key) if self.buckets else key] = category_slots(self)[row] - 1
        return slots

    def saved_tables(self):
        """A margin's key is (value, other feature). A pair's adds the other feature's value."""
        tables = BinnedBlock.saved_tables(self)
        cdef int32_t classes = self.classes.count, feature, other, a, b
        cdef Table margins = blank_table("margins", Sums(), classes)
        cdef Table pairs = blank_table("pairs", Sums(), classes)
        names = sorted(self.feature_names(), key=key_order)
        rows = [self.features.keys.index(name) for name in names]
        values = [self.value_slots(feature).items() for feature in rows]
        for i, feature in enumerate(rows):
            for value, a in values[i]:
                for j, other in enumerate(rows):
                    if j != i:
                        put(margins, feature, (value, names[j]), self.margin(a, other), classes)
                    if j > i:
                        for partner, b in values[j]:
                            key = value, names[j], partner
                            put(pairs, feature, key, pair_at(self.pairs, a, b), classes)
        return [*tables, margins, pairs]

    def restored(self, tables):
        cdef int32_t row, feature, slot
        try:
            self.reserve_slots(self.categories.keys.count + len(tables[3].keys))
        except Refusal as refusal:
            raise ValueError(f"{brief(self.name)} {refusal}") from None
        saved = self.categories.to_array(self.classes.count)[:, :, 0]
        for row in range(self.categories.keys.count):
            slot = self.claim_category(row)
            cells_of(self.counts)[slot, :self.classes.count] = saved[row]
        BinnedBlock.restored(self, tables)
        self.ragged = True
        rows = {name: self.features.keys.index(name) for name in self.feature_names()}
        slots = {
            feature: self.value_slots(feature) | {None: self.claim_margin(feature)}
            for feature in rows.values()
        }
        for table in tables[4:]:
            self.restore_pairs(table, rows, slots)
        self.drop_idle_margins()

    def restore_pairs(self, Table table, dict rows, dict slots):
        cdef int32_t row, feature, a, b, label
        cdef const double* counts
        for row in range(table.keys.count):
            feature, key = owner_of(table.keys, row), table.keys[row]
            try:
                value, name, partner = (*key, None) if table.name == "margins" else key
                a, b = slots[feature][value], slots[rows[name]][partner]
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"{brief(key)} pairs values that were not learned") from None
            counts = cell_at(table.store, row, 0)
            for label in range(self.classes.count):
                if rows[name] == feature or pair_at(self.pairs, a, b)[label]:
                    raise ValueError(f"the pair {brief(key)} is impossible or appears twice")
                pair_at(self.pairs, a, b)[label] = counts[label]

    def drop_idle_margins(self):
        """Go back to the fast way if every margin equals its value's own count."""
        cdef int32_t feature, slot, owner, label
        for feature in range(self.features.keys.count):
            if not margin_slots(self)[feature]:
                continue
            for slot in range(self.slot_count):
                owner = slot_features(self)[slot]
                if owner == NO_FEATURE or owner == feature:
                    continue
                for label in range(self.classes.count):
                    if self.margin(slot, feature)[label] != cell_at(self.counts, slot, label)[0]:
                        return
        for feature in range(self.features.keys.count):
            self.release_margin(feature)
        self.ragged = False


cdef inline void take(double* cell, double weight) noexcept nogil:
    cell[0] = subtract(cell[0], weight)
