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

enum { CACHE_LINE = 64, BYTES_AHEAD = 16384, TABLE_ENTRIES = 256 };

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

static void reverse_bytes(char *restrict to, const char *restrict from, Py_ssize_t count)
{
    Py_ssize_t at = 0;
    for (uint64_t word; at + 8 <= count; at += 8) {
        memcpy(&word, from - at - 7, 8);
        word = (word & 0x00FF00FF00FF00FF) << 8 | (word >> 8 & 0x00FF00FF00FF00FF);
        word = (word & 0x0000FFFF0000FFFF) << 16 | (word >> 16 & 0x0000FFFF0000FFFF);
        word = word << 32 | word >> 32;
        memcpy(to + at, &word, 8);
    }
    if (at < count)
        gather(to + at, from - at, count - at, -1, 1);
}

static void copy_row(char *to, const char *from, Py_ssize_t count, Py_ssize_t step, Py_ssize_t size)
{
    if (step == size)
        memcpy(to, from, (size_t)(count * size));
    else if (step == -size && size == 1)
        reverse_bytes(to, from, count);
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
    for (Py_ssize_t plane = 0; plane < planes; plane++)
        for (Py_ssize_t row = 0; row < rows; row++) {
            if (next_plane < planes && (step == size || step == -size)) {
                const char *next = row_of(source, next_plane, next_row) - (step < 0 ? bytes - size : 0);
                for (Py_ssize_t at = 0; at < bytes; at += CACHE_LINE)
                    PREFETCH(next + at);
                PREFETCH(next + bytes - 1);
            }
            if (++next_row == rows)
                next_row = 0, next_plane++;
            copy_row(row_of(target, plane, row), row_of(source, plane, row), count, step, size);
        }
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
