// L-BFGS's estimate of the inverse Hessian. `optim/_curvature.py` defines it, and explains the names.
//
// The long vectors are cut into blocks, which threads share. Sums over the blocks are taken in order, so the result
// does not depend on the number of threads.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "pool.h"

namespace jcrf {

template <class Real>
Real dot(const Real* left, const Real* right, size_t size) {
  constexpr size_t kStride = 2 * kLanes<Real>;
  Vector<Real> even{};
  Vector<Real> odd{};
  size_t i = 0;
  for (; i + kStride <= size; i += kStride) {
    even += load(left + i) * load(right + i);
    odd += load(left + i + kLanes<Real>) * load(right + i + kLanes<Real>);
  }
  Real total = sum_of_lanes<Real>(even + odd);
  for (; i < size; ++i) total += left[i] * right[i];
  return total;
}

// The blocks of vectors of one size.
struct Blocks {
  static constexpr size_t kSize = 4096;
  static constexpr size_t kBlocksOfTask = 8;

  size_t size;
  Pool& pool;

  size_t count() const { return (size + kSize - 1) / kSize; }

  // Calls body(first element, number of elements) for each block.
  template <class Body>
  void for_each(Body body) const {
    pool.run((count() + kBlocksOfTask - 1) / kBlocksOfTask, [&](size_t task) {
      for (size_t block = task * kBlocksOfTask; block < std::min(count(), (task + 1) * kBlocksOfTask); ++block) {
        body(block * kSize, std::min(kSize, size - block * kSize));
      }
    });
  }

  // The totals over the blocks of the `terms` numbers that body(first element, number of elements, result) writes.
  template <class Real, class Body>
  std::vector<Real> sums(size_t terms, Body body) const {
    std::vector<Real> of_blocks(count() * terms);
    for_each([&](size_t first, size_t length) { body(first, length, &of_blocks[first / kSize * terms]); });
    std::vector<Real> totals(terms);
    for (size_t term = 0; term < terms; ++term) {
      double total = 0;
      for (size_t block = 0; block < count(); ++block) total += of_blocks[block * terms + term];
      totals[term] = Real(total);
    }
    return totals;
  }
};

// A view of the arrays of Python's `Curvature`. `Element` is const where they are only read.
template <class Element>
struct Curvature {
  size_t memory;
  Blocks blocks;
  Element* pairs;
  Element* sy;
  Element* yy;
  Element* rho;
  Element* gamma;

  Element* row(size_t number) const { return pairs + number * blocks.size; }
};

// When a pair is made conjugate to the last one.
template <class Real>
struct ConjugacyLimits {
  Real most_shared;
  Real most_asymmetry;
};

// Replaces the pair after `last` by (s, y), less its part along the last one.
template <class Real>
void remember(const Curvature<Real>& known, size_t last, const Real* s, const Real* y, ConjugacyLimits<Real> limits) {
  const size_t memory = known.memory;
  const size_t newest = (last + 1) % memory;
  const Real* last_s = known.row(2 * last);
  const Real* last_y = known.row(2 * last + 1);
  const auto overlaps = known.blocks.template sums<Real>(3, [&](size_t first, size_t length, Real* result) {
    result[0] = dot(s + first, y + first, length);
    result[1] = dot(s + first, last_y + first, length);
    result[2] = dot(y + first, last_s + first, length);
  });
  const Real own = overlaps[0];
  const Real s_last = overlaps[1];
  const Real y_last = overlaps[2];
  const Real rho = known.rho[last];
  const Real shared = rho * s_last * y_last;
  const Real asymmetry = rho * (s_last - y_last) * (s_last - y_last);
  const bool conjugates = shared > 0 && shared < limits.most_shared * own && asymmetry < limits.most_asymmetry * own;
  const Real s_share = conjugates ? rho * s_last : 0;
  const Real y_share = conjugates ? rho * y_last : 0;

  Real* new_s = known.row(2 * newest);
  Real* new_y = known.row(2 * newest + 1);
  const auto products = known.blocks.template sums<Real>(2 * memory, [&](size_t first, size_t length, Real* result) {
    for (size_t j = first; j < first + length; ++j) new_s[j] = s[j] - s_share * last_s[j];
    for (size_t j = first; j < first + length; ++j) new_y[j] = y[j] - y_share * last_y[j];
    for (size_t row = 0; row < 2 * memory; ++row) result[row] = dot(known.row(row) + first, new_y + first, length);
  });
  for (size_t i = 0; i < memory; ++i) {
    known.sy[i * memory + newest] = products[2 * i];
    known.yy[i * memory + newest] = products[2 * i + 1];
    known.yy[newest * memory + i] = products[2 * i + 1];
  }
  const Real sy = products[2 * newest];
  const Real yy = products[2 * newest + 1];
  const bool is_useful = sy > 0 && std::isfinite(1 / sy) && std::isfinite(sy / yy);
  known.rho[newest] = is_useful ? 1 / sy : 0;
  if (is_useful) *known.gamma = sy / yy;
}

// Writes the inverse Hessian times the gradient, by the two-loop recursion on inner products.
template <class Real>
void precondition(const Curvature<const Real>& known, size_t newest, const Real* gradient, Real* direction) {
  const size_t memory = known.memory;
  const size_t rows = 2 * memory;
  const auto products = known.blocks.template sums<Real>(rows + 1, [&](size_t first, size_t length, Real* result) {
    for (size_t row = 0; row < rows; ++row) result[row] = dot(known.row(row) + first, gradient + first, length);
    result[rows] = dot(gradient + first, gradient + first, length);
  });
  Real gamma = *known.gamma;
  if (!(gamma > 0)) gamma = products[rows] > 0 ? 1 / std::sqrt(products[rows]) : 1;

  // Each loop sums over all the pairs, as those that it has yet to reach have a coefficient of 0.
  std::vector<double> alpha(memory);
  for (size_t age = 0; age < memory; ++age) {
    const size_t i = (newest + memory - age) % memory;
    double sq = products[2 * i];
    for (size_t j = 0; j < memory; ++j) sq -= known.sy[i * memory + j] * alpha[j];
    alpha[i] = known.rho[i] * sq;
  }
  std::vector<double> delta(memory);
  for (size_t age = memory; age-- > 0;) {
    const size_t i = (newest + memory - age) % memory;
    double yr = double{gamma} * products[2 * i + 1];
    for (size_t j = 0; j < memory; ++j) {
      yr += known.sy[j * memory + i] * delta[j] - gamma * alpha[j] * known.yy[i * memory + j];
    }
    delta[i] = alpha[i] - known.rho[i] * yr;
  }

  known.blocks.for_each([&](size_t first, size_t length) {
    for (size_t j = first; j < first + length; ++j) direction[j] = gamma * gradient[j];
    for (size_t i = 0; i < memory; ++i) {
      const Real* s = known.row(2 * i);
      const Real* y = known.row(2 * i + 1);
      const Real of_s = Real(delta[i]);
      const Real of_y = Real(-gamma * alpha[i]);
      for (size_t j = first; j < first + length; ++j) direction[j] += of_s * s[j] + of_y * y[j];
    }
  });
}

}  // namespace jcrf
