// The attributes that feature templates give each token.
//
// A string is a symbol: a positive integer, or 0 if the model does not know it. An attribute is a row of integers,
// its template's group and then a symbol for each term, and its key is that row read as one number.
#pragma once

#include <algorithm>
#include <vector>

#include "key_table.h"
#include "matrix.h"
#include "sequences.h"

namespace jcrf {

// A view is a column of the text after some functions, such as lower(word). A term reads one, at an offset.
struct Term {
  size_t view;
  ptrdiff_t offset;
};

struct Template {
  int32_t group;
  std::vector<Term> terms;
};

struct Templates {
  std::vector<Template> list;
  std::vector<uint64_t> place_values;  // of the numbers in an attribute's row
  ptrdiff_t reach;                     // the greatest offset
  // For each view, its symbols at the `reach` places after a sequence, and then at those before it.
  std::vector<std::vector<int32_t>> edges;
};

// The symbol of token t is symbols[codes[t]].
struct View {
  std::vector<int32_t> symbols;
  const int32_t* codes;
};

// Sequences that lie end to end.
struct Text {
  const Templates* templates;
  Bounds bounds;
  std::vector<View> views;
};

// A few tokens of one sequence, with their attributes. So few stay in the first-level cache.
class Window {
 public:
  static constexpr size_t kMostTokens = 32;

  explicit Window(const Text& text)
      : text_(text),
        templates_(*text.templates),
        span_(kMostTokens + 2 * size_t(templates_.reach)),
        symbols_(text.views.size() * span_),
        keys_(templates_.list.size() * kMostTokens),
        homes_(keys_.size()) {}

  // Moves over the tokens [begin, end), and calls visit() at each stop. Leaves out each sequence's first `skipped`.
  template <class Visit>
  void slide(size_t begin, size_t end, size_t skipped, Visit visit) {
    const Bounds& bounds = text_.bounds;
    for (auto stop = std::upper_bound(bounds.begin(), bounds.end(), begin); stop != bounds.end(); ++stop) {
      const size_t start = stop[-1];
      if (start >= end) break;
      for (first_ = std::max(begin, start + skipped); first_ < std::min(end, *stop); first_ += size_) {
        size_ = std::min(kMostTokens, std::min(end, *stop) - first_);
        read_symbols(ptrdiff_t(start), ptrdiff_t(*stop));
        make_keys();
        visit();
      }
    }
  }

  // The index of its first token in the text.
  size_t first() const { return first_; }
  size_t size() const { return size_; }

  // Of the attribute that template i gives the window's token t.
  uint64_t key(size_t i, size_t t) const { return keys_[i * kMostTokens + t]; }
  uint32_t home(size_t i, size_t t) const { return homes_[i * kMostTokens + t]; }

  // What a term reads at each of the window's tokens.
  const int32_t* symbols(Term term) const { return &symbols_[term.view * span_] + templates_.reach + term.offset; }

  // Finds each key's home in a table. They are all on their way from memory before any is read.
  void locate(const KeyTable& table) {
    for (size_t row = 0; row < keys_.size(); row += kMostTokens) {
      for (size_t cell = row; cell < row + size_; ++cell) homes_[cell] = table.home_of(keys_[cell]);
    }
  }

  // Writes the ids of the attributes of token t that the table has, and returns the end of them.
  JCRF_INLINE int32_t* find(const KeyTable& table, size_t t, int32_t* ids) const {
    for (size_t cell = t; cell < keys_.size(); cell += kMostTokens) {
      const int32_t id = table.find(keys_[cell], homes_[cell]);
      *ids = id;
      ids += id != KeyTable::kMissing;
    }
    return ids;
  }

 private:
  void read_symbols(ptrdiff_t start, ptrdiff_t stop) {
    const ptrdiff_t reach = templates_.reach;
    for (size_t v = 0; v < text_.views.size(); ++v) {
      const View& view = text_.views[v];
      const int32_t* edges = templates_.edges[v].data();
      int32_t* symbol = &symbols_[v * span_];
      for (ptrdiff_t token = ptrdiff_t(first_) - reach; token < ptrdiff_t(first_ + size_) + reach; ++token) {
        *symbol++ = token < start   ? edges[2 * reach - (start - token)]
                    : token >= stop ? edges[token - stop]
                                    : view.symbols[view.codes[token]];
      }
    }
  }

  void make_keys() {
    uint64_t* keys = keys_.data();
    const size_t size = size_;
    for (const Template& each : templates_.list) {
      std::fill_n(keys, size, each.group * templates_.place_values[0]);
      for (size_t n = 0; n < each.terms.size(); ++n) {
        const int32_t* read = symbols(each.terms[n]);
        const uint64_t place_value = templates_.place_values[n + 1];
        for (size_t t = 0; t < size; ++t) keys[t] += uint32_t(read[t]) * place_value;
      }
      keys += kMostTokens;
    }
  }

  const Text& text_;
  const Templates& templates_;
  size_t span_;
  std::vector<int32_t> symbols_;  // [view][token], with `reach` more tokens on each side
  std::vector<uint64_t> keys_;    // [template][token]
  std::vector<uint32_t> homes_;
  size_t first_ = 0;
  size_t size_ = 0;
};

struct AttributeCounts {
  std::vector<int32_t> rows;  // [attribute][place], padded with 0
  std::vector<int64_t> counts;
};

// The distinct attributes, and how often each occurs after the first `skipped` tokens of a sequence.
inline AttributeCounts count_attributes(const Text& text, size_t skipped) {
  const Templates& templates = *text.templates;
  AttributeCounts found;
  KeyTable table(0);
  Window window(text);
  window.slide(0, text.bounds.back(), skipped, [&] {
    table.reserve(templates.list.size() * window.size());
    window.locate(table);
    for (size_t i = 0; i < templates.list.size(); ++i) {
      for (size_t t = 0; t < window.size(); ++t) {
        const size_t index = size_t(table.insert(window.key(i, t), window.home(i, t)));
        if (index == found.counts.size()) {
          found.counts.push_back(0);
          found.rows.push_back(templates.list[i].group);
          for (const Term term : templates.list[i].terms) found.rows.push_back(window.symbols(term)[t]);
          found.rows.resize(found.counts.size() * templates.place_values.size());
        }
        ++found.counts[index];
      }
    }
  });
  return found;
}

// Writes the ids of the known attributes of the tokens [begin, end), and how many each token has. Returns their number.
inline size_t find_attributes(const Text& text, const KeyTable& table, size_t begin, size_t end, int32_t* ids,
                              int32_t* sizes) {
  int32_t* next = ids;
  Window window(text);
  window.slide(begin, end, 0, [&] {
    window.locate(table);
    for (size_t t = 0; t < window.size(); ++t) {
      const int32_t* own = std::exchange(next, window.find(table, t, next));
      *sizes++ = int32_t(next - own);
    }
  });
  return size_t(next - ids);
}

// sum = the rows of `weights` with these ids. A model's rows have no padding, so the last vector may overlap another.
template <class Real>
JCRF_INLINE void sum_rows(Rows<const Real> weights, const int32_t* begin, const int32_t* end, Real* sum) {
  if (weights.width < kLanes<Real>) {
    for (size_t j = 0; j < weights.width; ++j) {
      Real total = 0;
      for (const int32_t* id = begin; id != end; ++id) total += weights[*id][j];
      sum[j] = total;
    }
    return;
  }
  for_each_vector<Real>(weights.width, [&](size_t column) {
    const size_t j = std::min(column, weights.width - kLanes<Real>);
    Vector<Real> total{};
    for (const int32_t* id = begin; id != end; ++id) total += load(weights[*id] + j);
    store(sum + j, total);
  });
}

// scores[token] = the sum of the weights of its known attributes, for the tokens [begin, end).
template <class Real>
void score_attributes(const Text& text, const KeyTable& table, size_t begin, size_t end, Rows<const Real> weights,
                      Rows<Real> scores) {
  std::vector<int32_t> ids(text.templates->list.size() * Window::kMostTokens);
  int32_t* bounds[Window::kMostTokens + 1] = {ids.data()};
  Window window(text);
  window.slide(begin, end, 0, [&] {
    window.locate(table);
    for (size_t t = 0; t < window.size(); ++t) {
      bounds[t + 1] = window.find(table, t, bounds[t]);
      for (const int32_t* id = bounds[t]; id != bounds[t + 1]; ++id) {
        __builtin_prefetch(weights[*id]);
        __builtin_prefetch(weights[*id] + weights.width - 1);
      }
    }
    for (size_t t = 0; t < window.size(); ++t) sum_rows(weights, bounds[t], bounds[t + 1], scores[window.first() + t]);
  });
}

// The same for ready-made attributes, with values. Token t has the entries [bounds[t], bounds[t + 1]).
template <class Real>
void score_entries(const Bounds& bounds, const int32_t* ids, const double* values, Rows<const Real> weights,
                   Rows<Real> scores) {
  constexpr size_t kAhead = 16;
  for (size_t t = 0; t + 1 < bounds.size(); ++t) {
    Real* __restrict sum = scores[t];
    std::fill_n(sum, scores.width, 0);
    for (size_t entry = bounds[t]; entry < bounds[t + 1]; ++entry) {
      if (entry + kAhead < bounds.back()) __builtin_prefetch(weights[ids[entry + kAhead]]);
      const Real value = Real(values[entry]);
      const Real* row = weights[ids[entry]];
      for (size_t j = 0; j < scores.width; ++j) sum[j] += value * row[j];
    }
  }
}

}  // namespace jcrf
