// NumPy arrays as the arguments and results of a function that Python calls.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "vectors.h"

namespace jcrf {

namespace nb = nanobind;

// An argument. One of another type or order is copied.
template <class Element, size_t Axes = 1>
using Input = nb::ndarray<const Element, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;

// Raises a ValueError. It is for the sizes of arrays, on which the safety of the loops rests.
inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

template <class Array>
bool has_shape(const Array& array, std::initializer_list<size_t> shape) {
  return std::equal(shape.begin(), shape.end(), array.shape_ptr(), array.shape_ptr() + array.ndim(),
                    [](size_t wanted, int64_t size) { return wanted == size_t(size); });
}

// A new array, whose contents are undefined. NumPy allocates it, so it has huge pages and `tracemalloc` sees it.
template <class Element>
struct NewArray {
  template <class... Sizes>
  explicit NewArray(Sizes... shape)
      : object(nb::module_::import_("numpy").attr("empty")(nb::make_tuple(shape...), type_name())),
        data(nb::cast<nb::ndarray<Element, nb::c_contig>>(object).data()) {}

  nb::object object;
  Element* data;

 private:
  static const char* type_name() {
    if constexpr (std::is_floating_point_v<Element>) return sizeof(Element) == 4 ? "f4" : "f8";
    return sizeof(Element) == 4 ? "i4" : "i8";
  }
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

// For sequences that lie end to end: the first token of each, and then the number of tokens.
inline std::vector<size_t> bounds_of(const Input<int64_t>& lengths) {
  std::vector<size_t> bounds{0};
  bounds.reserve(lengths.size() + 1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    require(lengths(i) >= 0 && lengths(i) <= INT32_MAX, "a sequence's length is out of range");
    bounds.push_back(bounds.back() + size_t(lengths(i)));
  }
  return bounds;
}

}  // namespace jcrf
