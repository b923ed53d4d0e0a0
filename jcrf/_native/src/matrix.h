// Matrices whose rows are padded to whole vectors, and the few loops over rows that all the recursions are made of.
//
// Padding holds -inf among scores and 0 among probabilities, so it needs no special case.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <new>

#include "vectors.h"

namespace jcrf {

// Rows that belong to someone else. `rows[i]` points to row i.
template <class Real>
struct Rows {
  Real* data = nullptr;
  size_t width = 0;

  Real* operator[](size_t row) const { return data + row * width; }
  Rows from(size_t row) const { return {(*this)[row], width}; }
  explicit operator bool() const { return data != nullptr; }
  operator Rows<const Real>() const { return {data, width}; }
};

// Rows with their own memory, which is kept from one sequence to the next.
template <class Real>
class Matrix : public Rows<Real> {
 public:
  Matrix() = default;
  Matrix(size_t rows, size_t width, Real value) { assign(rows, width, value); }

  // The contents are then undefined.
  void resize(size_t rows, size_t width) {
    if (rows * width > capacity_ || !memory_) {
      memory_.reset();
      memory_.reset(static_cast<Real*>(::operator new(rows * width * sizeof(Real), kCacheLine)));
      capacity_ = rows * width;
    }
    this->data = memory_.get();
    this->width = width;
  }

  void assign(size_t rows, size_t width, Real value) {
    resize(rows, width);
    std::fill_n(this->data, rows * width, value);
  }

  // A padded copy of a plain [rows, columns] array.
  template <class Source>
  void assign(const Source* source, size_t rows, size_t columns, Real padding) {
    assign(rows, padded<Real>(columns), padding);
    for (size_t row = 0; row < rows; ++row) std::copy_n(source + row * columns, columns, (*this)[row]);
  }

 private:
  static constexpr std::align_val_t kCacheLine{64};
  struct Free {
    void operator()(Real* memory) const { ::operator delete(memory, kCacheLine); }
  };
  std::unique_ptr<Real, Free> memory_;
  size_t capacity_ = 0;
};

// Calls body(column) for the first column of each vector in a row.
template <class Real, class Body>
JCRF_INLINE void for_each_vector(size_t width, Body body) {
  for (size_t column = 0; column < width; column += kLanes<Real>) body(column);
}

// Cuts a row into tiles that fit in the registers, and calls body(vectors in the tile, its first column).
// The number of vectors is a type, so that loops over them are unrolled.
template <class Real, class Body>
JCRF_INLINE void for_each_tile(size_t width, Body body) {
  constexpr size_t kMostVectors = 6;
  size_t column = 0;
  for (; column + kMostVectors * kLanes<Real> <= width; column += kMostVectors * kLanes<Real>) {
    body(std::integral_constant<size_t, kMostVectors>{}, column);
  }
  switch ((width - column) / kLanes<Real>) {
    case 1: return body(std::integral_constant<size_t, 1>{}, column);
    case 2: return body(std::integral_constant<size_t, 2>{}, column);
    case 3: return body(std::integral_constant<size_t, 3>{}, column);
    case 4: return body(std::integral_constant<size_t, 4>{}, column);
    case 5: return body(std::integral_constant<size_t, 5>{}, column);
  }
}

template <class Real>
struct SumProduct {
  using Number = Real;
  static constexpr Real kZero = 0;
  static JCRF_INLINE Vector<Real> add(Vector<Real> a, Vector<Real> b) { return a + b; }
  static JCRF_INLINE Vector<Real> multiply(Real a, Vector<Real> b) { return a * b; }
};

template <class Real>
struct MaxPlus {
  using Number = Real;
  static constexpr Real kZero = -kInfinity<Real>;
  static JCRF_INLINE Vector<Real> add(Vector<Real> a, Vector<Real> b) { return maximum(a, b); }
  static JCRF_INLINE Vector<Real> multiply(Real a, Vector<Real> b) { return a + b; }
};

// The sum over i < count of coefficient(i) times row(i), in a semiring: a vector times a matrix.
// Each vector of the result goes to receive(column, vector).
template <class Semiring, class Coefficient, class Row, class Receive>
JCRF_INLINE void combine_rows(size_t count, size_t width, Coefficient coefficient, Row row, Receive receive) {
  using Real = typename Semiring::Number;
  for_each_tile<Real>(width, [&](auto tile, size_t column) JCRF_INLINE_LAMBDA {
    constexpr size_t kVectors = decltype(tile)::value;
    // A narrow tile keeps two sums, or each addition would wait for the one before.
    constexpr size_t kSums = kVectors <= 4 ? 2 : 1;
    Vector<Real> sums[kSums][kVectors];
    for (auto& sum : sums) {
      for (auto& vector : sum) vector = broadcast(Semiring::kZero);
    }
    const auto add_row = [&](size_t i, Vector<Real>* sum) JCRF_INLINE_LAMBDA {
      const Real factor = coefficient(i);
      const Real* source = row(i) + column;
      for (size_t v = 0; v < kVectors; ++v) {
        sum[v] = Semiring::add(sum[v], Semiring::multiply(factor, load(source + v * kLanes<Real>)));
      }
    };
    size_t i = 0;
    for (; i + kSums <= count; i += kSums) {
      for (size_t s = 0; s < kSums; ++s) add_row(i + s, sums[s]);
    }
    if (i < count) add_row(i, sums[0]);
#pragma GCC unroll 6
    for (size_t v = 0; v < kVectors; ++v) {
      receive(column + v * kLanes<Real>, kSums == 1 ? sums[0][v] : Semiring::add(sums[0][v], sums[kSums - 1][v]));
    }
  });
}

// The sum over t < count of the outer products of left[t] and right[t]. Row i < height of the result goes to
// receive(i, column, vector), a vector at a time. Several rows are summed at once, so that they share their loads.
template <class Real, class Receive>
JCRF_INLINE void sum_outer_products(Rows<const Real> left, Rows<const Real> right, size_t count, size_t height,
                                    Receive receive) {
  for_each_tile<Real>(right.width, [&](auto tile, size_t column) JCRF_INLINE_LAMBDA {
    constexpr size_t kVectors = decltype(tile)::value;
    constexpr size_t kRows = std::min<size_t>(kVectors <= 3 ? 4 : 2, kLanes<Real>);  // it divides left's width
    for (size_t first = 0; first < height; first += kRows) {
      Vector<Real> sums[kRows][kVectors] = {};
      for (size_t t = 0; t < count; ++t) {
        for (size_t i = 0; i < kRows; ++i) {
          for (size_t v = 0; v < kVectors; ++v) {
            sums[i][v] += left[t][first + i] * load(right[t] + column + v * kLanes<Real>);
          }
        }
      }
#pragma GCC unroll 4
      for (size_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 6
        for (size_t v = 0; v < kVectors; ++v) {
          if (first + i < height) receive(first + i, column + v * kLanes<Real>, sums[i][v]);
        }
      }
    }
  });
}

// target += factor * source.
template <class Real>
JCRF_INLINE void add_to(Real* target, const Real* source, size_t width, Real factor = 1) {
  for_each_vector<Real>(width, [&](size_t j) { store(target + j, load(target + j) + factor * load(source + j)); });
}

// The greatest entry, but never -inf, so that subtracting it leaves -inf as it is.
template <class Real>
JCRF_INLINE Real peak_of(const Real* row, size_t width) {
  Vector<Real> best = broadcast(std::numeric_limits<Real>::lowest());
  for_each_vector<Real>(width, [&](size_t j) { best = maximum(best, load(row + j)); });
  return maximum_of_lanes<Real>(best);
}

// Subtracts the row's peak from it, and returns the peak.
template <class Real>
JCRF_INLINE Real subtract_peak(Real* row, size_t width) {
  const Real peak = peak_of(row, width);
  for_each_vector<Real>(width, [&](size_t j) { store(row + j, load(row + j) - peak); });
  return peak;
}

// Writes exp(scores - their peak), and returns the peak.
template <class Real>
JCRF_INLINE Real exp_below_peak(const Real* scores, size_t width, Real* factors) {
  const Real peak = peak_of(scores, width);
  for_each_vector<Real>(width,
                        [&](size_t j) { store(factors + j, exp_of_nonpositive<Real>(load(scores + j) - peak)); });
  return peak;
}

// Writes the softmax of a row, and returns its log-sum-exp. A row of -inf gives zeros.
template <class Real>
double softmax(const Real* scores, size_t width, Real* probabilities) {
  const Real peak = exp_below_peak(scores, width, probabilities);
  Real total = 0;
  for (size_t j = 0; j < width; ++j) total += probabilities[j];
  for (size_t j = 0; j < width && total != 0; ++j) probabilities[j] /= total;
  return peak + std::log(double{total});
}

// Replaces each column by its softmax, and writes its log-sum-exp. A column of -inf becomes zeros.
template <class Real>
void softmax_of_columns(Rows<Real> terms, size_t count, Real* log_sums) {
  for_each_vector<Real>(terms.width, [&](size_t j) {
    Vector<Real> peak = broadcast(std::numeric_limits<Real>::lowest());
    for (size_t i = 0; i < count; ++i) peak = maximum(peak, load(terms[i] + j));
    Vector<Real> total{};
    for (size_t i = 0; i < count; ++i) {
      const Vector<Real> factor = exp_of_nonpositive<Real>(load(terms[i] + j) - peak);
      store(terms[i] + j, factor);
      total += factor;
    }
    const Vector<Real> scale = 1 / maximum(broadcast(Real{1}), total);  // the peak's own factor is 1
    for (size_t i = 0; i < count; ++i) store(terms[i] + j, load(terms[i] + j) * scale);
    for (size_t lane = 0; lane < kLanes<Real>; ++lane) log_sums[j + lane] = peak[lane] + std::log(total[lane]);
  });
}

}  // namespace jcrf
