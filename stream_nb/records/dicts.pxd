# Walks the usual dict, which has string keys and a table of its own, with no call for each item.
#
# The calls were a fifth of `learn_one`. The layout comes from the interpreter's own header. Any
# other dict, and a later or free-threaded Python, goes through `PyDict_Next`.

from cpython.ref cimport PyObject


cdef extern from *:
    """
    #include "stream_nb/vectors.h"
    #if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)
    _Py_COMP_DIAG_PUSH
    _Py_COMP_DIAG_IGNORE_DEPR_DECLS
    #define Py_BUILD_CORE 1
    #undef _PyGC_FINALIZED
    #include "internal/pycore_dict.h"
    #undef Py_BUILD_CORE
    _Py_COMP_DIAG_POP

    static inline int next_in_dict(
        PyObject* dict, Py_ssize_t* offset, PyObject** name, PyObject** item
    ) {
        PyDictKeysObject* keys = ((PyDictObject*)dict)->ma_keys;
        if (keys->dk_kind == DICT_KEYS_UNICODE && *offset < keys->dk_nentries) {
            const PyDictUnicodeEntry* entry = DK_UNICODE_ENTRIES(keys) + *offset;
            if (entry->me_value != NULL) {
                *name = entry->me_key, *item = entry->me_value, *offset += 1;
                return 1;
            }
        }
        return PyDict_Next(dict, offset, name, item);
    }

    /* GCC drops a call to a function that only prefetches. */
    static inline INLINED void fetch_names(PyObject* dict) {
        PyDictKeysObject* keys = ((PyDictObject*)dict)->ma_keys;
        if (keys->dk_kind == DICT_KEYS_UNICODE) {
            const PyDictUnicodeEntry* entries = DK_UNICODE_ENTRIES(keys);
            for (Py_ssize_t i = 0; i < keys->dk_nentries && i < 32; i++) {
                PREFETCH((const void*)((uintptr_t)entries[i].me_key + sizeof(PyASCIIObject)));
            }
        }
    }
    #else
    #define next_in_dict PyDict_Next
    #define fetch_names(dict) ((void)0)
    #endif
    """
    bint next_in_dict(object dict, Py_ssize_t* offset, PyObject** name, PyObject** item) noexcept
    # Ask for the first names together, rather than wait for each in turn.
    void fetch_names(object dict) noexcept
