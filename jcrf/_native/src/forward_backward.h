// log Z and the marginals of one chain: quickly where that is safe, and in the log domain where it is not.
#pragma once

#include "log_sums.h"
#include "scaled_sums.h"

namespace jcrf {

// Each thread keeps one, and runs it on one sequence after another.
template <class Real>
class ForwardBackward {
 public:
  // log Z. Where no path is valid it is -inf, and all marginals are 0. The other methods then tell of this chain.
  double run(const Chain<Real>& chain) {
    chain_ = chain;
    const std::optional<double> log_z = scaled_.run(chain);
    is_scaled_ = log_z.has_value();
    return is_scaled_ ? *log_z : log_.run(chain);
  }

  // p(y_t = j), as [t][j].
  Rows<const Real> marginals() const { return is_scaled_ ? scaled_.marginals() : log_.marginals(); }

  // p(y_{t-1} = i, y_t = j), as [i][j]. The next call overwrites it.
  Rows<const Real> pair_marginals(size_t t) {
    pairs_.resize(chain_.labels, chain_.width());
    if (is_scaled_) {
      scaled_.pair_marginals(t, pairs_);
    } else {
      log_.pair_marginals(t, pairs_);
    }
    return pairs_;
  }

  // Adds weight times the gradient of log Z, which is the expected count of each score.
  void add_gradient(Real weight, const ChainGradient<Real>& gradient) {
    add_to(gradient.emissions.data, marginals().data, chain_.length * chain_.width(), weight);
    if (is_scaled_ && !chain_.steps) return scaled_.add_transition_counts(weight, gradient.transitions);
    const size_t cells = chain_.labels * chain_.width();
    for (size_t t = 1; t < chain_.length; ++t) {
      const Real* pairs = pair_marginals(t).data;
      for (size_t cell = 0; cell < cells; ++cell) gradient.transitions.data[cell] += weight * pairs[cell];
      if (gradient.steps) add_to(gradient.steps[t], pairs, cells, weight);
    }
  }

 private:
  Chain<Real> chain_{};
  bool is_scaled_ = false;
  ScaledSums<Real> scaled_;
  LogSums<Real> log_;
  Matrix<Real> pairs_;
};

}  // namespace jcrf
