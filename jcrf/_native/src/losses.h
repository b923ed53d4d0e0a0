// What one sequence's scores are judged by.
#pragma once

#include <vector>

#include "forward_backward.h"
#include "segment_likelihood.h"
#include "viterbi.h"

namespace jcrf {

// In the order of `CriterionName` in Python.
enum class Criterion { kLikelihood, kPerceptron, kSegmentLikelihood };

struct Judgement {
  double loss = 0;
  size_t mistakes = 0;  // the perceptron's wrong labels
};

// Each thread keeps one. A gold label past the chain's own is partial, and names a row of `label_sets`, which holds 0
// for the labels that it allows and -inf for the others.
template <class Real>
class Losses {
 public:
  Losses(Criterion criterion, Rows<const Real> label_sets) : criterion_(criterion), label_sets_(label_sets) {}

  // Adds weight times the loss's gradient.
  Judgement run(const Chain<Real>& chain, const uint32_t* gold, Real weight, const ChainGradient<Real>& gradient) {
    switch (criterion_) {
      case Criterion::kPerceptron: return perceptron(chain, gold, weight, gradient);
      case Criterion::kSegmentLikelihood: return {segments_.run(chain, gold, weight, gradient)};
      default: return {likelihood(chain, gold, weight, gradient)};
    }
  }

 private:
  // log Z, less the log of the gold paths' total.
  double likelihood(const Chain<Real>& chain, const uint32_t* gold, Real weight, const ChainGradient<Real>& gradient) {
    const double log_z = sums_.run(chain);
    sums_.add_gradient(weight, gradient);
    if (std::all_of(gold, gold + chain.length, [&](uint32_t label) { return label < chain.labels; })) {
      gradient.add_path(gold, chain.length, -weight);
      return log_z - chain.score(gold);
    }
    allowed_emissions_.resize(chain.length, chain.width());
    for (size_t t = 0; t < chain.length; ++t) {
      std::copy_n(chain.emissions[t], chain.width(), allowed_emissions_[t]);
      add_to(allowed_emissions_[t], label_sets_[gold[t]], chain.width());
    }
    Chain<Real> restricted = chain;
    restricted.emissions = allowed_emissions_;
    const double log_gold = sums_.run(restricted);
    sums_.add_gradient(-weight, gradient);
    return log_z - log_gold;
  }

  // The best score, less the gold one.
  Judgement perceptron(const Chain<Real>& chain, const uint32_t* gold, Real weight,
                       const ChainGradient<Real>& gradient) {
    best_.resize(chain.length);
    Judgement judgement{viterbi_.run(chain, best_.data()) - chain.score(gold)};
    for (size_t t = 0; t < chain.length; ++t) judgement.mistakes += best_[t] != gold[t];
    gradient.add_path(best_.data(), chain.length, weight);
    gradient.add_path(gold, chain.length, -weight);
    return judgement;
  }

  Criterion criterion_;
  Rows<const Real> label_sets_;
  ForwardBackward<Real> sums_;
  Viterbi<Real> viterbi_;
  SegmentLikelihood<Real> segments_;
  Matrix<Real> allowed_emissions_;
  std::vector<uint32_t> best_;
};

}  // namespace jcrf
