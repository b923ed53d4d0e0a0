// One sequence's log-potentials, and their gradient.
#pragma once

#include "matrix.h"

namespace jcrf {

// The scores [previous, next] of a step, in the forms that the recursions read. Threads can share one.
template <class Real>
struct Transitions {
  Transitions() = default;

  // From a plain [labels, labels] array.
  template <class Source>
  Transitions(const Source* source, size_t labels) {
    scores.assign(source, labels, labels, -kInfinity<Real>);
    factors.resize(labels, scores.width);
    peak = exp_below_peak(scores.data, labels * scores.width, factors.data);
    reversed_factors.assign(labels, scores.width, 0);
    for (size_t i = 0; i < labels; ++i) {
      for (size_t j = 0; j < labels; ++j) reversed_factors[j][i] = factors[i][j];
    }
  }

  Matrix<Real> scores;
  Real peak = 0;
  Matrix<Real> factors;           // exp(scores - peak)
  Matrix<Real> reversed_factors;  // the same, as [next, previous]
};

// score(y) = sum_t emissions[t][y_t] + sum_{t > 0} (transitions + steps[t])[y_{t-1}][y_t], and p(y) = exp(score(y)) /
// Z. The start and end scores are part of the emissions. There is at least one position.
template <class Real>
struct Chain {
  size_t length;
  size_t labels;
  Rows<const Real> emissions;
  const Transitions<Real>* transitions;
  Rows<const Real> steps = {};  // none, or for each position a padded [labels, labels] table, as one row

  size_t width() const { return emissions.width; }

  // The scores [previous, next] of the step into position t. They may lie in `scratch`.
  Rows<const Real> step_into(size_t t, Matrix<Real>& scratch) const {
    if (!steps) return transitions->scores;
    scratch.resize(labels, width());
    const Real* shared = transitions->scores.data;
    for_each_vector<Real>(labels * width(),
                          [&](size_t j) { store(scratch.data + j, load(shared + j) + load(steps[t] + j)); });
    return scratch;
  }

  Real step_score(size_t t, size_t previous, size_t next) const {
    return transitions->scores[previous][next] + (steps ? steps[t][previous * width() + next] : 0);
  }

  template <class Label>
  double score(const Label* path) const {
    double total = emissions[0][path[0]];
    for (size_t t = 1; t < length; ++t) total += double{emissions[t][path[t]]} + step_score(t, path[t - 1], path[t]);
    return total;
  }
};

// Adds emissions to a message in the log domain, and returns what it subtracts to bring the message's peak to 0.
// The sums are doubles, so that a huge emission does not round away the small differences in the message.
template <class Real>
double add_emissions(const Real* emissions, size_t labels, size_t width, Real* message) {
  double peak = std::numeric_limits<Real>::lowest();
  for (size_t j = 0; j < labels; ++j) peak = std::max(peak, double{message[j]} + emissions[j]);
  for (size_t j = 0; j < labels; ++j) message[j] = Real(double{message[j]} + emissions[j] - peak);
  std::fill(message + labels, message + width, -kInfinity<Real>);
  return peak;
}

// Where derivatives by a chain's scores are added. Those by the transitions are sums over many positions, so doubles.
template <class Real>
struct ChainGradient {
  Rows<Real> emissions;
  Rows<double> transitions;
  Rows<Real> steps = {};

  // Adds weight times the gradient of a path's score.
  template <class Label>
  void add_path(const Label* path, size_t length, Real weight) const {
    for (size_t t = 0; t < length; ++t) emissions[t][path[t]] += weight;
    for (size_t t = 1; t < length; ++t) {
      transitions[path[t - 1]][path[t]] += weight;
      if (steps) steps[t][path[t - 1] * emissions.width + path[t]] += weight;
    }
  }
};

}  // namespace jcrf
