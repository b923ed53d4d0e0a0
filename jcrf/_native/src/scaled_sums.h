// Forward-backward on probabilities, rescaled at each step (Rabiner, 1989), so that a step is one vector-matrix
// product.
//
// Underflow can drop a path that later proves to matter. What it drops at one label and position is below the least
// normal number, and would count in Z by that label's backward message. So the backward pass keeps its messages above
// the true ones, by a floor too small to show, and the result stands only if they all stay moderate.
#pragma once

#include <optional>
#include <vector>

#include "chain.h"

namespace jcrf {

template <class Real>
class ScaledSums {
 public:
  // log Z, unless the scores are too far apart. The chain's arrays must outlive the calls that follow.
  std::optional<double> run(const Chain<Real>& chain) {
    chain_ = chain;
    const double peaks = exponentiate();
    const std::optional<double> rest = forward();
    if (!rest || !backward()) return std::nullopt;
    return peaks + *rest;
  }

  Rows<const Real> marginals() const { return marginals_; }

  // Writes p(y_{t-1} = i, y_t = j) to pairs[i][j].
  void pair_marginals(size_t t, Rows<Real> pairs) const {
    const Rows<const Real> factors = factors_into(t);
    for (size_t i = 0; i < chain_.labels; ++i) {
      const Real before = forward_[t - 1][i];
      for_each_vector<Real>(
          pairs.width, [&](size_t j) { store(pairs[i] + j, before * (load(factors[i] + j) * load(onward_[t] + j))); });
    }
  }

  // For a chain with no steps of its own: adds weight times the sum of all the pair marginals, as one matrix product.
  void add_transition_counts(Real weight, Rows<double> counts) const {
    constexpr size_t kPositionsAtOnce = 64;  // they stay in the cache, and their sum loses no precision
    const Rows<const Real> factors = chain_.transitions->factors;
    for (size_t first = 1; first < chain_.length; first += kPositionsAtOnce) {
      const size_t positions = std::min(kPositionsAtOnce, chain_.length - first);
      sum_outer_products<Real>(forward_.from(first - 1), onward_.from(first), positions, chain_.labels,
                               [&](size_t i, size_t j, Vector<Real> sum) JCRF_INLINE_LAMBDA {
                                 add_to_doubles<Real>(counts[i] + j, sum * load(factors[i] + j) * weight);
                               });
    }
  }

 private:
  // The square root of the least normal number, about: the product of two numbers above it cannot underflow.
  static constexpr Real kSmall = std::is_same_v<Real, float> ? 0x1p-62 : 0x1p-510;
  static constexpr size_t kRenormalizeEvery = 64;

  Rows<const Real> factors_into(size_t t) const {
    if (!chain_.steps) return chain_.transitions->factors;
    return {step_factors_[t], chain_.width()};
  }

  // A message times a matrix. Every other step reads the rows backwards, so that of a matrix which is too large for the
  // first cache, the part that was read last is still there.
  template <class Receive>
  JCRF_INLINE void multiply(size_t t, const Real* message, Rows<const Real> matrix, Receive receive) const {
    const size_t first = t % 2 ? chain_.labels - 1 : 0;
    const size_t stride = t % 2 ? size_t(-1) : 1;
    combine_rows<SumProduct<Real>>(
        chain_.labels, matrix.width, [&](size_t i) { return message[first + i * stride]; },
        [&](size_t i) { return matrix[first + i * stride]; }, receive);
  }

  // Makes factors of at most 1 from the scores, and returns the log of all that was divided out.
  double exponentiate() {
    const size_t width = chain_.width();
    onward_.resize(chain_.length, width);
    double peaks = 0;
    for (size_t t = 0; t < chain_.length; ++t) peaks += exp_below_peak(chain_.emissions[t], width, onward_[t]);
    if (!chain_.steps) return peaks + double(chain_.length - 1) * chain_.transitions->peak;
    step_factors_.resize(chain_.length, chain_.labels * width);
    for (size_t t = 1; t < chain_.length; ++t) {
      peaks += exp_below_peak(chain_.step_into(t, scratch_).data, step_factors_.width, step_factors_[t]);
    }
    return peaks;
  }

  // Each message is scaled by the sum of the one before, so a step need not wait for its own sum.
  std::optional<double> forward() {
    const size_t width = chain_.width();
    forward_.resize(chain_.length, width);
    scales_.resize(chain_.length);
    double log_total = 0;
    double product = 1;  // of scales whose log is still to be taken
    Real scale = 1;
    for (size_t t = 0; t < chain_.length; ++t) {
      const Real* emission = onward_[t];
      Real* message = forward_[t];
      Vector<Real> total{};
      const auto receive = [&](size_t j, Vector<Real> arriving) JCRF_INLINE_LAMBDA {
        const Vector<Real> value = arriving * (load(emission + j) * scale);
        store(message + j, value);
        total += value;
      };
      if (t == 0) {
        for_each_vector<Real>(width, [&](size_t j) { receive(j, broadcast(Real{1})); });
      } else {
        const Real* previous = forward_[t - 1];
        const Rows<const Real> factors = factors_into(t);
        multiply(t, previous, factors, receive);
      }
      const Real sum = sum_of_lanes<Real>(total);
      if (!(sum >= kSmall)) return std::nullopt;
      scale = 1 / sum;
      scales_[t] = scale;
      product *= scale;
      if (product > 1e100 || product < 1e-100) {
        log_total -= std::log(product);
        product = 1;
      }
    }
    return log_total - std::log(product);
  }

  // Leaves the forward messages normalised, and in `onward_` the backward ones times their emissions and scales.
  bool backward() {
    const size_t width = chain_.width();
    const Real floor = Real(chain_.labels + 2) * kSmall;
    const Real noise = 2 * floor * Real(chain_.length);  // all that the floors can add to a marginal
    marginals_.resize(chain_.length, width);
    backward_.assign(1, width, 1);
    Real* message = backward_.data;
    Vector<Real> exposure{};  // the most that a unit of dropped mass would count in Z
    for (size_t t = chain_.length; t-- > 0;) {
      if (t % kRenormalizeEvery == kRenormalizeEvery - 1) renormalize(t);
      const Real scale = scales_[t];
      const Real both_scales = scale * std::max(t ? scales_[t - 1] : 1, Real{1});
      Real* before = forward_[t];
      Real* onward = onward_[t];
      Real* marginals = marginals_[t];
      for_each_vector<Real>(width, [&](size_t j) {
        const Vector<Real> after = load(message + j) + floor;
        const Vector<Real> normalised = load(before + j) * scale;
        const Vector<Real> marginal = normalised * after;
        store(onward + j, after * (load(onward + j) * scale));
        store(before + j, normalised);
        store(marginals + j, marginal < noise ? Vector<Real>{} : marginal);
        exposure = maximum(exposure, after * both_scales);
      });
      if (t > 0) step_back(t, message);
    }
    return maximum_of_lanes<Real>(exposure) <= 1 / kSmall;
  }

  JCRF_INLINE void step_back(size_t t, Real* message) const {
    const Real* onward = onward_[t];
    const size_t width = chain_.width();
    if (!chain_.steps) {
      const Rows<const Real> reversed = chain_.transitions->reversed_factors;
      multiply(t, onward, reversed, [&](size_t i, Vector<Real> sum) { store(message + i, sum); });
      return;
    }
    const Rows<const Real> factors = factors_into(t);
    std::fill_n(message, width, Real{0});
    for (size_t i = 0; i < chain_.labels; ++i) {
      Vector<Real> sum{};
      for_each_vector<Real>(width, [&](size_t j) { sum += load(factors[i] + j) * load(onward + j); });
      message[i] = sum_of_lanes<Real>(sum);
    }
  }

  // The marginals at a position sum to 1. Without this, rounding would build up along a long chain.
  void renormalize(size_t t) {
    Real total = 0;
    for (size_t j = 0; j < chain_.labels; ++j) total += forward_[t][j] * scales_[t] * backward_.data[j];
    for (size_t j = 0; j < chain_.labels; ++j) backward_.data[j] /= total;
  }

  Chain<Real> chain_{};
  Matrix<Real> forward_;
  Matrix<Real> backward_;  // one message
  Matrix<Real> onward_;    // at first the emissions' factors
  Matrix<Real> marginals_;
  Matrix<Real> step_factors_;
  Matrix<Real> scratch_;
  std::vector<Real> scales_;
};

}  // namespace jcrf
