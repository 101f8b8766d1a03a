/* A run of JPEGs into their batch, without the interpreter lock. One build serves Python 3.11 and later. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "crop_resize.h"
#include "jpeg_crop.h"
#include "plain_size.h"
#include "random_window.h"

/* A row of `jobs`. */
typedef struct {
    int64_t start, size, top, left, height, width, is_mirrored;
} Job;

static bool lies_in(const Py_buffer *data, int64_t start, int64_t size)
{
    return start >= 0 && size >= 0 && start <= data->len && size <= data->len - start;
}

/* Releases the buffers, up to a NULL. */
static PyObject *finish(bool fits, Py_buffer **buffers)
{
    while (*buffers)
        PyBuffer_Release(*buffers++);
    if (!fits)
        PyErr_SetString(PyExc_ValueError, "the arrays do not fit each other");
    return fits ? Py_NewRef(Py_None) : NULL;
}

/* Headers are short, so this keeps the lock. */
static PyObject *measure(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer data, spans, sizes;
    if (!PyArg_ParseTuple(arguments, "y*y*w*", &data, &spans, &sizes))
        return NULL;
    bool fits = spans.len == sizes.len && spans.len % (2 * sizeof(int64_t)) == 0;
    const int64_t *span = spans.buf;
    for (int64_t *size = sizes.buf; fits && (char *)size < (char *)sizes.buf + sizes.len; size += 2, span += 2)
        if (!lies_in(&data, span[0], span[1]) ||
            !plain_size((uint8_t *)data.buf + span[0], (size_t)span[1], size, size + 1))
            size[0] = size[1] = 0;
    return finish(fits, (Py_buffer *[]){&data, &spans, &sizes, NULL});
}

/* This takes less time than giving up the lock would. */
static PyObject *draw(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Recipe recipe;
    unsigned long long key;
    Py_buffer indexes, sizes, windows, flips;
    if (!PyArg_ParseTuple(arguments, "((dd)(dd)ip)Ky*y*w*w*", recipe.area, recipe.area + 1, recipe.aspect,
                          recipe.aspect + 1, &recipe.tries, &recipe.flips, &key, &indexes, &sizes, &windows, &flips))
        return NULL;
    bool fits = indexes.len == 8 * flips.len && sizes.len == 16 * flips.len && windows.len == 32 * flips.len;
    for (Py_ssize_t at = 0; fits && at < flips.len; at++)
        ((char *)flips.buf)[at] = random_window(&recipe, key, ((uint64_t *)indexes.buf)[at],
                                                (int64_t *)sizes.buf + 2 * at, (int64_t *)windows.buf + 4 * at);
    return finish(fits, (Py_buffer *[]){&indexes, &sizes, &windows, &flips, NULL});
}

static void fill_all(const Py_buffer *data, const Job *jobs, size_t count, Slot slot, char *done)
{
    Decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return;
    Scratch scratch = {0};
    for (const Job *job = jobs; job < jobs + count; job++, slot.values += 3 * slot.side * slot.side * slot.value_size) {
        if (!lies_in(data, job->start, job->size))
            continue;
        Window window = {(size_t)job->top, (size_t)job->left, (size_t)job->height, (size_t)job->width};
        const uint8_t *pixels = decode_window(decoder, (uint8_t *)data->buf + job->start, (size_t)job->size, window);
        slot.is_mirrored = job->is_mirrored;
        done[job - jobs] = pixels && resize_into(slot, pixels, window.height, window.width, &scratch);
    }
    free(scratch.memory);
    release_decoder(decoder);
    free(decoder);
}

static PyObject *fill(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer data, jobs, tables, images, done;
    int side, channels_first;
    if (!PyArg_ParseTuple(arguments, "y*y*y*ipw*w*", &data, &jobs, &tables, &side, &channels_first, &images, &done))
        return NULL;
    size_t count = (size_t)done.len, size = (size_t)tables.len / (3 * 256);
    bool fits = (size == 1 || size == 2 || size == 4) && side > 0 && side < 1 << 15 &&
                (size_t)jobs.len == count * sizeof(Job) && (size_t)images.len == count * 3 * side * side * size;
    if (fits) {
        Py_BEGIN_ALLOW_THREADS fill_all(&data, jobs.buf, count,
                                        (Slot){images.buf, tables.buf, (size_t)side, size, channels_first, false},
                                        done.buf);
        Py_END_ALLOW_THREADS
    }
    return finish(fits, (Py_buffer *[]){&data, &jobs, &tables, &images, &done, NULL});
}

static PyMethodDef methods[] = {{"measure", measure, METH_VARARGS, NULL},
                                {"draw", draw, METH_VARARGS, NULL},
                                {"fill", fill, METH_VARARGS, NULL},
                                {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "dataprep.core.imaging._crops", .m_methods = methods};

PyMODINIT_FUNC PyInit__crops(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) {
        PyErr_SetString(PyExc_ImportError, "this processor has no AVX2");
        return NULL;
    }
    return PyModuleDef_Init(&module);
}
