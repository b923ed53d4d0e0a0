// One row of a `jcrf.chain.Chain`, as users give it: unpadded, with a mask, and perhaps of several sequences.
#pragma once

#include <vector>

#include "forward_backward.h"
#include "viterbi.h"

namespace jcrf {

// In the order of `Task` in Python's `chain._native`.
enum class Task { kLogPartition, kLogProb, kViterbi };

// A row's scores, or the derivatives by them. Those that it lacks are null.
template <class Element>
struct RowScores {
  Element* emissions;    // [length, labels]
  Element* transitions;  // [labels, labels]
  Element* start;        // [labels]
  Element* end;          // [labels]
  Element* steps;        // [length - 1, labels, labels]
};

template <class Source>
struct LayerRow {
  size_t length;
  size_t labels;
  RowScores<const Source> scores;
  const uint8_t* mask;  // 0 or 1, and anything else is a mistake
  const uint32_t* ids;  // [length, id_words]
  size_t id_words;
  const int32_t* gold;  // negative where unknown
  int32_t* path;
  RowScores<Source> gradient;

  bool is_kept(size_t t) const { return !mask || mask[t]; }
  bool share_id(size_t s, size_t t) const {
    return !ids || std::equal(ids + s * id_words, ids + (s + 1) * id_words, ids + t * id_words);
  }
};

// Each thread keeps one. It reads and writes arrays of Source, and computes in Real.
template <class Source, class Real>
class Layer {
 public:
  // The row's value: the sum over its sequences. Writes its path and its gradient, if it has room for them.
  double run(Task task, const LayerRow<Source>& row) {
    row_ = row;
    read_transitions();
    clear_results(0);
    if (row.gradient.transitions) transition_counts_.assign(row.labels, width(), 0);
    double total = 0;
    for (size_t next = 0; find_sequence(next);) total += run_sequence(task);
    if (!std::isfinite(total)) {
      clear_results(std::isnan(total) ? Source(total) : 0);
      return total;
    }
    for (size_t i = 0; row.gradient.transitions && i < row.labels; ++i) {
      std::copy_n(transition_counts_[i], row.labels, row.gradient.transitions + i * row.labels);
    }
    return task == Task::kLogProb ? std::min(total, 0.0) : total;  // rounding must not give a probability above 1
  }

 private:
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  // An emission beyond this would round its neighbours away, which matters if no valid path can use it.
  static constexpr Real kHuge = 256;

  size_t width() const { return padded<Real>(row_.labels); }
  size_t length() const { return positions_.size(); }
  Chain<Real> chain() const { return {length(), row_.labels, emissions_, &transitions_, steps_}; }

  // Whether none is NaN or +inf.
  static bool are_scores(const Source* scores, size_t count) {
    int are_all = 1;
    for (size_t i = 0; scores && i < count; ++i) are_all &= scores[i] < kInfinity<Source>;
    return are_all;
  }

  void read_transitions() {
    if (row_.scores.transitions == transitions_source_) return;  // a batch usually shares them
    transitions_source_ = row_.scores.transitions;
    transitions_ = Transitions<Real>(transitions_source_, row_.labels);
    transitions_are_scores_ = are_scores(transitions_source_, row_.labels * row_.labels);
  }

  void clear_results(Source derivative) const {
    const auto fill = [&](Source* target, size_t count) {
      if (target) std::fill_n(target, count, derivative);
    };
    fill(row_.gradient.emissions, row_.length * row_.labels);
    fill(row_.gradient.transitions, row_.labels * row_.labels);
    fill(row_.gradient.start, row_.labels);
    fill(row_.gradient.end, row_.labels);
    fill(row_.gradient.steps, (row_.length - 1) * row_.labels * row_.labels);
    if (row_.path) std::fill_n(row_.path, row_.length, -1);
  }

  // Lists the kept positions of the first sequence from `next` on, and moves `next` past it.
  bool find_sequence(size_t& next) {
    positions_.clear();
    for (; next < row_.length; ++next) {
      if (!row_.is_kept(next)) continue;
      if (!positions_.empty() && !row_.share_id(positions_[0], next)) break;
      positions_.push_back(next);
    }
    return !positions_.empty();
  }

  double run_sequence(Task task) {
    if (!read_labels_and_steps()) return kNan;
    const double shift = read_emissions(false);
    if (std::isnan(shift)) return kNan;
    if (row_.gradient.emissions) emission_counts_.assign(length(), width(), 0);
    if (row_.gradient.steps) step_counts_.assign(length(), row_.labels * width(), 0);
    const double value = task == Task::kViterbi        ? shift + best_path()
                         : task == Task::kLogPartition ? shift + log_partition(1)
                                                       : log_prob(shift);
    if (row_.gradient.emissions) write_gradient();
    return value;
  }

  // Returns false if the mask, a label or a score of a step is not valid.
  bool read_labels_and_steps() {
    const size_t labels = row_.labels;
    bool is_valid = length() == 1 || transitions_are_scores_;
    path_.resize(length());
    if (row_.scores.steps) steps_.assign(length(), labels * width(), 0);
    for (size_t t = 0; t < length(); ++t) {
      const size_t position = positions_[t];
      path_[t] = row_.gold ? row_.gold[position] : -1;
      is_valid &= path_[t] < int32_t(labels) && (!row_.mask || row_.mask[position] == 1);
      if (!row_.scores.steps || t == 0) continue;
      const Source* table = row_.scores.steps + (position - 1) * labels * labels;
      is_valid &= are_scores(table, labels * labels);
      for (size_t i = 0; i < labels; ++i) std::copy_n(table + i * labels, labels, steps_[t] + i * width());
    }
    return is_valid && are_scores(row_.scores.start, labels) && are_scores(row_.scores.end, labels);
  }

  // Makes the chain's emissions, with start and end, and if `clamped` only for the labels that agree with the gold
  // ones. Returns what it takes out of every path's score, or NaN if an emission is not valid.
  double read_emissions(bool clamped) {
    const size_t labels = row_.labels;
    emissions_.assign(length(), width(), -kInfinity<Real>);
    for (size_t t = 0; t < length(); ++t) {
      const Source* source = row_.scores.emissions + positions_[t] * labels;
      if (clamped && path_[t] >= 0) {
        emissions_[t][path_[t]] = source[path_[t]];
      } else {
        std::copy_n(source, labels, emissions_[t]);
      }
    }
    const Real largest = largest_emission();
    if (largest == kInfinity<Real>) return kNan;
    if (largest > kHuge) prune();
    return add_boundary(row_.scores.start, emissions_[0]) + add_boundary(row_.scores.end, emissions_[length() - 1]);
  }

  // The greatest magnitude, where -inf counts as 0 and NaN as +inf.
  Real largest_emission() const {
    Vector<Real> largest{};
    for_each_vector<Real>(length() * width(), [&](size_t j) {
      const Vector<Real> score = load(emissions_.data + j);
      const Vector<Real> magnitude = score < kInfinity<Real> ? maximum(score, -score) : broadcast(kInfinity<Real>);
      largest = maximum(largest, score == -kInfinity<Real> ? Vector<Real>{} : magnitude);
    });
    return maximum_of_lanes<Real>(largest);
  }

  // Forbids every label that lies on no valid path, which leaves the distribution as it is.
  void prune() {
    const Chain<Real> scores = chain();
    const auto keep_only = [&](size_t t, auto is_usable) {
      for (size_t j = 0; j < row_.labels; ++j) {
        if (!is_usable(j)) emissions_[t][j] = -kInfinity<Real>;
      }
    };
    const auto any_label = [&](size_t t, auto step_score) {
      for (size_t j = 0; j < row_.labels; ++j) {
        if (emissions_[t][j] > -kInfinity<Real> && step_score(j) > -kInfinity<Real>) return true;
      }
      return false;
    };
    keep_only(0, [&](size_t j) { return !row_.scores.start || row_.scores.start[j] > -kInfinity<Source>; });
    for (size_t t = 1; t < length(); ++t) {
      keep_only(t, [&](size_t j) { return any_label(t - 1, [&](size_t i) { return scores.step_score(t, i, j); }); });
    }
    keep_only(length() - 1, [&](size_t j) { return !row_.scores.end || row_.scores.end[j] > -kInfinity<Source>; });
    for (size_t t = length() - 1; t > 0; --t) {
      keep_only(t - 1, [&](size_t i) { return any_label(t, [&](size_t j) { return scores.step_score(t, i, j); }); });
    }
  }

  // Adds start or end scores to a position's emissions, and returns the peak that it takes out of the sums.
  double add_boundary(const Source* boundary, Real* emissions) const {
    if (!boundary) return 0;
    double peak = -kInfinity<double>;
    for (size_t j = 0; j < row_.labels; ++j) peak = std::max(peak, double{emissions[j]} + boundary[j]);
    if (peak == -kInfinity<double>) peak = 0;
    for (size_t j = 0; j < row_.labels; ++j) emissions[j] = Real(double{emissions[j]} + boundary[j] - peak);
    return peak;
  }

  ChainGradient<Real> counts() const { return {emission_counts_, transition_counts_, step_counts_}; }

  double log_partition(Real weight) {
    const double log_z = sums_.run(chain());
    if (row_.gradient.emissions) sums_.add_gradient(weight, counts());
    return log_z;
  }

  double log_prob(double shift) {
    const double log_z = log_partition(-1);
    if (log_z == -kInfinity<double>) return log_z;
    if (std::any_of(path_.begin(), path_.end(), [](int32_t label) { return label < 0; })) {
      const double clamped_shift = read_emissions(true);
      return (clamped_shift - shift) + (log_partition(1) - log_z);
    }
    if (row_.gradient.emissions) counts().add_path(path_.data(), length(), 1);
    return chain().score(path_.data()) - log_z;
  }

  double best_path() {
    const double score = viterbi_.run(chain(), path_.data());
    for (size_t t = 0; t < length(); ++t) row_.path[positions_[t]] = path_[t];
    if (row_.gradient.emissions) counts().add_path(path_.data(), length(), 1);
    return score;
  }

  // All but that of the transitions, which is written once for the row.
  void write_gradient() const {
    const size_t labels = row_.labels;
    const RowScores<Source>& gradient = row_.gradient;
    for (size_t j = 0; gradient.start && j < labels; ++j) gradient.start[j] += Source(emission_counts_[0][j]);
    for (size_t j = 0; gradient.end && j < labels; ++j) gradient.end[j] += Source(emission_counts_[length() - 1][j]);
    for (size_t t = 0; t < length(); ++t) {
      std::copy_n(emission_counts_[t], labels, gradient.emissions + positions_[t] * labels);
      for (size_t i = 0; gradient.steps && t > 0 && i < labels; ++i) {
        std::copy_n(step_counts_[t] + i * width(), labels,
                    gradient.steps + ((positions_[t] - 1) * labels + i) * labels);
      }
    }
  }

  LayerRow<Source> row_{};
  const Source* transitions_source_ = nullptr;
  Transitions<Real> transitions_;
  bool transitions_are_scores_ = true;
  Matrix<double> transition_counts_;

  // Of the sequence at hand.
  std::vector<size_t> positions_;
  std::vector<int32_t> path_;  // the gold labels, or the best ones
  Matrix<Real> emissions_;
  Matrix<Real> steps_;  // like `step_counts_`, it has no data unless the rows need it
  Matrix<Real> emission_counts_;
  Matrix<Real> step_counts_;

  ForwardBackward<Real> sums_;
  Viterbi<Real> viterbi_;
};

}  // namespace jcrf
