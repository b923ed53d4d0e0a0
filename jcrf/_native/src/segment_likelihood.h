// The likelihood of a semi-Markov CRF (Sarawagi and Cohen, 2004), as a chain's score plus a score for each segment.
//
// The chain's labels are the roles of tokens in their segments, numbered role * types + type. Its `steps` hold, for
// each position, a padded table [length - 1, type] of the scores of the segments that end there.
#pragma once

#include "log_sums.h"

namespace jcrf {

template <class Real>
class SegmentLikelihood {
 public:
  // -log p(gold). Adds weight times its gradient.
  double run(const Chain<Real>& chain, const uint32_t* gold, Real weight, const ChainGradient<Real>& gradient) {
    prepare(chain);
    const double log_z = forward();
    backward(weight, gradient);
    return log_z - subtract_gold(gold, weight, gradient);
  }

 private:
  enum Role : size_t { kSingle, kBegin, kInside, kEnd };

  // A message, or its marginals. The prefixes in it either end with a segment or stop in the middle of one.
  struct Message {
    Real* closed;     // [single or longer, type]
    Rows<Real> open;  // [tokens so far - 1, type]
  };

  Message message(Real* row) const { return {row, {row + between_.width, padded<Real>(types_)}}; }
  size_t label(size_t role, size_t type) const { return role * types_ + type; }
  size_t closing_label(size_t i) const { return i < types_ ? label(kSingle, i) : label(kEnd, i - types_); }
  // The label of a segment's latest token, where it is not the last.
  size_t open_label(size_t before, size_t type) const { return label(before == 0 ? kBegin : kInside, type); }
  size_t cell(size_t before, size_t type) const { return before * padded<Real>(types_) + type; }

  void prepare(const Chain<Real>& chain) {
    const bool is_new = chain.transitions != chain_.transitions;
    chain_ = chain;
    if (!is_new) return;
    types_ = chain.labels / 4;
    const size_t width = padded<Real>(types_);
    open_lengths_ = chain.steps.width / width - 1;
    const Rows<const Real> scores = chain.transitions->scores;
    between_.assign(2 * types_, padded<Real>(2 * types_), -kInfinity<Real>);
    for (size_t i = 0; i < 2 * types_; ++i) std::copy_n(scores[closing_label(i)], 2 * types_, between_[i]);
    going_on_.assign(open_lengths_, width, -kInfinity<Real>);
    ending_.assign(open_lengths_, width, -kInfinity<Real>);
    for (size_t before = 0; before < open_lengths_; ++before) {
      for (size_t type = 0; type < types_; ++type) {
        going_on_[before][type] = scores[open_label(before, type)][label(kInside, type)];
        ending_[before][type] = scores[open_label(before, type)][label(kEnd, type)];
      }
    }
    given_opening_.resize(2 * types_, between_.width);
    given_ending_.resize(open_lengths_, width);
    opening_.resize(1, between_.width);
    longer_.resize(1, width);
  }

  // Sums over the ways to open a segment at t into `opening_`, and to end a longer one there into `longer_`.
  void sum_over_previous(size_t t) {
    const Message previous = message(forward_[t - 1]);
    log_step<Real>(previous.closed, between_, 2 * types_, given_opening_, opening_.data);
    const Real* segments = chain_.steps[t] + cell(1, 0);
    for_each_vector<Real>(open_lengths_ * ending_.width, [&](size_t j) {
      store(given_ending_.data + j, load(previous.open.data + j) + load(ending_.data + j) + load(segments + j));
    });
    softmax_of_columns<Real>(given_ending_, open_lengths_, longer_.data);
  }

  double forward() {
    forward_.assign(chain_.length, between_.width + open_lengths_ * ending_.width, -kInfinity<Real>);
    std::fill_n(opening_.data, opening_.width, Real{0});
    std::fill_n(longer_.data, longer_.width, -kInfinity<Real>);
    double peaks = 0;
    for (size_t t = 0; t < chain_.length; ++t) {
      if (t > 0) sum_over_previous(t);
      const Real* emissions = chain_.emissions[t];
      const Message current = message(forward_[t]);
      for (size_t type = 0; type < types_; ++type) {
        current.closed[type] = opening_.data[type] + emissions[label(kSingle, type)] + chain_.steps[t][type];
        current.closed[types_ + type] = longer_.data[type] + emissions[label(kEnd, type)];
        if (open_lengths_) current.open[0][type] = opening_.data[types_ + type] + emissions[label(kBegin, type)];
      }
      const Real* inside = emissions + label(kInside, 0);
      for (size_t before = 1; before < open_lengths_ && before <= t; ++before) {
        const Real* previous = message(forward_[t - 1]).open[before - 1];
        for (size_t type = 0; type < types_; ++type) {
          current.open[before][type] = previous[type] + going_on_[before - 1][type] + inside[type];
        }
      }
      peaks += subtract_peak(forward_[t], forward_.width);
    }
    marginals_.assign(2, forward_.width, 0);
    return peaks + softmax(forward_[chain_.length - 1], between_.width, marginals_[(chain_.length - 1) % 2]);
  }

  // The marginals of a message give those of the message before it, and the counts of the scores between the two.
  void backward(Real weight, const ChainGradient<Real>& gradient) {
    for (size_t t = chain_.length; t-- > 0;) {
      const Message current = message(marginals_[t % 2]);
      Real* emissions = gradient.emissions[t];
      for (size_t type = 0; type < types_; ++type) {
        emissions[label(kSingle, type)] += weight * current.closed[type];
        gradient.steps[t][type] += weight * current.closed[type];
        emissions[label(kEnd, type)] += weight * current.closed[types_ + type];
        if (open_lengths_) emissions[label(kBegin, type)] += weight * current.open[0][type];
      }
      if (t == 0) return;
      sum_over_previous(t);
      const Message previous = message(marginals_[(t - 1) % 2]);
      back_within_segments(t, current, previous, weight, gradient);
      back_between_segments(current, previous, weight, gradient);
    }
  }

  void back_within_segments(size_t t, Message current, Message previous, Real weight,
                            const ChainGradient<Real>& gradient) {
    for (size_t type = 0; type < types_; ++type) {
      Real ended[2] = {};  // after a segment's first token, and after a later one
      Real continued[2] = {};
      for (size_t before = 0; before < open_lengths_; ++before) {
        const Real ends = given_ending_[before][type] * current.closed[types_ + type];
        const Real goes_on = before + 1 < open_lengths_ ? current.open[before + 1][type] : 0;
        previous.open[before][type] = ends + goes_on;
        gradient.steps[t][cell(before + 1, type)] += weight * ends;
        ended[before > 0] += ends;
        continued[before > 0] += goes_on;
      }
      for (size_t before = 0; before < 2; ++before) {
        gradient.transitions[open_label(before, type)][label(kEnd, type)] += weight * ended[before];
        gradient.transitions[open_label(before, type)][label(kInside, type)] += weight * continued[before];
      }
      gradient.emissions[t][label(kInside, type)] += weight * (continued[0] + continued[1]);
    }
  }

  void back_between_segments(Message current, Message previous, Real weight, const ChainGradient<Real>& gradient) {
    Real* opened = opening_.data;
    std::fill_n(opened, opening_.width, Real{0});
    std::copy_n(current.closed, types_, opened);
    if (open_lengths_) std::copy_n(current.open[0], types_, opened + types_);
    step_back<Real>(given_opening_, 2 * types_, opened, previous.closed);
    for (size_t i = 0; i < 2 * types_; ++i) {
      double* counts = gradient.transitions[closing_label(i)];
      for (size_t j = 0; j < 2 * types_; ++j) counts[j] += weight * given_opening_[i][j];
    }
  }

  // Subtracts the gradient of the gold segments' score, and returns the score.
  double subtract_gold(const uint32_t* gold, Real weight, const ChainGradient<Real>& gradient) const {
    ChainGradient<Real>{gradient.emissions, gradient.transitions}.add_path(gold, chain_.length, -weight);
    double score = Chain<Real>{chain_.length, chain_.labels, chain_.emissions, chain_.transitions}.score(gold);
    size_t first = 0;
    for (size_t t = 0; t < chain_.length; ++t) {
      const size_t role = gold[t] / types_;
      if (role != kSingle && role != kEnd) continue;
      const size_t place = cell(t - first, gold[t] % types_);
      score += chain_.steps[t][place];
      gradient.steps[t][place] -= weight;
      first = t + 1;
    }
    return score;
  }

  Chain<Real> chain_{};
  size_t types_ = 0;
  size_t open_lengths_ = 0;  // the longest segment's length, less 1
  Matrix<Real> between_;     // transitions from the end of a segment to the start of the next
  Matrix<Real> going_on_;    // transitions inside a segment, by [tokens so far - 1, type]
  Matrix<Real> ending_;      // the same, into its last token
  Matrix<Real> forward_;
  Matrix<Real> marginals_;  // of two neighbouring messages
  Matrix<Real> opening_;
  Matrix<Real> longer_;
  Matrix<Real> given_opening_;  // p(how the last segment closed | how this one opens)
  Matrix<Real> given_ending_;   // p(a longer segment's length | that it ends here)
};

}  // namespace jcrf
