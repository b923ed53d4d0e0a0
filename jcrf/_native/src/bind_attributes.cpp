// `attributes.h` for Python. `tagging.pyi` describes the classes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

#include "attributes.h"
#include "numpy_arrays.h"

namespace jcrf {

namespace {

void make_table(KeyTable* self, const Input<uint64_t>& keys) {
  constexpr size_t kAhead = 16;
  require(keys.size() <= INT32_MAX / 2, "there are too many keys");
  KeyTable table(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + kAhead < keys.size()) table.home_of(keys(i + kAhead));
    table.insert(keys(i), table.home_of(keys(i)));
  }
  require(table.size() == keys.size(), "a key occurs twice");
  new (self) KeyTable(std::move(table));
}

nb::object find_keys(const KeyTable& table, const Input<uint64_t>& keys) {
  const NewArray<int32_t> indices(keys.size());
  {
    const nb::gil_scoped_release unlocked;
    for (size_t i = 0; i < keys.size(); ++i) indices.data[i] = table.find(keys(i), table.home_of(keys(i)));
  }
  return indices.object;
}

using Terms = std::vector<std::pair<size_t, ptrdiff_t>>;

void make_templates(Templates* self, const std::vector<std::pair<int32_t, Terms>>& list,
                    std::vector<uint64_t> place_values, std::vector<std::vector<int32_t>> edges) {
  const ptrdiff_t reach = edges.empty() ? 0 : ptrdiff_t(edges[0].size() / 2);
  Templates templates{{}, std::move(place_values), reach, std::move(edges)};
  for (const auto& each : templates.edges) require(each.size() == size_t(2 * reach), "the edges differ in length");
  for (const auto& [group, terms] : list) {
    require(terms.size() < templates.place_values.size(), "a template has too many terms");
    templates.list.push_back({group, {}});
    for (const auto& [view, offset] : terms) {
      require(view < templates.edges.size() && std::abs(offset) <= reach, "a term is out of range");
      templates.list.back().terms.push_back({view, offset});
    }
  }
  new (self) Templates(std::move(templates));
}

std::vector<int32_t> symbols_of(const nb::list& strings, const nb::dict& symbol_of) {
  std::vector<int32_t> symbols;
  symbols.reserve(strings.size());
  for (const nb::handle string : strings) {
    const nb::handle symbol = PyDict_GetItemWithError(symbol_of.ptr(), string.ptr());
    if (!symbol && PyErr_Occurred()) throw nb::python_error();
    symbols.push_back(symbol ? nb::cast<int32_t>(symbol) : 0);
  }
  return symbols;
}

class PythonText {
 public:
  PythonText(const Templates& templates, const Input<int64_t>& lengths, const nb::list& views,
             const nb::dict& symbol_of)
      : text_{&templates, bounds_of(lengths), {}} {
    require(views.size() == templates.edges.size(), "the templates read other views");
    nb::handle last_codes;  // most views share their codes with the one before
    for (const nb::handle view : views) {
      const nb::object codes = view[1];
      if (!codes.is(last_codes)) codes_.push_back(nb::cast<Input<int32_t>>(codes));
      last_codes = codes;
      require(codes_.back().size() == tokens(), "a view needs a code for each token");
      text_.views.push_back({symbols_of(nb::cast<nb::list>(view[0]), symbol_of), codes_.back().data()});
    }
  }

  nb::tuple count(size_t skipped) const {
    AttributeCounts found;
    {
      const nb::gil_scoped_release unlocked;
      found = count_attributes(text_, skipped);
    }
    const size_t size = found.counts.size();
    return nb::make_tuple(to_numpy(found.rows, size, text_.templates->place_values.size()),
                          to_numpy(found.counts, size));
  }

  nb::tuple ids(const KeyTable& table, size_t begin, size_t end) const {
    require(begin <= end && end <= tokens(), "the tokens are out of range");
    const NewArray<int32_t> ids((end - begin) * text_.templates->list.size());
    const NewArray<int32_t> sizes(end - begin);
    size_t count;
    {
      const nb::gil_scoped_release unlocked;
      count = find_attributes(text_, table, begin, end, ids.data, sizes.data);
    }
    return nb::make_tuple(ids.object[nb::slice(size_t{0}, count)], sizes.object);
  }

  nb::object scores(const KeyTable& table, const Reals& weights) const {
    require(weights.ndim() == 2 && weights.shape(0) == table.size() && weights.shape(1) > 0,
            "the weights need a row for each attribute");
    return with_numbers(checked(weights), [&](const auto* numbers) {
      using Real = std::decay_t<decltype(*numbers)>;
      const size_t labels = weights.shape(1);
      const NewArray<Real> scores(tokens(), labels);
      {
        const nb::gil_scoped_release unlocked;
        in_ranges(text_.bounds, [&](size_t begin, size_t end) {
          score_attributes<Real>(text_, table, text_.bounds[begin], text_.bounds[end], {numbers, labels},
                                 {scores.data, labels});
        });
      }
      return scores.object;
    });
  }

 private:
  size_t tokens() const { return text_.bounds.back(); }

  Text text_;
  std::vector<Input<int32_t>> codes_;  // which the views point into
};

nb::object sparse_scores(const Input<int64_t>& sizes, const Input<int32_t>& ids, const Input<double>& values,
                         const Reals& weights) {
  const Bounds bounds = bounds_of(sizes);
  require(ids.size() == bounds.back() && values.size() == ids.size() && weights.ndim() == 2, "the matrix does not fit");
  require(are_indices(ids, weights.shape(0)), "an attribute has no weights");
  return with_numbers(checked(weights), [&](const auto* numbers) {
    using Real = std::decay_t<decltype(*numbers)>;
    const size_t labels = weights.shape(1);
    const NewArray<Real> scores(sizes.size(), labels);
    {
      const nb::gil_scoped_release unlocked;
      score_entries<Real>(bounds, ids.data(), values.data(), {numbers, labels}, {scores.data, labels});
    }
    return scores.object;
  });
}

std::optional<size_t> add_bias(const nb::ndarray<nb::ndim<2>, nb::c_contig, nb::device::cpu>& scores,
                               const Reals& bias) {
  const size_t labels = scores.shape(1);
  require(has_shape(bias, {labels}), "the bias does not fit the labels");
  return with_numbers(checked(Reals(scores)), [&](const auto* numbers) -> std::optional<size_t> {
    using Real = std::decay_t<decltype(*numbers)>;
    const auto offsets =
        with_numbers(checked(bias), [&](const auto* own) { return std::vector<Real>(own, own + labels); });
    const Rows<Real> rows{static_cast<Real*>(scores.data()), labels};
    for (size_t token = 0; token < scores.shape(0); ++token) {
      Real* row = rows[token];
      int finite = 1;
      for (size_t j = 0; j < labels; ++j) finite &= std::abs(row[j] += offsets[j]) < kInfinity<Real>;
      if (!finite) return token;
    }
    return std::nullopt;
  });
}

}  // namespace

void bind_attributes(nb::module_& module) {
  nb::class_<KeyTable>(module, "KeyTable").def("__init__", &make_table).def("find", &find_keys);
  nb::class_<Templates>(module, "Templates").def("__init__", &make_templates);
  nb::class_<PythonText>(module, "Text")
      .def(nb::init<const Templates&, const Input<int64_t>&, const nb::list&, const nb::dict&>(),
           nb::keep_alive<1, 2>())
      .def("count", &PythonText::count)
      .def("ids", &PythonText::ids)
      .def("scores", &PythonText::scores);
  module.def("sparse_scores", &sparse_scores);
  module.def("add_bias", &add_bias, nb::arg().noconvert(), nb::arg());
}

}  // namespace jcrf
