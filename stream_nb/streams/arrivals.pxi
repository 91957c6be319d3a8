# A record as it reaches a stream, from a dict or a batch.

NOT_PORTABLE = "cannot be kept in a checkpoint: use a string, a number, bytes or a tuple of them"
cdef Py_ssize_t MOST_ID_DIGITS = 100


cdef struct Record:
    # Its features are in a dict, or else in a row of a bound batch.
    PyObject* features
    PyObject* binding
    PyObject* names  # a list of the batch's
    Py_ssize_t row
    Value label
    double time  # NaN if it has none
    double weight


cdef object record_of(object x, object y, object t, Record* record):
    """Returns the features as a dict, which the caller keeps for as long as it uses the record."""
    x = x if isinstance(x, dict) else as_record(x)
    record.features, record.binding, record.time = <PyObject*>x, NULL, time_of(t)
    record.weight = 1
    read_object(y, &record.label)
    return x


cdef double time_of(object t) except? -1:
    cdef Value value
    cdef double time = NAN
    if t is None:
        return time
    read_object(t, &value)
    try:
        if value.kind != MISSING:
            read_time(&value, &time)
    except Refusal as refusal:
        raise refused(t, refusal, role="time") from None
    return time


cdef object id_of(object key):
    """An id that a checkpoint can hold, or None.

    A UUID is its text, and text that spells a whole number is that number, since a source may
    write either one for the other.
    """
    cdef Value value
    if key is None or type(key) is int:
        return key
    if type(key) is str:
        return int(key) if spells_whole_number(<str>key) else key
    if isinstance(key, uuid.UUID):
        return str(key)
    read_object(key, &value)
    if value.kind == MISSING:
        return None
    if not is_portable(key):
        raise refused(key, Refusal(NOT_PORTABLE), role="id")
    key = plain(key)
    return id_of(key) if type(key) is str else key


cdef bint spells_whole_number(str text) noexcept:
    """Whether it is just how a number is written: "007" and "+7" are not 7."""
    cdef Py_ssize_t size = len(text), start = size > 1 and text[0] == "-", place
    if not 0 < size <= MOST_ID_DIGITS or (text[start] == "0" and size > 1):
        return False
    for place in range(start, size):
        if not "0" <= text[place] <= "9":
            return False
    return True


cdef bint is_portable(object key) except -1:
    cdef Value value
    try:
        return read_simple(<PyObject*>key, &value) or portable_spelling(key) is not None
    except (Refusal, SnapshotError):
        return False


cdef bint is_usual(dict features) noexcept:
    """Whether all names and values are plain numbers or text, and no value is missing."""
    cdef Py_ssize_t offset = 0
    cdef PyObject* name
    cdef PyObject* item
    cdef Value value
    while next_in_dict(features, &offset, &name, &item):
        if not (read_simple(name, &value) and read_simple(item, &value)) or value.kind == MISSING:
            return False
    return True


cdef int require_portable(dict features, object label, object ignored) except -1:
    """One key that cannot be saved would fail every checkpoint from then on."""
    cdef Value value
    if not is_portable(label) and isinstance(label, Hashable):
        raise refused(label, Refusal(NOT_PORTABLE), role="label")
    if is_usual(features):
        return 0
    for name, item in features.items():
        if not is_portable(name):
            raise RecordError(f"the feature name {brief(name)} {NOT_PORTABLE}", name)
        if read_simple(<PyObject*>item, &value) or name in ignored or isinstance(item, Mapping):
            continue
        read_object(item, &value)
        if (value.kind == OTHER or isinstance(item, tuple)) and not is_portable(item):
            raise refused(item, Refusal(NOT_PORTABLE), feature=name)
    return 0


cdef bint has_features(const Record* record) except -1:
    cdef Value value
    cdef Py_ssize_t cell
    if record.binding == NULL:
        for item in (<dict>record.features).values():
            if not is_missing(item):
                return True
        return False
    cdef Batch batch = (<Binding>record.binding).batch
    for cell in range(cells_in_row(batch, record.row)):
        read_in_row(batch, record.row, cell, &value)
        if value.kind != MISSING:
            return True
    return False


cdef inline Py_ssize_t cells_in_row(Batch batch, Py_ssize_t row) except -1:
    if batch.row_starts is None:
        return batch.dense
    if batch.pools is None:
        raise TypeError("the rows of a sparse frame cannot wait in a stream: pass them as dicts")
    cdef const Cells* starts = &batch.row_starts.cells
    return batch.dense + read_index(starts, row + 1) - read_index(starts, row)


cdef inline Py_ssize_t read_in_row(
    Batch batch, Py_ssize_t row, Py_ssize_t cell, Value* value
) except -1:
    """Read one of a row's cells, of which the dense come first, and return its column."""
    if cell < batch.dense:
        read_cell(cells_of(batch, cell), row, value)
        return cell
    cell += read_index(&batch.row_starts.cells, row) - batch.dense
    cdef Py_ssize_t place = read_index(&batch.places.cells, cell)
    read_cell(&batch.numbers.cells, cell, value)
    if is_pooled(batch, place):
        read_pooled(batch, place, value.number, value)
    return batch.dense + place


cdef dict features_of(const Record* record):
    """Return the values that it has. This may be the caller's own dict, so pack it to keep it."""
    if record.binding != NULL:
        return features_in_row((<Binding>record.binding).batch, <list>record.names, record.row)
    given = <object>record.features
    if type(given) is not dict:
        given = dict(given)
    if is_usual(<dict>given):
        return given
    for item in (<dict>given).values():
        if is_missing(item):
            return {name: x for name, x in (<dict>given).items() if not is_missing(x)}
    return given


cdef inline bint is_missing(object item) except -1:
    cdef Value value
    read_object(item, &value)
    return value.kind == MISSING


cdef dict features_in_row(Batch batch, list names, Py_ssize_t row):
    cdef dict features = {}
    cdef Value value
    cdef Py_ssize_t column, cell
    for cell in range(cells_in_row(batch, row)):
        column = read_in_row(batch, row, cell, &value)
        if value.kind != MISSING:
            features[names[column]] = object_in(&value)
    return features


cdef tuple put_row(Packer packer, Batch batch, list names, Py_ssize_t row):
    """Pack the values that a row has, without making objects of them, and return their names."""
    cdef list present = []
    cdef Value value
    cdef Py_ssize_t column, cell
    for cell in range(cells_in_row(batch, row)):
        column = read_in_row(batch, row, cell, &value)
        if value.kind == MISSING:
            continue
        present.append(names[column])
        if value.source == NULL:
            put_value(packer, &value)
        else:
            put(packer, object_in(&value))
    return tuple(present)


cdef inline object object_in(const Value* cell):
    return tokens_of(cell) if cell.kind == TOKENS else python_value(cell)


cdef list tokens_of(const Value* cell):
    cdef Value item
    cdef Py_ssize_t place
    tokens = []
    for place in range(cell.size):
        read_cell(<const Cells*>cell.source, cell.integer + place, &item)
        tokens.append(python_value(&item))
    return tokens


cdef inline double weight_in(const Value* value) except? -1 nogil:
    """A missing weight is NaN, as a late label or a mere question needs none."""
    return NAN if value.kind == MISSING else check_weight(value)


cdef double weight_of(object weight) except? -1:
    cdef Value value
    try:
        read_object(weight, &value)
        return weight_in(&value)
    except Refusal as refusal:
        raise refused(weight, refusal, role="weight") from None


def weight_among(x, name, given):
    """Return an event's weight: the one given or, if that is 1, any in its column of weights."""
    if name is None or given != 1:
        return given
    cdef Record record
    weight = as_record(x).get(name, 1)
    with contextlib.suppress(ValueError):
        weight = float(weight) if isinstance(weight, str) else weight
    record.weight = weight_of(weight)
    require_weight(&record)
    return record.weight


cdef inline int require_weight(const Record* record) except -1 nogil:
    if record.weight != record.weight:
        with gil:
            raise RecordError("the weight is missing", role="weight")
    return 0
