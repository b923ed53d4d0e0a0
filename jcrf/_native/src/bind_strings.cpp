// Loops over Python's strings, which therefore hold the GIL. `tagging.pyi` describes the functions.
#include <nanobind/stl/vector.h>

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

}  // namespace

void bind_strings(nb::module_& module) {
  module.def("number_strings", &number_strings);
  module.def("gather_columns", &gather_columns, nb::arg().none(), nb::arg());
  module.def("split_fields", &split_fields);
}

}  // namespace jcrf
