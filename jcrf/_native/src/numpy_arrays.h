// NumPy arrays as the arguments and results of a function that Python calls.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "sequences.h"

namespace jcrf {

namespace nb = nanobind;

// An argument. One of another type or order is copied.
template <class Element, size_t Axes = 1>
using Input = nb::ndarray<const Element, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;

// Raises a ValueError. It is for the sizes of arrays, on which the safety of the loops rests.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// The new object that a function of Python's C API gives, or else its exception.
inline nb::object owned(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

template <class Array>
bool has_shape(const Array& array, std::initializer_list<size_t> shape) {
  return std::equal(shape.begin(), shape.end(), array.shape_ptr(), array.shape_ptr() + array.ndim(),
                    [](size_t wanted, int64_t size) { return wanted == size_t(size); });
}

// Whether each entry is at least 0 and below the size.
template <class Array>
bool are_indices(const Array& array, size_t size) {
  return std::all_of(array.data(), array.data() + array.size(), [&](auto index) { return size_t(index) < size; });
}

// A new array, whose contents are undefined. NumPy allocates it, so it has huge pages and `tracemalloc` sees it.
template <class Element>
struct NewArray {
  template <class... Sizes>
  explicit NewArray(Sizes... shape) {
    // These last as long as the process. A static initialiser would hold a lock, under which Python must not run.
    static nb::handle empty;
    static nb::handle type;
    if (!type) {
      const nb::module_ numpy = nb::module_::import_("numpy");
      empty = nb::getattr(numpy, "empty").release();
      type = numpy.attr("dtype")(nb::str("{}{}").format(std::is_integral_v<Element> ? "i" : "f", sizeof(Element)))
                 .release();
    }
    object = empty(nb::make_tuple(shape...), type);
    Py_buffer buffer;
    if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_WRITABLE) < 0) throw nb::python_error();
    data = static_cast<Element*>(buffer.buf);
    PyBuffer_Release(&buffer);
  }

  nb::object object;
  Element* data;
};

// A copy of `values`, with this shape.
template <class Element, class... Sizes>
nb::object to_numpy(const std::vector<Element>& values, Sizes... shape) {
  const NewArray<Element> array(shape...);
  std::copy(values.begin(), values.end(), array.data);
  return array.object;
}

// An argument in either precision, which is too large to copy.
using Reals = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

inline const Reals& checked(const Reals& array) {
  require(array.dtype() == nb::dtype<float>() || array.dtype() == nb::dtype<double>(), "scores must be floats");
  return array;
}

// Calls body(a pointer to the numbers), which have been `checked`.
template <class Body>
auto with_numbers(const Reals& array, Body body) {
  if (array.itemsize() == sizeof(float)) return body(static_cast<const float*>(array.data()));
  return body(static_cast<const double*>(array.data()));
}

inline Bounds bounds_of(const Input<int64_t>& lengths) {
  Bounds bounds{0};
  bounds.reserve(lengths.size() + 1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    require(lengths(i) >= 0 && lengths(i) <= INT32_MAX, "a sequence's length is out of range");
    bounds.push_back(bounds.back() + size_t(lengths(i)));
  }
  return bounds;
}

}  // namespace jcrf
