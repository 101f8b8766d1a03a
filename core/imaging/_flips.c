/* row_flips as a Python module. One build serves Python 3.11 and later. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "row_flips.h"

static PyObject *flips_by_row(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *text;
    Py_ssize_t size;
    int height, width;
    long long offset;
    if (!PyArg_ParseTuple(arguments, "y#iiL", &text, &size, &height, &width, &offset))
        return NULL;
    int64_t *flips, count = row_flips((const uint8_t *)text, (size_t)size, height, width, offset, &flips);
    if (count == FLIPS_NO_MEMORY)
        return PyErr_NoMemory();
    if (count < 0)
        return PyErr_Format(PyExc_ValueError, "the run lengths do not add up to %d x %d pixels", height, width);
    PyObject *result = PyBytes_FromStringAndSize((const char *)flips, (Py_ssize_t)(count * sizeof *flips));
    free(flips);
    return result;
}

static PyMethodDef methods[] = {{"flips_by_row", flips_by_row, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "dataprep.core.imaging._flips", .m_methods = methods};

PyMODINIT_FUNC PyInit__flips(void) { return PyModuleDef_Init(&module); }
