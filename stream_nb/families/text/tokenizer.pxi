# Splits Unicode text into tokens without making Python objects.
#
# folding.py says what each character does, and docs/families.md describes the result.


cdef enum:
    MAX_TOKEN_BYTES = 128  # a longer run of letters is cut, at a character's edge
    MAX_FOLD_BYTES = 14
    MAX_CLUSTER_BYTES = 48  # of a letter and its marks
    MAX_SOURCE_BYTES = 65536
    PAGE = 256
    PAGES = 0x1100

cdef enum:  # as in folding.py
    PLAIN, KEEP_MARKS, FORMER, RULES

cdef enum:
    SEPARATES, JOINS, STANDS_ALONE, PAIRS

ctypedef struct Fold:
    uint8_t role
    uint8_t size
    uint8_t is_mark
    char text[MAX_FOLD_BYTES]

ctypedef struct Cluster:
    # A letter with the marks that follow it.
    Py_ssize_t size
    bint has_marks
    char text[MAX_CLUSTER_BYTES]

# Asking unicodedata about all of Unicode takes a second, so a page is made when first needed.
cdef Fold* pages[<int>RULES][PAGES]
cdef list page_buffers = []
cdef char ascii_letters[128]  # what each joining character folds to, and 0 for the others


cdef int make_page(int number, uint32_t page) except -1 with gil:
    cdef Buffer buffer = Buffer()
    cdef Fold* fold
    cdef int place
    rules = folding.Rules(number)
    reserve(buffer, PAGE * sizeof(Fold))
    for place in range(PAGE):
        character, fold = chr(page * PAGE + place), <Fold*>buffer.data + place
        role, text = folding.fold(character, rules)
        encoded = text.encode()
        fold.role, fold.size = role, len(encoded)
        fold.is_mark = role == JOINS and folding.is_mark(text)
        memcpy(fold.text, <const char*>encoded, fold.size)
    page_buffers.append(buffer)
    pages[number][page] = <Fold*>buffer.data
    return 0


cdef int make_ascii() except -1:
    for point in range(128):
        role, text = folding.fold(chr(point), folding.Rules.PLAIN)
        ascii_letters[point] = ord(text) if role == JOINS else 0
    return 0


make_ascii()


cdef inline const Fold* next_fold(
    int rules, const uint8_t* text, Py_ssize_t size, Py_ssize_t* at
) except NULL nogil:
    """Step over one character. A byte that is not UTF-8 counts as a space."""
    cdef uint32_t point = text[at[0]]
    cdef Py_ssize_t length = 1 if point < 128 else read_utf8(text + at[0], size - at[0], &point)
    if length == 0:
        point, length = 32, 1
    if pages[rules][point // PAGE] == NULL:
        make_page(rules, point // PAGE)
    at[0] += length
    return pages[rules][point // PAGE] + point % PAGE


@cython.final
cdef class Tokenizer:
    cdef Buffer text  # the tokens, each followed by a space, so that an n-gram is one run
    cdef Buffer starts  # of each token, and of the one that would come next
    cdef Py_ssize_t count
    cdef KeyTable stop_words
    cdef int shortest, longest  # n-grams
    cdef Buffer source  # a copy of the string that the tokens came from, if it is short
    cdef Py_ssize_t source_size
    cdef int rules

    def __cinit__(self, ngrams, stop_words, rules=folding.Rules.PLAIN):
        self.text, self.starts, self.stop_words = Buffer(), Buffer(), KeyTable()
        self.source, self.rules = Buffer(), rules
        self.shortest, self.longest = ngrams
        # A stop word must match both as it is, in a list of tokens, and as text would fold it.
        words = {*stop_words, *[token for word in stop_words for token in self.tokens(word)]}
        self.stop_words = KeyTable.of(words)
        self.source_size = 0  # the tokens just read still have their stop words

    def tokens(self, text):
        cdef Value value
        read_object(text, &value)
        self.read(&value)
        cdef const Py_ssize_t* starts = <Py_ssize_t*>self.starts.data
        return [
            (<char*>self.text.data)[starts[i]:starts[i + 1] - 1].decode() for i in range(self.count)
        ]

    cdef bint holds(self, const Value* value) noexcept nogil:
        """Whether these are already that string's tokens, as when a record is learned next."""
        return (
            value.kind == TEXT and 0 < value.size == self.source_size
            and memcmp(value.data, self.source.data, value.size) == 0
        )

    cdef int read(self, const Value* value) except -1 nogil:
        """Take the tokens of a string, or the items of a list of them, less the stop words."""
        cdef Value token
        cdef Py_ssize_t i
        self.count = self.source_size = 0
        reserve(self.starts, sizeof(Py_ssize_t))
        if value.kind == TEXT:
            self.split(<const uint8_t*>value.data, value.size)
            if 0 < value.size <= MAX_SOURCE_BYTES:
                reserve(self.source, value.size)
                memcpy(self.source.data, value.data, value.size)
                self.source_size = value.size
            return 0
        if value.kind & (SEQUENCE | BROKEN_TEXT):
            with gil:
                return self.read_python(value)
        if value.kind != TOKENS:
            return refuse("is not text or a list of tokens")
        for i in range(value.size):
            read_cell(<const Cells*>value.source, value.integer + i, &token)
            if is_token(&token):
                self.append(token.data, token.size)
        return 0

    cdef int read_python(self, const Value* value) except -1:
        cdef Value token
        if value.kind == BROKEN_TEXT:
            encoded = str.encode(<object>value.source, "utf-8", "surrogatepass")
            return self.split(<const uint8_t*><const char*>encoded, len(encoded))
        for item in list(<object>value.source):
            read_object(item, &token)
            if is_token(&token):
                self.append(token.data, token.size)
        return 0

    cdef int append(self, const char* token, Py_ssize_t size) except -1 nogil:
        reserve(self.starts, (self.count + 2) * sizeof(Py_ssize_t))
        cdef Py_ssize_t start = (<Py_ssize_t*>self.starts.data)[self.count]
        reserve(self.text, start + size + 1)
        memcpy(<char*>self.text.data + start, token, size)
        self.close(start + size)
        return 0

    cdef inline Py_ssize_t close(self, Py_ssize_t end) noexcept nogil:
        """End the token being written at `end`, and say where the next one starts."""
        cdef Py_ssize_t* start = <Py_ssize_t*>self.starts.data + self.count
        cdef Key key
        if end == start[0]:
            return end
        if self.stop_words.count:
            set_bytes(&key, TEXT_KEY, <char*>self.text.data + start[0], end - start[0])
            set_owner(&key, 0)
            if find(self.stop_words, &key) != ABSENT:
                return start[0]
        (<char*>self.text.data)[end] = c" "
        start[1] = end + 1
        self.count += 1
        return end + 1

    cdef int split(self, const uint8_t* text, Py_ssize_t size) except -1 nogil:
        cdef Py_ssize_t at = 0, start = 0, end = 0, stop, first
        cdef const Fold* fold
        cdef char* out
        while at < size:
            reserve(self.text, start + 2 * (MAX_TOKEN_BYTES + MAX_FOLD_BYTES))
            reserve(self.starts, (self.count + 3) * sizeof(Py_ssize_t))
            out, stop = <char*>self.text.data, min(size, at + start + MAX_TOKEN_BYTES - end)
            while at < stop and text[at] < 128 and ascii_letters[text[at]]:
                out[end] = ascii_letters[text[at]]
                at += 1
                end += 1
            if at == size:
                break
            if text[at] == c" ":
                start = end = self.close(end)
                at += 1
                continue
            while True:  # to the end of a word in another script, for which room is reserved
                first = at
                fold = next_fold(self.rules, text, size, &at)
                if fold.role != JOINS:
                    break
                if end - start < MAX_TOKEN_BYTES:
                    memcpy(out + end, fold.text, MAX_FOLD_BYTES)
                    end += fold.size
                if at == size or text[at] < 128:
                    break
            if fold.role == JOINS:
                continue
            start = end = self.close(end)
            if fold.role == STANDS_ALONE and self.rules != KEEP_MARKS:
                memcpy(out + end, fold.text, MAX_FOLD_BYTES)
                start = end = self.close(end + fold.size)
            elif fold.role != SEPARATES:
                at = self.split_unspaced(text, size, first)
                start = end = (<Py_ssize_t*>self.starts.data)[self.count]
        self.close(end)
        return self.compose() if self.rules == KEEP_MARKS and not is_ascii(text, size) else 0

    cdef Py_ssize_t split_unspaced(
        self, const uint8_t* text, Py_ssize_t size, Py_ssize_t at
    ) except -1 nogil:
        """Take a run of letters that pair, or one that stands alone, and say where it ends.

        With no dictionary to find the words, each two neighbouring letters are a token. So is a
        letter with marks, which is a syllable and often a word, and a letter with no neighbour.
        """
        cdef Cluster last, cluster
        cdef char pair[2 * MAX_CLUSTER_BYTES]
        cdef bint goes_on = True
        last.size = 0
        while goes_on:
            goes_on = read_cluster(self.rules, text, size, &at, &cluster)
            if last.size:
                memcpy(pair, last.text, last.size)
                memcpy(pair + last.size, cluster.text, cluster.size)
                self.append(pair, last.size + cluster.size)
            if cluster.has_marks or not (last.size or goes_on):
                self.append(cluster.text, cluster.size)
            last = cluster
        return at

    cdef int compose(self) except -1 with gil:
        """Join the letters to their marks, which only then can be compared with stop words."""
        cdef Py_ssize_t size = (<Py_ssize_t*>self.starts.data)[self.count]
        cdef bytes token
        tokens = folding.composed((<char*>self.text.data)[:size].decode()).encode().split(b" ")
        self.count = 0
        for token in tokens:
            self.append(token, len(token))
        return 0


cdef int read_cluster(
    int rules, const uint8_t* text, Py_ssize_t size, Py_ssize_t* at, Cluster* cluster
) except -1 nogil:
    """Step over a letter and its marks, and say whether it pairs with the letter after them."""
    cdef const Fold* letter = next_fold(rules, text, size, at)
    cdef const Fold* fold
    cdef Py_ssize_t after = at[0]
    cluster.size, cluster.has_marks = letter.size, False
    memcpy(cluster.text, letter.text, MAX_FOLD_BYTES)
    while after < size:
        fold = next_fold(rules, text, size, &after)
        if not fold.is_mark:
            return letter.role == PAIRS and fold.role == PAIRS
        if fold.size and cluster.size + MAX_FOLD_BYTES <= MAX_CLUSTER_BYTES:
            memcpy(cluster.text + cluster.size, fold.text, MAX_FOLD_BYTES)
            cluster.size += fold.size
            cluster.has_marks = True
        at[0] = after
    return False


cdef bint is_ascii(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint8_t bits = 0
    cdef Py_ssize_t i
    for i in range(size):
        bits |= text[i]
    return bits < 128


cdef int is_token(const Value* token) except -1 nogil:
    if token.kind != TEXT and token.kind != MISSING:
        return refuse("holds a token that is not a valid string")
    return token.kind == TEXT
