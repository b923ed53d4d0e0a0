// python-crfsuite's feature dicts, as ids and values. It holds the GIL. `tagging.pyi` describes the class.
#include <cfloat>
#include <cmath>
#include <string>
#include <string_view>

#include "key_table.h"
#include "numpy_arrays.h"

namespace jcrf {

namespace {

// Appends a string's UTF-8. A lone surrogate is written as any other character is.
void append_utf8(nb::handle string, std::string& text) {
  require(PyUnicode_Check(string.ptr()), "a name must be a string");
  if (PyUnicode_IS_ASCII(string.ptr())) {
    text.append(static_cast<const char*>(PyUnicode_DATA(string.ptr())), size_t(PyUnicode_GET_LENGTH(string.ptr())));
    return;
  }
  const nb::object bytes = owned(PyUnicode_AsEncodedString(string.ptr(), "utf-8", "surrogatepass"));
  text.append(PyBytes_AS_STRING(bytes.ptr()), size_t(PyBytes_GET_SIZE(bytes.ptr())));
}

// The names and values of some tokens' features, end to end.
class Features {
 public:
  size_t size() const { return values.size(); }
  std::string_view name(size_t i) const { return {text_.data() + bounds_[i], bounds_[i + 1] - bounds_[i]}; }

  void add(nb::handle name, double value) {
    append_utf8(name, text_);
    bounds_.push_back(text_.size());
    values.push_back(value);
  }

  // Adds those of a list of strings, or of a dict from strings to strings, booleans and numbers in the range of
  // float32. For any other token it returns false, and may have added some.
  bool add_plain(nb::handle token) {
    if (PyList_CheckExact(token.ptr())) {
      for (const nb::handle name : nb::borrow<nb::list>(token)) {
        if (!PyUnicode_CheckExact(name.ptr())) return false;
        add(name, 1);
      }
      return true;
    }
    if (!PyDict_CheckExact(token.ptr())) return false;
    for (const auto [key, value] : nb::borrow<nb::dict>(token)) {
      if (!PyUnicode_CheckExact(key.ptr())) return false;
      if (PyUnicode_Check(value.ptr())) {
        append_utf8(key, text_);
        text_.push_back(':');
        add(value, 1);
        continue;
      }
      const nb::object name = nb::borrow(key);  // a number's own conversion could empty the dict
      const bool is_number = PyNumber_Check(value.ptr()) && !PySequence_Check(value.ptr());  // so not an array
      double number;
      if (!is_number || !nb::try_cast(value, number) || !(std::abs(number) <= FLT_MAX)) return false;
      add(name, number);
    }
    return true;
  }

  void keep_first(size_t count) {
    values.resize(count);
    bounds_.resize(count + 1);
    text_.resize(bounds_.back());
  }

  std::vector<double> values;

 private:
  std::string text_;
  Bounds bounds_{0};
};

// A dict would do, but each search of a large one waits for several misses of the cache in turn.
class AttributeNames {
 public:
  explicit AttributeNames(const nb::list& names) : table_(names.size()) {
    for (const nb::handle name : names) {
      std::string text;
      append_utf8(name, text);
      add(text);
    }
  }

  size_t size() const { return names_.size(); }

  nb::list names() const {
    nb::list names;
    for (const std::string& name : names_) {
      names.append(owned(PyUnicode_DecodeUTF8(name.data(), Py_ssize_t(name.size()), "surrogatepass")));
    }
    return names;
  }

  nb::tuple read(const nb::list& tokens, bool grows, const nb::callable& flatten) {
    Features features;
    Bounds bounds{0};
    for (size_t t = 0; t < tokens.size(); ++t) {
      if (const nb::object token = tokens[t]; !features.add_plain(token)) {
        features.keep_first(bounds.back());
        for (const nb::handle pair : flatten(t)) features.add(nb::object(pair[0]), nb::cast<double>(pair[1]));
      }
      bounds.push_back(features.size());
    }

    std::vector<int32_t> ids = ids_of(features, grows);
    std::vector<int64_t> sizes(bounds.size() - 1);
    size_t known = 0;
    for (size_t t = 0; t < sizes.size(); ++t) {
      for (size_t i = bounds[t]; i < bounds[t + 1]; ++i) {
        if (ids[i] == KeyTable::kMissing) continue;
        ids[known] = ids[i];
        features.values[known++] = features.values[i];
        ++sizes[t];
      }
    }
    const auto bytes = [](const auto& array, size_t count) { return nb::bytes(array.data(), count * sizeof array[0]); };
    return nb::make_tuple(bytes(ids, known), bytes(features.values, known), bytes(sizes, sizes.size()));
  }

 private:
  static uint64_t hash_of(std::string_view name) { return std::hash<std::string_view>{}(name); }

  // A block at a time, in passes that each fetch what the next will read.
  std::vector<int32_t> ids_of(const Features& features, bool grows) {
    constexpr size_t kBlock = 64;
    std::vector<int32_t> ids(features.size());
    for (size_t first = 0; first < ids.size(); first += kBlock) {
      const size_t count = std::min(kBlock, ids.size() - first);
      uint64_t hashes[kBlock];
      for (size_t i = 0; i < count; ++i) table_.home_of(hashes[i] = hash_of(features.name(first + i)));
      for (size_t i = 0; i < count; ++i) {
        const int32_t id = table_.find(hashes[i], table_.home_of(hashes[i]));
        if (id != KeyTable::kMissing) __builtin_prefetch(names_[size_t(id)].data());
      }
      for (size_t i = 0; i < count; ++i) {
        const int32_t id = find(features.name(first + i), hashes[i]);
        ids[first + i] = id == KeyTable::kMissing && grows ? add(features.name(first + i)) : id;
      }
    }
    return ids;
  }

  // Two names may have one hash. The later is then kept under the next free key.
  int32_t find(std::string_view name, uint64_t key) const {
    for (;; ++key) {
      const int32_t id = table_.find(key, table_.home_of(key));
      if (id == KeyTable::kMissing || names_[size_t(id)] == name) return id;
    }
  }

  int32_t add(std::string_view name) {
    require(size() < INT32_MAX / 2, "there are too many attributes");
    table_.reserve(1);
    names_.emplace_back(name);
    uint64_t key = hash_of(name);
    while (table_.find(key, table_.home_of(key)) != KeyTable::kMissing) ++key;
    return table_.insert(key, table_.home_of(key));
  }

  KeyTable table_;
  std::vector<std::string> names_;
};

}  // namespace

void bind_feature_dicts(nb::module_& module) {
  nb::class_<AttributeNames>(module, "AttributeNames")
      .def(nb::init<const nb::list&>())
      .def("__len__", &AttributeNames::size)
      .def("names", &AttributeNames::names)
      .def("read", &AttributeNames::read);
}

}  // namespace jcrf
