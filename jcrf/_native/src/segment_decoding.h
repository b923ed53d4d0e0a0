// The best segmentation of one sequence under a semi-Markov CRF, and its marginals, in the log domain.
#pragma once

#include <vector>

#include "matrix.h"

namespace jcrf {

// The segment from token `begin` to token `last` scores opening[begin] + closing[last] + durations[last - begin], and
// the weights of its attributes. Each of those has a score for each label. There is at least one token.
struct SemiChain {
  size_t length;
  size_t labels;
  size_t longest;
  Rows<const double> transitions;  // [previous][next]
  Rows<const double> opening;
  Rows<const double> closing;
  Rows<const double> durations;
  Rows<const int32_t> attributes;  // [last * longest + last - begin][slot], negative where there is none
  Rows<const double> weights;      // [attribute][label], or narrower, and then repeated

  void score_segment(size_t begin, size_t last, double* scores) const {
    for (size_t j = 0; j < labels; ++j) scores[j] = opening[begin][j] + closing[last][j] + durations[last - begin][j];
    const int32_t* ids = attributes[last * longest + last - begin];
    for (const int32_t* id = ids; id != ids + attributes.width; ++id) {
      for (size_t first = 0; first < labels && *id >= 0; first += weights.width) {
        for (size_t j = 0; j < weights.width; ++j) scores[first + j] += weights[*id][j];
      }
    }
  }
};

// The two ways to join alternatives. Each reduces `count` rows of terms to one, and may overwrite them.
inline void maximum_of_rows(Rows<double> terms, size_t count, double* result) {
  std::copy_n(terms[0], terms.width, result);
  for (size_t i = 1; i < count; ++i) {
    for_each_vector<double>(terms.width,
                            [&](size_t j) { store(result + j, maximum(load(result + j), load(terms[i] + j))); });
  }
}

inline void log_sum_of_rows(Rows<double> terms, size_t count, double* result) {
  softmax_of_columns(terms, count, result);
}

// One pass over a sequence, from either end. Going backward, a segment is entered at its last token.
class SegmentSweep {
 public:
  enum Direction { kForward, kBackward };

  template <class Reduce>
  void run(const SemiChain& chain, Direction direction, Reduce reduce) {
    const size_t width = padded<double>(chain.labels);
    const bool forward = direction == kForward;
    const auto token = [&](size_t step) { return forward ? step : chain.length - 1 - step; };
    entering.assign(chain.length, width, 0);
    leaving.resize(chain.length, width);
    terms_.assign(std::max(chain.labels, chain.longest), width, 0);
    for (size_t step = 0; step < chain.length; ++step) {
      const size_t t = token(step);
      if (step > 0) {
        const double* before = leaving[token(step - 1)];
        for (size_t i = 0; i < chain.labels; ++i) {
          for (size_t j = 0; j < chain.labels; ++j) {
            terms_[i][j] = before[i] + (forward ? chain.transitions[i][j] : chain.transitions[j][i]);
          }
        }
        reduce(terms_, chain.labels, entering[t]);
      }
      const size_t sizes = std::min(step + 1, chain.longest);
      for (size_t extra = 0; extra < sizes; ++extra) {
        const size_t far = token(step - extra);
        chain.score_segment(std::min(far, t), std::max(far, t), terms_[extra]);
        add_to(terms_[extra], entering[far], width);
      }
      reduce(terms_, sizes, leaving[t]);
    }
  }

  Matrix<double> entering;  // [t][j]: the score up to a segment with label j that is entered at t
  Matrix<double> leaving;   // [t][j]: the score through such a segment that is left at t

 private:
  Matrix<double> terms_;
};

struct LabelledSegment {
  size_t begin;
  size_t last;
  size_t label;
};

class SegmentViterbi {
 public:
  // The best segments, in order; none where no segmentation is valid. Ties go to the lowest label and the shortest.
  const std::vector<LabelledSegment>& run(const SemiChain& chain) {
    sweep_.run(chain, SegmentSweep::kForward, maximum_of_rows);
    segments_.clear();
    scores_.resize(chain.labels);
    for (size_t end = chain.length; end > 0; end = segments_.back().begin) {
      const size_t last = end - 1;
      for (size_t i = 0; i < chain.labels; ++i) {
        scores_[i] = sweep_.leaving[last][i] + (segments_.empty() ? 0 : chain.transitions[i][segments_.back().label]);
      }
      const size_t label = size_t(std::max_element(scores_.begin(), scores_.end()) - scores_.begin());
      if (segments_.empty() && !(scores_[label] > -kInfinity<double>)) break;
      segments_.push_back({best_begin(chain, last, label), last, label});
    }
    std::reverse(segments_.begin(), segments_.end());
    return segments_;
  }

 private:
  size_t best_begin(const SemiChain& chain, size_t last, size_t label) {
    size_t chosen = last;
    double best = -kInfinity<double>;
    for (size_t extra = 0; extra < std::min(last + 1, chain.longest); ++extra) {
      const size_t begin = last - extra;
      chain.score_segment(begin, last, scores_.data());
      const double score = scores_[label] + sweep_.entering[begin][label];
      chosen = score > best ? begin : chosen;
      best = maximum(best, score);
    }
    return chosen;
  }

  SegmentSweep sweep_;
  std::vector<LabelledSegment> segments_;
  std::vector<double> scores_;
};

// Each probability is of a segment with some label. They mean nothing where no segmentation is valid.
class SegmentMarginals {
 public:
  void run(const SemiChain& chain) {
    chain_ = chain;
    forward_.run(chain, SegmentSweep::kForward, log_sum_of_rows);
    backward_.run(chain, SegmentSweep::kBackward, log_sum_of_rows);
    const double* last = forward_.leaving[chain.length - 1];
    const double peak = *std::max_element(last, last + chain.labels);
    double total = 0;
    for (size_t j = 0; j < chain.labels; ++j) total += std::exp(last[j] - peak);
    log_z_ = peak + std::log(total);
  }

  double begins_at(size_t t, size_t label) const {
    return probability(forward_.entering[t][label] + backward_.leaving[t][label]);
  }

  double ends_at(size_t t, size_t label) const {
    return probability(forward_.leaving[t][label] + backward_.entering[t][label]);
  }

  // That it begins at t > 0, after one with the previous label.
  double follows_at(size_t t, size_t previous, size_t label) const {
    return probability(forward_.leaving[t - 1][previous] + chain_.transitions[previous][label] +
                       backward_.leaving[t][label]);
  }

  // For each label, that it spans exactly these tokens. The next call overwrites them.
  const std::vector<double>& spans(size_t begin, size_t last) {
    spans_.resize(chain_.labels);
    chain_.score_segment(begin, last, spans_.data());
    for (size_t j = 0; j < chain_.labels; ++j) {
      spans_[j] = probability(forward_.entering[begin][j] + spans_[j] + backward_.entering[last][j]);
    }
    return spans_;
  }

 private:
  double probability(double score) const { return std::exp(score - log_z_); }

  SemiChain chain_{};
  SegmentSweep forward_;
  SegmentSweep backward_;
  double log_z_ = 0;
  std::vector<double> spans_;
};

}  // namespace jcrf
