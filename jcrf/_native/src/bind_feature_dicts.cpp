// python-crfsuite's feature dicts, as a sparse matrix. `tagging.pyi` describes the function.
#include <cfloat>
#include <cmath>

#include "numpy_arrays.h"

namespace jcrf {

namespace {

struct Feature {
  nb::object name;
  double value;
};

// The string key:value.
nb::object joined(nb::handle key, nb::handle value) {
  const Py_ssize_t colon = PyUnicode_GET_LENGTH(key.ptr());
  const Py_ssize_t rest = PyUnicode_GET_LENGTH(value.ptr());
  const Py_UCS4 widest = std::max(PyUnicode_MAX_CHAR_VALUE(key.ptr()), PyUnicode_MAX_CHAR_VALUE(value.ptr()));
  nb::object name = nb::steal(PyUnicode_New(colon + 1 + rest, widest));
  if (!name || PyUnicode_CopyCharacters(name.ptr(), 0, key.ptr(), 0, colon) < 0 ||
      PyUnicode_WriteChar(name.ptr(), colon, ':') < 0 ||
      PyUnicode_CopyCharacters(name.ptr(), colon + 1, value.ptr(), 0, rest) < 0) {
    throw nb::python_error();
  }
  return name;
}

// Appends the features of a list of strings, or of a dict from strings to strings, booleans and numbers in the range
// of float32. For any other token it returns false, and may have appended some.
bool read_plain(nb::handle token, std::vector<Feature>& features) {
  if (PyList_CheckExact(token.ptr())) {
    for (const nb::handle name : nb::borrow<nb::list>(token)) {
      if (!PyUnicode_CheckExact(name.ptr())) return false;
      features.push_back({nb::borrow(name), 1});
    }
    return true;
  }
  if (!PyDict_CheckExact(token.ptr())) return false;
  for (const auto [key, value] : nb::borrow<nb::dict>(token)) {
    if (!PyUnicode_CheckExact(key.ptr())) return false;
    if (PyUnicode_Check(value.ptr())) {
      features.push_back({joined(key, value), 1});
      continue;
    }
    const bool is_number = PyNumber_Check(value.ptr()) && !PySequence_Check(value.ptr());  // so not an array
    double number;
    if (!is_number || !nb::try_cast(value, number) || !(std::abs(number) <= FLT_MAX)) return false;
    features.push_back({nb::borrow(key), number});
  }
  return true;
}

nb::tuple read_feature_dicts(const nb::list& tokens, const nb::dict& id_of, bool grows, const nb::callable& flatten) {
  std::vector<Feature> features;
  std::vector<int32_t> ids;
  std::vector<double> values;
  std::vector<int64_t> sizes;
  for (size_t t = 0; t < tokens.size(); ++t) {
    features.clear();
    if (const nb::object token = tokens[t]; !read_plain(token, features)) {
      features.clear();
      for (const nb::handle pair : flatten(t)) features.push_back({pair[0], nb::cast<double>(pair[1])});
    }
    const size_t before = ids.size();
    for (const auto& [name, value] : features) {
      const nb::handle id = PyDict_GetItemWithError(id_of.ptr(), name.ptr());
      if (!id && PyErr_Occurred()) throw nb::python_error();
      if (!id && !grows) continue;
      ids.push_back(id ? nb::cast<int32_t>(id) : int32_t(id_of.size()));
      values.push_back(value);
      if (!id) id_of[name] = ids.back();
    }
    sizes.push_back(int64_t(ids.size() - before));
  }
  const auto bytes = [](const auto& numbers) { return nb::bytes(numbers.data(), numbers.size() * sizeof numbers[0]); };
  return nb::make_tuple(bytes(ids), bytes(values), bytes(sizes));
}

}  // namespace

void bind_feature_dicts(nb::module_& module) { module.def("read_feature_dicts", &read_feature_dicts); }

}  // namespace jcrf
