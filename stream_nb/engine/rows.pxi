# A model's methods for one record, compiled so that a call costs no Python frame.


cdef enum Answer:
    LABEL, PROBABILITIES, SCORES


def as_record(x):
    if isinstance(x, dict):
        return x
    if not hasattr(x, "items"):
        raise TypeError(f"a record must be a dict of features, not {brief(x)}")
    return dict(x.items())


cdef inline Core core_of(RowMethods model):
    if model._core is None:
        raise RuntimeError("the model's __init__ has not been called")
    return model._core


cdef inline object features_of(RowMethods model, object x):
    """Return the record as the model's schema reads it."""
    record = x if isinstance(x, dict) else as_record(x)
    fetch_names(record)
    if not model._has_schema:
        return record
    if model._read is None:
        model._method_reader()
        return features_of(model, record)
    return model._read(record if type(record) is dict else dict(record))


cdef int update(RowMethods model, object x, object y, object w, object t, bint is_undone) except -1:
    cdef Core core = core_of(model)
    cdef Table nominals = None if is_undone else model._nominals
    cdef Value value
    cdef double weight, time = NAN
    cdef int32_t label, classes, known
    cdef bint is_read_anew = False
    record = features_of(model, x)
    role, given = "weight", w
    acquire(core.lock)
    try:
        read_object(w, &value)
        weight = check_weight(&value)
        if core.reads_time:
            role, given = "time", t
            if t is not None:
                read_object(t, &value)
                read_time(&value, &time)
                if value.kind == OTHER:
                    (<Engine>core).clock.check_dates()
            core.check_time(time)
        role, given, classes = "label", y, core.classes.count
        read_object(y, &value)
        label = core.stage_label(&value, weight > 0)
        if core.classes.count > classes:
            core.classes.name_newest(y)
        known = 0 if nominals is None else nominals.keys.count
        core.stage_record(record, LEARNING if weight > 0 else PREDICTING)
        # Only a feature's first value is shown to the schema, so the others cost nothing.
        if (
            nominals is not None and (nominals.keys.count > known or model._trials)
            and model._meet(record, known)
        ):
            core.rollback()
            is_read_anew = True
        elif weight > 0 and is_undone:
            core.unlearn(label, weight, time)
        elif weight > 0 and core.reads_time:
            (<Engine>core).learn_guarded(label, weight, time, <PyObject*>record, 0)
        elif weight > 0:
            core.learn(label, weight, time)
    except BaseException as error:
        core.rollback()
        if isinstance(error, Refusal):
            raise refused(given, error, role=role) from None
        raise
    finally:
        release(core.lock)
    if is_read_anew:
        update(model, x, y, w, t, False)
        model._tell()
    if core.classes.notices.pending:
        core.classes.notices.warn()
    return 0


cdef object predict(RowMethods model, object x, Answer answer):
    cdef Core core = core_of(model)
    cdef Classes classes = core.classes
    cdef double* scores
    cdef double best
    cdef int32_t row
    record = features_of(model, x)
    acquire(core.lock)
    try:
        core.stage_record(record, PREDICTING)
        if classes.table.live_rows == 0:
            return None if answer == LABEL else {}
        classes.rank()
        scores = scores_of(core)
        if answer != SCORES:
            best = settle(classes, scores)
            if answer == LABEL:
                return classes.labels[tie_order(classes)[winner(classes, scores, best)]]
            to_probabilities(classes, scores, best)
        by_label = {}
        for row in tie_order(classes)[:classes.count]:
            if class_weights(classes)[row] > 0:
                by_label[classes.labels[row]] = scores[row] if scores[row] < INFINITY else -INFINITY
        return by_label
    finally:
        release(core.lock)


cdef class RowMethods:
    cdef public Core _core
    cdef public bint _has_schema  # one that bears on Python's values
    cdef public object _read  # applies it to a dict, once `_method_reader` has been called
    cdef public Table _nominals  # the features of strings, if the schema has a say in new ones
    cdef public set _met  # names that the schema has already had its say on
    cdef public dict _trials  # features whose first values have left their reading in doubt

    def read_record(self, x, bint is_learned=False):
        """Return a record as the schema reads it, for the core. One that is to be learned, now or
        later, first shows the schema its new features."""
        cdef Py_ssize_t offset = 0
        cdef PyObject* found_name
        cdef PyObject* found_value
        record = features_of(self, x)
        if is_learned and self._nominals is not None:
            if self._trials:
                return self._read_new(record)
            while next_in_dict(record, &offset, &found_name, &found_value):
                name, value = <object>found_name, <object>found_value
                if isinstance(value, dict) or (isinstance(value, str) and name not in self._met):
                    return self._read_new(record)
        return record

    def learn_one(self, x, y, w=1.0, t=None):
        """Learn one labelled record. A refused record raises RecordError and changes nothing.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.
        y
            Its label.
        w
            Its weight. The record counts as if it had come so many times.
        t
            Its time, as a number or a datetime. Only a model with a half-life uses it.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"mass": 130, "colour": "red"}, "apple", w=2)
        >>> model.class_counts
        {'apple': 2.0}
        """
        update(self, x, y, w, t, False)

    def unlearn_one(self, x, y, w=1.0, t=None):
        """Undo `learn_one`. Counts are restored exactly, and means and variances very nearly.

        Parameters
        ----------
        x, y, w, t
            The record, label, weight and time, as they were given to `learn_one`.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.unlearn_one({"colour": "green"}, "lime")
        >>> model.class_counts
        {'cherry': 1.0}
        """
        update(self, x, y, w, t, True)

    def predict_one(self, x, **kwargs):
        """Return the likeliest label of a record, or None if nothing has been learned.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.
        **kwargs
            Ignored. River's wrappers may pass some.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.predict_one({"colour": "red"})
        'cherry'
        """
        return predict(self, x, LABEL)

    def predict_proba_one(self, x, **kwargs):
        """Return the probability of each label. The dict is empty if nothing has been learned.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.
        **kwargs
            Ignored. River's wrappers may pass some.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.predict_proba_one({"colour": "red"})
        {'cherry': 0.66..., 'lime': 0.33...}
        """
        return predict(self, x, PROBABILITIES)

    def joint_log_likelihood(self, x):
        """Return each label's score: its log prior plus the log-likelihood of the record.

        Parameters
        ----------
        x
            The record, as a dict of feature names and values.

        Examples
        --------
        >>> model = nb.NaiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.joint_log_likelihood({"colour": "red"})
        {'cherry': -1.09..., 'lime': -1.79...}
        """
        return predict(self, x, SCORES)
