/* The walk as a Python module. One build serves Python 3.11 and later. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "huffman_walk.h"

static PyObject *walks_to_end(PyObject *Py_UNUSED(module), PyObject *argument)
{
    /* Only bytes, since another thread could change any other buffer between a test and its use. */
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(argument, &data, &size))
        return NULL;
    bool is_whole;
    Py_BEGIN_ALLOW_THREADS
    is_whole = walk_file((const uint8_t *)data, (size_t)size);
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(is_whole);
}

static PyMethodDef methods[] = {{"walks_to_end", walks_to_end, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "dataprep.core.imaging._huffman", .m_methods = methods};

PyMODINIT_FUNC PyInit__huffman(void) { return PyModuleDef_Init(&module); }
