/* Reads and checks a run of labelled images without the interpreter lock. One build serves Python 3.11 and later. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record_parts.h"

/* A row of `places`. */
typedef struct {
    int64_t file, offset, size, crc;
} Row;

/* `version` is as in core/storage/pinned.py. `file` keeps the path alive, and is NULL if there is none. */
typedef struct {
    PyObject *file;
    const char *path;
    long long version[3], offset, size, crc;
} Place;

/* A row of `found`. */
typedef struct {
    int64_t start, size, label;
} Found;

static long long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000LL + time.tv_nsec; }

static bool read_place(const Place *place, uint8_t *out)
{
    struct stat status;
    int file = place->file ? open(place->path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool is_read = pread(file, out, (size_t)place->size, place->offset) == place->size && !fstat(file, &status);
    close(file);
    return is_read && status.st_size == place->version[0] && nanoseconds(status.st_mtim) == place->version[1] &&
           (!place->version[2] || nanoseconds(status.st_ctim) == place->version[2]);
}

static void read_all(const Place *places, Py_ssize_t count, Container container, const Bytes keys[2], uint8_t *data,
                     Found *found)
{
    uint8_t *frame = data;
    for (const Place *place = places; place < places + count; frame += place->size, place++, found++) {
        Bytes image;
        int64_t label;
        bool is_found = read_place(place, frame) && find_parts(container, (Bytes){frame, frame + place->size},
                                                               place->crc, keys[0], keys[1], &image, &label);
        *found = is_found ? (Found){image.at - data, image.end - image.at, label} : (Found){0, 0, 0};
    }
}

static bool take_places(PyObject *files, const Row *row, Place *places, Py_ssize_t count, Py_ssize_t room)
{
    for (Place *place = places; place < places + count; room -= row->size, place++, row++) {
        if (row->size < 0 || row->size > room) {
            PyErr_SetString(PyExc_ValueError, "the records do not fit the buffer");
            return false;
        }
        PyObject *file = row->file ? PyList_GetItem(files, (Py_ssize_t)row->file - 1) : Py_None;
        *place = (Place){.offset = row->offset, .size = row->size, .crc = row->crc};
        if (file == Py_None)
            continue;
        if (!file ||
            !PyArg_ParseTuple(file, "y(LLL)", &place->path, place->version, place->version + 1, place->version + 2))
            return false;
        place->file = Py_NewRef(file);
    }
    return true;
}

static PyObject *read_records(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *files, *result = NULL;
    int container;
    const uint8_t *image_key, *label_key;
    Py_ssize_t image_size, label_size;
    Py_buffer rows, data, found;
    if (!PyArg_ParseTuple(arguments, "O!y*iy#y#w*w*", &PyList_Type, &files, &rows, &container, &image_key, &image_size,
                          &label_key, &label_size, &data, &found))
        return NULL;
    const Bytes keys[2] = {{image_key, image_key + image_size}, {label_key, label_key + label_size}};
    Py_ssize_t count = rows.len / (Py_ssize_t)sizeof(Row);
    Place *places = PyMem_Calloc((size_t)count, sizeof *places);
    if (!places)
        PyErr_NoMemory();
    else if ((size_t)found.len != (size_t)count * sizeof(Found))
        PyErr_SetString(PyExc_ValueError, "the arrays do not fit each other");
    else if (take_places(files, rows.buf, places, count, data.len)) {
        Py_BEGIN_ALLOW_THREADS
        read_all(places, count, (Container)container, keys, data.buf, found.buf);
        Py_END_ALLOW_THREADS
        result = Py_NewRef(Py_None);
    }
    for (Py_ssize_t at = 0; places && at < count; at++)
        Py_XDECREF(places[at].file);
    PyMem_Free(places);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&data);
    PyBuffer_Release(&found);
    return result;
}

static PyMethodDef methods[] = {{"read_records", read_records, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "dataprep.formats._labelled", .m_methods = methods};

PyMODINIT_FUNC PyInit__labelled(void)
{
    if (!__builtin_cpu_supports("sse4.2")) {
        PyErr_SetString(PyExc_ImportError, "this processor has no CRC instruction");
        return NULL;
    }
    return PyModuleDef_Init(&module);
}
