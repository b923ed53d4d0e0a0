// Loops over Python's strings, which therefore hold the GIL. `tagging.pyi` describes the functions.
#include <nanobind/stl/vector.h>

#include <cfloat>
#include <cmath>
#include <string_view>

#include "key_table.h"
#include "numpy_arrays.h"

namespace jcrf {

namespace {

// Numbers values in the order in which they first appear. The caller keeps them.
class Numbering {
 public:
  // `is_same(number)` says whether the value is the one with that number. A new one gets the next.
  template <class IsSame>
  size_t number(uint64_t hash, IsSame is_same) {
    table_.reserve(1);
    for (const size_t known = table_.size();; ++hash) {  // two values may have one hash
      const auto number = size_t(table_.insert(hash, table_.home_of(hash)));
      if (number == known || is_same(number)) return number;
    }
  }

 private:
  KeyTable table_{64};
};

nb::tuple number_strings(const nb::list& strings) {
  const size_t size = strings.size();
  const NewArray<int32_t> codes(size);
  nb::list distinct;
  Numbering numbering;
  size_t token = 0;
  for (const nb::handle string : strings) {
    require(token < size, "the list grew");
    const size_t code = numbering.number(nb::hash(string), [&](size_t number) {
      const nb::handle other = PyList_GET_ITEM(distinct.ptr(), number);
      return string.is(other) || string.equal(other);
    });
    if (code == distinct.size()) distinct.append(string);
    codes.data[token++] = int32_t(code);
  }
  require(token == size, "the list shrank");
  return nb::make_tuple(distinct, codes.object);
}

// Makes strings of UTF-8, and one string of equal bytes. The bytes must outlive it.
class Decoder {
 public:
  // Equal bytes must come with equal hashes.
  nb::handle operator()(std::string_view bytes, uint64_t hash) {
    const auto is_same = [&](size_t number) { return bytes_[number] == bytes; };
    const size_t number = numbering_.number(hash, is_same);
    if (number == strings_.size()) {
      bytes_.push_back(bytes);
      strings_.push_back(owned(PyUnicode_DecodeUTF8(bytes.data(), Py_ssize_t(bytes.size()), "surrogatepass")));
    }
    return strings_[number];
  }

 private:
  Numbering numbering_;
  std::vector<std::string_view> bytes_;
  std::vector<nb::object> strings_;
};

nb::tuple split_fields(const nb::bytes& text) {
  const auto is_blank = [](char byte) { return byte == ' ' || byte == '\t' || byte == '\n'; };
  const char* end = text.c_str() + text.size();
  nb::list fields;
  std::vector<int64_t> per_line{0};
  Decoder decode;
  for (const char* next = text.c_str(); next != end;) {
    if (is_blank(*next)) {
      if (*next++ == '\n') per_line.push_back(0);
      continue;
    }
    // Most fields are short, so a second loop over one, with its mispredicted end, would cost as much as the first.
    const char* begin = next;
    uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
    for (; next != end && !is_blank(*next); ++next) hash = (hash ^ uint8_t(*next)) * 0x100000001B3;
    fields.append(decode({begin, size_t(next - begin)}, hash));
    ++per_line.back();
  }
  return nb::make_tuple(fields, to_numpy(per_line, per_line.size()));
}

struct Feature {
  nb::object name;
  double value;
};

// Of a list of lists whose tokens are strings, for one column, or else tuples or lists of strings. None for any other.
nb::object gather_columns(nb::handle sentences, size_t width) {
  if (!PyList_CheckExact(sentences.ptr()) || width == 0) return nb::none();
  std::vector<int64_t> lengths;
  std::vector<nb::list> columns(width);
  for (const nb::handle sentence : nb::borrow<nb::list>(sentences)) {
    if (!PyList_CheckExact(sentence.ptr())) return nb::none();
    lengths.push_back(PyList_GET_SIZE(sentence.ptr()));
    for (const nb::handle token : nb::borrow<nb::list>(sentence)) {
      PyObject* alone = token.ptr();
      const bool is_row = PyTuple_CheckExact(alone) || PyList_CheckExact(alone);
      if (is_row ? width == 1 || size_t(PySequence_Fast_GET_SIZE(alone)) != width : width > 1) return nb::none();
      PyObject* const* values = is_row ? PySequence_Fast_ITEMS(alone) : &alone;
      for (size_t i = 0; i < width; ++i) {
        if (!PyUnicode_CheckExact(values[i])) return nb::none();
        columns[i].append(nb::handle(values[i]));
      }
    }
  }
  return nb::make_tuple(to_numpy(lengths, lengths.size()), columns);
}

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

void bind_strings(nb::module_& module) {
  module.def("number_strings", &number_strings);
  module.def("gather_columns", &gather_columns, nb::arg().none(), nb::arg());
  module.def("split_fields", &split_fields);
  module.def("read_feature_dicts", &read_feature_dicts);
}

}  // namespace jcrf
