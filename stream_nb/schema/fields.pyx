"""The loop over a dict's fields. A value that already fits its reading is passed on as it is."""

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from libc.math cimport isfinite, isnan
from libc.stdint cimport int64_t

from stream_nb.records.dicts cimport next_in_dict
from stream_nb.records.values cimport is_ascii, is_float, is_int, is_str

from itertools import islice

from stream_nb.errors import RecordError, brief


class Unsettled(Exception):
    """The record is nested or has something to teach the catalog, and must take the slow path."""


cpdef enum Slot:
    """Where a value goes in the record that is read."""
    FEATURE, LABEL, ID, TIME, FEATURE_AND_ID


cpdef enum Fit:
    """The values that need no converting."""
    SKIPPED    # The column is left out.
    UNDECIDED  # The column has no reading yet.
    NUMBERS
    WHOLES
    BOOLEANS
    STRINGS
    KEYS       # strings, numbers and booleans, each as it is
    NOTHING


@cython.final
cdef class Field:
    """One column, with the function that converts its other values or raises RecordError."""

    cdef readonly object name
    cdef readonly int64_t sightings
    cdef public dict met  # If it is set, any other string has to be converted.
    cdef public bint is_renamed
    cdef Slot slot
    cdef Fit fit
    cdef object convert
    cdef frozenset markers
    cdef int64_t last_record
    cdef object same_name  # the latest key that was found to be its name

    def __init__(self, name, Slot slot, Fit fit, frozenset markers not None, convert):
        self.name, self.slot, self.fit, self.convert = name, slot, fit, convert
        self.markers, self.same_name = markers or None, name

    cdef inline bint is_named(self, object written) except -1:
        if written is not self.same_name:
            if not (type(written) is str and type(self.name) is str and written == self.name):
                return False
            self.same_name = written
        return True

    cdef inline object read(self, object value):
        if self.markers is None or not is_scalar(value) or value not in self.markers:
            if type(value) is float:
                if self.fit in (NUMBERS, KEYS) and isfinite(PyFloat_AS_DOUBLE(value)):
                    return value
            elif type(value) is str:
                if self.fit in (STRINGS, KEYS) and (
                    is_plain(value) if self.met is None else value in self.met
                ):
                    return value
            elif type(value) is int:
                if self.fit in (WHOLES, KEYS) and is_narrow(value):
                    return value
                if self.fit == NUMBERS and is_narrow(value):
                    return float(value)
            elif type(value) is bool and self.fit in (BOOLEANS, KEYS):
                return value
        return self.convert(value)

    cdef inline bint keeps(self, PyObject* value) except -1:
        """Say whether a model can be given the value as it is. It takes an int for a float."""
        if self.fit == SKIPPED or self.is_renamed or isinstance(<object>value, dict):
            return False
        if is_usual(<PyObject*>self, <PyObject*>self.same_name, value):
            return True
        return <object>value is None or self.read(<object>value) is <object>value

    def read_any(self, value):
        """Read any one of a frame's values."""
        return None if value is None else self.read(value)

    def takes(self, value):
        """Say whether values of this one's type mostly need no converting."""
        if self.fit == KEYS:
            return True
        if type(value) is int:
            return self.fit in (NUMBERS, WHOLES)
        kind = type(value)
        return self.fit == (NUMBERS if kind is float else STRINGS if kind is str else
                            BOOLEANS if kind is bool else NOTHING)


cdef inline bint is_scalar(object value) noexcept:
    return type(value) is str or type(value) is float or type(value) is int


cdef inline bint is_plain(str text) noexcept:
    return len(text) != 0 and is_ascii(<PyObject*>text)


cdef inline bint is_narrow(object number) except -1:
    cdef int overflow = 0
    PyLong_AsLongLongAndOverflow(number, &overflow)
    return not overflow


cdef int64_t records_read = 0


cdef class FieldReader:
    """Reads a record whose fields are all settled. Its subclass sees to the others."""

    cdef public dict _fields  # by the source's spelling
    cdef public dict _trials  # While any is open, every record takes the slow path.
    cdef public int64_t _until_watch
    cdef object label_name, id_name, time_name

    def __init__(self, label_name, id_name, time_name, trials):
        self._fields, self._trials, self._until_watch = {}, trials, 1
        self.label_name, self.id_name, self.time_name = label_name, id_name, time_name

    def read(self, record):
        try:
            is_usual = type(record) is dict and not self._trials
            read = read_fields(record, self._fields) if is_usual else None
        except Unsettled:
            read = None
        return self.watched(self._read_slowly(record) if read is None else read)

    def read_parts(self, dict features not None, label, identity, time):
        """The same for a record in parts. The caller gives up the dict, which may be returned."""
        cdef tuple read
        try:
            read = None if self._trials else read_fields(features, self._fields, True)
            if read is None or read[1] is not None or read[2] is not None or read[3] is not None:
                raise Unsettled
            read_id = self.read_part(self.id_name, identity)
            read_time = self.read_part(self.time_name, time)
            read = read[0], self.read_part(self.label_name, label), read_id, read_time
        except Unsettled:
            parts = (self.id_name, identity), (self.time_name, time), (self.label_name, label)
            read = self._read_slowly(features | {name: x for name, x in parts if x is not None})
        return self.watched(read)

    cdef object read_part(self, object name, object value):
        if value is None:
            return None
        cdef Field field = self._fields.get(name)
        if field is None or field.fit in (SKIPPED, UNDECIDED):
            raise Unsettled
        field.sightings += 1
        return field.read(value)

    cdef inline object watched(self, object read):
        self._until_watch -= 1
        if not self._until_watch:
            self._watch(read)
        return read


cpdef tuple read_fields(dict record, dict fields, bint is_owned=False):
    """The features, the label, the id and the time. None if the record is nested, or has a
    field that `fields` lacks or the first value of one that is undecided.

    A record that `is_owned` serves as its own features, unless reading would change it.
    """
    global records_read
    records_read += 1
    cdef int64_t this_record = records_read
    cdef dict features = record if is_owned else {}
    cdef Py_ssize_t kept = 0
    cdef Field field, label_field = None
    label = identity = time = None
    for written, given in record.items():
        field = fields.get(written)
        if field is None or isinstance(given, dict):
            return None
        value = None
        if given is not None and not (type(given) is float and isnan(PyFloat_AS_DOUBLE(given))):
            field.sightings += 1
            if field.fit == UNDECIDED:
                return None
            if field.fit != SKIPPED:
                if field.last_record == this_record:
                    raise RecordError(f"the field {brief(field.name)} appears twice", field.name)
                field.last_record = this_record
                value = given if field.slot == LABEL else field.read(given)
        if features is record:
            if value is not None and field.slot == FEATURE and field.is_named(written):
                if type(given) is int and type(value) is float:  # JSON has one kind of number.
                    record[written] = given = value
                if value is given:
                    kept += 1
                    continue
            features = dict(islice(record.items(), kept)) if kept else {}
        if field.slot == FEATURE_AND_ID and given == given:
            identity = given
        if value is None:
            continue
        if field.slot == LABEL:
            label, label_field = value, field
        elif field.slot == ID:
            identity = value
        elif field.slot == TIME:
            time = value
        else:
            features[field.name] = value
    if label_field is not None:  # It comes last, so that a refused record leaves no label behind.
        label = label_field.read(label)
    return features, label, identity, time


cdef inline bint is_usual(PyObject* field, PyObject* name, PyObject* item) noexcept:
    """Say whether a field is named as it last was, and keeps the value for its type alone."""
    if name != <PyObject*>(<Field>field).same_name or (<Field>field).is_renamed:
        return False
    return (<Field>field).markers is None and (
        is_float(item) or is_int(item) if (<Field>field).fit == NUMBERS
        else (<Field>field).fit == STRINGS and is_str(item) and is_plain(<str>item)
    )


cdef class FeatureReader:
    """Reads the features of a record whose fields are all known. Its subclass sees to the rest."""

    cdef public dict _fields
    cdef list in_order  # the latest record's fields, which the next is likely to repeat

    def __cinit__(self):
        self._fields, self.in_order = {}, []

    def read(self, dict record not None):
        """Return the record's features. One that reading would not change is returned itself."""
        try:
            if self.keeps(record):
                return record
            read = read_fields(record, self._fields)
        except Unsettled:
            read = None
        return self._read_slowly(record) if read is None else read[0]

    @cython.final
    cdef bint keeps(self, dict record) except -1:
        cdef Py_ssize_t offset = 0, place = 0
        cdef PyObject* name
        cdef PyObject* item
        cdef Field field
        while next_in_dict(record, &offset, &name, &item):
            if place < len(self.in_order) and is_usual(
                PyList_GET_ITEM(self.in_order, place), name, item
            ):
                place += 1
                continue
            written, value = <object>name, <object>item
            field = <Field>self.in_order[place] if place < len(self.in_order) else None
            if field is None or not field.is_named(written):
                field = self._fields.get(written)
                if field is None:
                    return False
                if place < len(self.in_order):
                    self.in_order[place] = field
                else:
                    self.in_order.append(field)
            if not field.keeps(<PyObject*>value):
                return False
            place += 1
        return True
