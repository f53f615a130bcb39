#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "luma.h"

static PyObject* encode(PyObject* self, PyObject* args) {
  Picture picture;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(args, "y#II", &picture.pixels, &count, &picture.width, &picture.height)) return NULL;
  unsigned long size = 0;
  uint8_t* jpeg = (size_t)count == (size_t)picture.width * picture.height ? jpeg_encode(picture, &size) : NULL;
  if (!jpeg) return PyErr_Format(PyExc_ValueError, "this cannot be a JPEG picture");
  PyObject* result = PyBytes_FromStringAndSize((char*)jpeg, size);
  free(jpeg);
  return result;
}

static PyObject* decode(PyObject* self, PyObject* args) {
  const uint8_t* jpeg;
  Py_ssize_t size;
  Picture picture;
  if (!PyArg_ParseTuple(args, "y#", &jpeg, &size)) return NULL;
  if (!jpeg_decode(jpeg, size, &picture)) return PyErr_Format(PyExc_ValueError, "this is no JPEG picture");
  PyObject* result =
      Py_BuildValue("y#II", picture.pixels, (Py_ssize_t)picture.width * picture.height, picture.width, picture.height);
  free(picture.pixels);
  return result;
}

static PyObject* sum(PyObject* self, PyObject* args) {
  const uint8_t* pixels;
  Py_ssize_t count;
  int on_gpu;
  if (!PyArg_ParseTuple(args, "y#p", &pixels, &count, &on_gpu)) return NULL;
  uint64_t total = on_gpu ? 0 : sum_on_cpu(pixels, count);
  const char* problem = on_gpu ? sum_on_gpu(pixels, count, &total) : NULL;
  return problem ? PyErr_Format(PyExc_RuntimeError, "%s", problem) : PyLong_FromUnsignedLongLong(total);
}

static PyMethodDef functions[] = {
    {"encode", encode, METH_VARARGS}, {"decode", decode, METH_VARARGS}, {"sum", sum, METH_VARARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core", NULL, 0, functions};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&module); }
