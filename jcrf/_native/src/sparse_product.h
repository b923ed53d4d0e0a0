// Scores from sparse attributes, and the transpose of that product for the gradient.
//
// An attribute with weights for many outcomes has a dense row in a table, which is added a vector at a time. The
// others, which are most of them, are read from the flat vector of weights one at a time.
#pragma once

#include "matrix.h"
#include "operation.h"

namespace jcrf {

// A data set's attributes, as `SparseInputs` in Python describes them. Absent values are all 1.
template <class Real>
struct SparseInputs {
  explicit SparseInputs(Call& call)
      : sizes(call.operand<uint32_t>()),
        table_cells(call.operand<uint32_t>()),
        table_weights(call.operand<uint32_t>()),
        row_offsets(call.operand<uint32_t>()),
        rows(call.operand<uint32_t>()),
        row_values(call.operand<Real>()),
        single_offsets(call.operand<uint32_t>()),
        single_cells(call.operand<uint32_t>()),
        single_weights(call.operand<uint32_t>()),
        single_values(call.operand<Real>()) {}

  Array<const uint32_t> sizes;
  Array<const uint32_t> table_cells;
  Array<const uint32_t> table_weights;
  Array<const uint32_t> row_offsets;
  Array<const uint32_t> rows;
  Array<const Real> row_values;
  Array<const uint32_t> single_offsets;
  Array<const uint32_t> single_cells;
  Array<const uint32_t> single_weights;
  Array<const Real> single_values;

  size_t table_height() const { return sizes[0]; }
  size_t width() const { return sizes[1]; }
  size_t places_per_token() const { return sizes[2]; }
  explicit operator bool() const { return places_per_token() != 0; }
};

// A sequence's number in the data set, and its tokens.
struct Sequence {
  size_t index;
  size_t first;
  size_t length;
};

// The weights, or their gradient, in both forms.
template <class Real>
struct SparseWeights {
  Rows<Real> table;
  Real* flat;
};

// Copies the weights that have a place in the table from the flat vector.
template <class Real>
void fill_table(const SparseInputs<Real>& inputs, const Real* flat, Matrix<Real>& table) {
  table.assign(inputs.table_height(), inputs.width(), 0);
  for (size_t i = 0; i < inputs.table_cells.size; ++i)
    table.data[inputs.table_cells[i]] = flat[inputs.table_weights[i]];
}

// The reverse, for the gradient.
template <class Real>
void copy_to_flat(const SparseInputs<Real>& inputs, const SparseWeights<Real>& gradient) {
  for (size_t i = 0; i < inputs.table_cells.size; ++i) {
    gradient.flat[inputs.table_weights[i]] = gradient.table.data[inputs.table_cells[i]];
  }
}

// Calls body with a function from an entry to its value, so that values of 1 cost nothing.
template <class Real, class Body>
JCRF_INLINE void with_values(const Array<const Real>& values, Body body) {
  if (values) {
    body([data = values.data](size_t entry) { return data[entry]; });
  } else {
    body([](size_t) { return Real{1}; });
  }
}

// Asks for the row of a later entry. Many rows are not in the cache, and the loops would wait for each in turn.
// Python reads this number, and pads the rows by so many entries.
constexpr size_t kEntriesAhead = 32;

template <class Real>
JCRF_INLINE void prefetch_row(const uint32_t* entry, Rows<Real> table) {
  const Real* row = table.data + entry[kEntriesAhead];
  __builtin_prefetch(row);
  __builtin_prefetch(row + table.width - 1);
}

// Asks for a sequence's single weights, or their gradients, which then arrive while forward-backward runs.
// GCC would drop a call to this, as it has no effect, so it is inlined.
template <class Real>
JCRF_INLINE void prefetch_singles(const SparseInputs<Real>& inputs, const Sequence& sequence, const Real* flat) {
  constexpr size_t kMost = 1024;  // more would push each other out of the cache
  const size_t first = inputs.single_offsets[sequence.index];
  const size_t end = std::min<size_t>(inputs.single_offsets[sequence.index + 1], first + kMost);
  for (size_t i = first; i < end; ++i) __builtin_prefetch(flat + inputs.single_weights[i]);
}

// Writes a sequence's scores [places, outcomes].
template <class Real>
void multiply(const SparseInputs<Real>& inputs, const Sequence& sequence, const SparseWeights<const Real>& weights,
              Matrix<Real>& scores) {
  const size_t places = sequence.length * inputs.places_per_token();
  const uint32_t* offsets = inputs.row_offsets.data + sequence.first * inputs.places_per_token();
  scores.resize(places, inputs.width());
  const Rows<const Real> table = weights.table;
  with_values(inputs.row_values, [&](auto value) {
    for (size_t place = 0; place < places; ++place) {
      const size_t first = offsets[place];
      const uint32_t* rows = inputs.rows.data + first;
      Real* target = scores[place];
      const auto row = [&](size_t i) JCRF_INLINE_LAMBDA {
        prefetch_row(rows + i, table);
        return table.data + rows[i];
      };
      combine_rows<SumProduct<Real>>(
          offsets[place + 1] - first, table.width, [&](size_t i) { return value(first + i); }, row,
          [&](size_t j, Vector<Real> sum) { store(target + j, sum); });
    }
  });
  with_values(inputs.single_values, [&](auto value) {
    for (size_t i = inputs.single_offsets[sequence.index]; i < inputs.single_offsets[sequence.index + 1]; ++i) {
      scores.data[inputs.single_cells[i]] += value(i) * weights.flat[inputs.single_weights[i]];
    }
  });
}

// Adds the gradient of the weights, given that of a sequence's scores.
template <class Real>
void add_transposed(const SparseInputs<Real>& inputs, const Sequence& sequence, Rows<const Real> residuals,
                    const SparseWeights<Real>& gradient) {
  const size_t places = sequence.length * inputs.places_per_token();
  const uint32_t* offsets = inputs.row_offsets.data + sequence.first * inputs.places_per_token();
  with_values(inputs.row_values, [&](auto value) {
    for_each_tile<Real>(residuals.width, [&](auto tile, size_t column) {
      constexpr size_t kVectors = decltype(tile)::value;
      for (size_t place = 0; place < places; ++place) {
        Vector<Real> residual[kVectors];
        for (size_t v = 0; v < kVectors; ++v) residual[v] = load(residuals[place] + column + v * kLanes<Real>);
        for (size_t entry = offsets[place]; entry < offsets[place + 1]; ++entry) {
          prefetch_row(inputs.rows.data + entry, gradient.table);
          const Real factor = value(entry);
          Real* target = gradient.table.data + inputs.rows[entry] + column;
          for (size_t v = 0; v < kVectors; ++v) {
            store(target + v * kLanes<Real>, load(target + v * kLanes<Real>) + factor * residual[v]);
          }
        }
      }
    });
  });
  with_values(inputs.single_values, [&](auto value) {
    for (size_t i = inputs.single_offsets[sequence.index]; i < inputs.single_offsets[sequence.index + 1]; ++i) {
      gradient.flat[inputs.single_weights[i]] += value(i) * residuals.data[inputs.single_cells[i]];
    }
  });
}

}  // namespace jcrf
