// The best path of one chain.
#pragma once

#include "chain.h"

namespace jcrf {

// Each thread keeps one, and runs it on one sequence after another.
template <class Real>
class Viterbi {
 public:
  // Writes the best path and returns its score. That is -inf where no path is valid, and the path then means nothing.
  // Ties go to the lowest label, from the last position back.
  template <class Label>
  double run(const Chain<Real>& chain, Label* path) {
    forward(chain);
    // Only the maxima went forward, which vectorises. Each argmax is found again here, for one label in place of all.
    const Real* last = best_[chain.length - 1];
    path[chain.length - 1] = Label(argmax(chain.labels, [&](size_t j) { return last[j]; }));
    for (size_t t = chain.length - 1; t > 0; --t) {
      const Real* previous = best_[t - 1];
      const size_t next = path[t];
      path[t - 1] = Label(argmax(chain.labels, [&](size_t i) { return previous[i] + chain.step_score(t, i, next); }));
    }
    return chain.score(path);
  }

  // [t][j]: the score of the best prefix that ends in label j, less a constant for each position.
  Rows<const Real> best_prefixes() const { return best_; }

 private:
  template <class Score>
  static JCRF_INLINE size_t argmax(size_t count, Score score) {
    size_t chosen = 0;
    Real best = -kInfinity<Real>;
    for (size_t i = 0; i < count; ++i) {
      const Real candidate = score(i);
      chosen = candidate > best ? i : chosen;
      best = maximum(best, candidate);
    }
    return chosen;
  }

  // Each row has the peak 0, so that a long chain's scores keep their precision.
  void forward(const Chain<Real>& chain) {
    const size_t width = chain.width();
    best_.resize(chain.length, width);
    std::copy_n(chain.emissions[0], width, best_[0]);
    subtract_peak(best_[0], width);
    for (size_t t = 1; t < chain.length; ++t) {
      const Real* previous = best_[t - 1];
      const Real* emissions = chain.emissions[t];
      const Real emission_peak = peak_of(emissions, width);
      const Rows<const Real> scores = chain.step_into(t, scratch_);
      Real* best = best_[t];
      combine_rows<MaxPlus<Real>>(
          chain.labels, width, [&](size_t i) { return previous[i]; }, [&](size_t i) { return scores[i]; },
          [&](size_t j, Vector<Real> arriving) { store(best + j, arriving + (load(emissions + j) - emission_peak)); });
      subtract_peak(best, width);
    }
  }

  Matrix<Real> best_;
  Matrix<Real> scratch_;
};

}  // namespace jcrf
