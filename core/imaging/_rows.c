/* Copies between 3-D arrays that NumPy does slowly or in many calls. One build serves Python 3.11 and later. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address, 0, 1) /* Into the outer caches, which take more at once. */
#else
#define PREFETCH(address) (void)(address)
#endif

enum { CACHE_LINE = 64, BYTES_AHEAD = 8192, STREAMED_BYTES = 1 << 19, TABLE_ENTRIES = 256 };

static char *row_of(const Py_buffer *array, Py_ssize_t plane, Py_ssize_t row)
{
    return (char *)array->buf + plane * array->strides[0] + row * array->strides[1];
}

/* With a constant `size` and `step`, each memcpy is one move, and the compiler makes vectors of them. */
static inline void gather(char *restrict to, const char *restrict from, Py_ssize_t count, Py_ssize_t step, size_t size)
{
    for (Py_ssize_t at = 0; at < count; at++)
        memcpy(to + at * (Py_ssize_t)size, from + at * step, size);
}

#if defined(__SSE2__)
#include <emmintrin.h>

static inline __m128i reversed(__m128i values, Py_ssize_t size)
{
    values = size == 8 ? _mm_shuffle_epi32(values, 0x4E) : _mm_shuffle_epi32(values, 0x1B);
    if (size <= 2)
        values = _mm_or_si128(_mm_slli_epi32(values, 16), _mm_srli_epi32(values, 16));
    return size == 1 ? _mm_or_si128(_mm_slli_epi16(values, 8), _mm_srli_epi16(values, 8)) : values;
}

/* Past the cache, which would first fetch each line that is about to be overwritten. The source is always read
 * upwards, which is twice as fast. Returns whether the row's place and size allow for this. */
static bool stream_row(char *to, const char *lowest, Py_ssize_t bytes, Py_ssize_t step, Py_ssize_t size)
{
    if (((uintptr_t)to | (uintptr_t)bytes) % 16 || 8 % size)
        return false;
    for (Py_ssize_t at = 0; at < bytes; at += 16) {
        __m128i values = _mm_loadu_si128((const __m128i *)(lowest + at));
        if (step > 0)
            _mm_stream_si128((__m128i *)(to + at), values);
        else
            _mm_stream_si128((__m128i *)(to + bytes - 16 - at), reversed(values, size));
    }
    return true;
}
#define END_STREAM() _mm_sfence()
#else
#define stream_row(...) false
#define END_STREAM()
#endif

static void copy_row(char *to, const char *from, Py_ssize_t count, Py_ssize_t step, Py_ssize_t size)
{
    if (step == size)
        memcpy(to, from, (size_t)(count * size));
    else if (step == -size && size == 1)
        gather(to, from, count, -1, 1);
    else if (step == -size && size == 2)
        gather(to, from, count, -2, 2);
    else if (step == -size && size == 4)
        gather(to, from, count, -4, 4);
    else if (step == -size && size == 8)
        gather(to, from, count, -8, 8);
    else
        gather(to, from, count, step, (size_t)size);
}

/* A crop's rows are short and far apart, so the processor does not foresee the next. Waiting for each in turn would
 * take most of the time. */
static void copy_all(const Py_buffer *target, const Py_buffer *source)
{
    Py_ssize_t planes = source->shape[0], rows = source->shape[1], count = source->shape[2];
    Py_ssize_t size = source->itemsize, step = source->strides[2], bytes = count * size;
    Py_ssize_t lead = BYTES_AHEAD / (bytes + CACHE_LINE) + 1, next_plane = lead / rows, next_row = lead % rows;
    Py_ssize_t back = step < 0 ? bytes - size : 0;
    bool is_dense = step == size || step == -size, streams = is_dense && target->len >= STREAMED_BYTES;
    for (Py_ssize_t plane = 0; plane < planes; plane++)
        for (Py_ssize_t row = 0; row < rows; row++) {
            if (next_plane < planes && is_dense) {
                const char *next = row_of(source, next_plane, next_row) - back;
                for (Py_ssize_t at = 0; at < bytes; at += CACHE_LINE)
                    PREFETCH(next + at);
                PREFETCH(next + bytes - 1);
            }
            if (++next_row == rows)
                next_row = 0, next_plane++;
            char *to = row_of(target, plane, row), *from = row_of(source, plane, row);
            if (!(streams && stream_row(to, from - back, bytes, step, size)))
                copy_row(to, from, count, step, size);
        }
    END_STREAM();
}

static inline void look_up_row(char *restrict to, const uint8_t *restrict from, Py_ssize_t count, Py_ssize_t step,
                               const char *restrict table, size_t size)
{
    for (Py_ssize_t at = 0; at < count; at++)
        memcpy(to + at * (Py_ssize_t)size, table + from[at * step] * size, size);
}

/* Row by row, since the planes of a decoded picture are interleaved. */
static void look_up_all(const Py_buffer *target, const Py_buffer *source, const char *tables)
{
    Py_ssize_t count = source->shape[2], step = source->strides[2], size = target->itemsize;
    for (Py_ssize_t row = 0; row < source->shape[1]; row++)
        for (Py_ssize_t plane = 0; plane < source->shape[0]; plane++) {
            char *to = row_of(target, plane, row);
            const uint8_t *from = (const uint8_t *)row_of(source, plane, row);
            const char *table = tables + plane * TABLE_ENTRIES * size;
            if (size == 8)
                look_up_row(to, from, count, step, table, 8);
            else if (size == 4)
                look_up_row(to, from, count, step, table, 4);
            else if (size == 2)
                look_up_row(to, from, count, step, table, 2);
            else
                look_up_row(to, from, count, step, table, (size_t)size);
        }
}

static bool fit(const Py_buffer *target, const Py_buffer *source, const Py_buffer *tables)
{
    if (target->ndim != 3 || source->ndim != 3 || memcmp(target->shape, source->shape, 3 * sizeof *target->shape))
        return false;
    if (target->shape[2] > 1 && target->strides[2] != target->itemsize)
        return false;
    if (!tables->buf)
        return target->itemsize == source->itemsize;
    return source->itemsize == 1 && tables->len == target->shape[0] * TABLE_ENTRIES * target->itemsize;
}

static PyObject *copy_rows(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *to, *from, *result = NULL;
    Py_buffer target = {0}, source = {0}, tables = {0};
    if (!PyArg_ParseTuple(arguments, "OO|y*", &to, &from, &tables))
        return NULL;
    if (!PyObject_GetBuffer(to, &target, PyBUF_STRIDED) && !PyObject_GetBuffer(from, &source, PyBUF_STRIDED_RO)) {
        if (fit(&target, &source, &tables)) {
            PyThreadState *state = PyEval_SaveThread();
            if (target.len && tables.buf)
                look_up_all(&target, &source, tables.buf);
            else if (target.len)
                copy_all(&target, &source);
            PyEval_RestoreThread(state);
            result = Py_NewRef(Py_None);
        } else
            PyErr_SetString(PyExc_ValueError, "the arrays do not fit each other");
    }
    PyBuffer_Release(&target);
    PyBuffer_Release(&source);
    PyBuffer_Release(&tables);
    return result;
}

static PyMethodDef methods[] = {{"copy_rows", copy_rows, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "dataprep.core.imaging._rows", .m_methods = methods};

PyMODINIT_FUNC PyInit__rows(void) { return PyModuleDef_Init(&module); }
