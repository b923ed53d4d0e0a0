// Forward-backward on log-probabilities. It is exact for any scores, but takes an exp for each pair of labels.
#pragma once

#include "chain.h"

namespace jcrf {

// One step of a forward pass. Writes p(previous label i | next label j) to conditionals[i][j], and the log of each
// next label's total to `arriving`.
template <class Real>
void log_step(const Real* previous, Rows<const Real> scores, size_t labels, Rows<Real> conditionals, Real* arriving) {
  for (size_t i = 0; i < labels; ++i) {
    const Real before = previous[i];
    for_each_vector<Real>(scores.width, [&](size_t j) { store(conditionals[i] + j, before + load(scores[i] + j)); });
  }
  softmax_of_columns(conditionals, labels, arriving);
}

// The way back over that step. Makes pair marginals of the conditionals, and writes the previous labels' marginals.
template <class Real>
void step_back(Rows<Real> conditionals, size_t labels, const Real* next, Real* previous) {
  for (size_t i = 0; i < labels; ++i) {
    Vector<Real> total{};
    for_each_vector<Real>(conditionals.width, [&](size_t j) {
      const Vector<Real> pair = load(conditionals[i] + j) * load(next + j);
      store(conditionals[i] + j, pair);
      total += pair;
    });
    previous[i] = sum_of_lanes<Real>(total);
  }
}

template <class Real>
class LogSums {
 public:
  // log Z. Where no path is valid it is -inf, and all marginals are 0.
  double run(const Chain<Real>& chain) {
    chain_ = chain;
    conditionals_.resize(chain.length > 1 ? chain.labels : 0, chain.width());
    unused_.resize(1, chain.width());
    const double log_z = forward();
    for (size_t t = chain.length - 1; t > 0; --t) {
      log_step<Real>(forward_[t - 1], chain.step_into(t, scratch_), chain.labels, conditionals_, unused_.data);
      step_back<Real>(conditionals_, chain.labels, marginals_[t], marginals_[t - 1]);
      normalize(marginals_[t - 1]);
    }
    return log_z;
  }

  Rows<const Real> marginals() const { return marginals_; }

  // Writes p(y_{t-1} = i, y_t = j) to pairs[i][j].
  void pair_marginals(size_t t, Rows<Real> pairs) {
    log_step<Real>(forward_[t - 1], chain_.step_into(t, scratch_), chain_.labels, pairs, unused_.data);
    step_back<Real>(pairs, chain_.labels, marginals_[t], unused_.data);
  }

 private:
  // Each message has the peak 0. Also writes the marginals of the last position.
  double forward() {
    const size_t width = chain_.width();
    forward_.assign(chain_.length, width, 0);
    marginals_.assign(chain_.length, width, 0);
    double peaks = 0;
    for (size_t t = 0; t < chain_.length; ++t) {
      Real* message = forward_[t];
      if (t > 0) log_step<Real>(forward_[t - 1], chain_.step_into(t, scratch_), chain_.labels, conditionals_, message);
      peaks += add_emissions(chain_.emissions[t], chain_.labels, width, message);
    }
    const double rest = softmax(forward_[chain_.length - 1], width, marginals_[chain_.length - 1]);
    return peaks + rest;
  }

  // So that rounding does not build up along a long chain.
  void normalize(Real* marginals) const {
    Real total = 0;
    for (size_t j = 0; j < chain_.labels; ++j) total += marginals[j];
    for (size_t j = 0; j < chain_.labels && total != 0; ++j) marginals[j] /= total;
  }

  Chain<Real> chain_{};
  Matrix<Real> forward_;
  Matrix<Real> marginals_;
  Matrix<Real> conditionals_;
  Matrix<Real> scratch_;
  Matrix<Real> unused_;
};

}  // namespace jcrf
