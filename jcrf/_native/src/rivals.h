// The rivals of a chain's best path: the k best paths, and the best that differs from it at one position.
#pragma once

#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "viterbi.h"

namespace jcrf {

using Path = std::vector<int32_t>;

class Rivals {
 public:
  // The chain must have a valid path, and outlive this.
  explicit Rivals(const Chain<double>& chain) : chain_(chain), best_(chain.length) {
    viterbi_.run(chain, best_.data());
  }

  // Best first; fewer where fewer are valid. Each is an earlier one that turns off at a position before that one's own
  // turn, and takes the best prefix from there (Lawler, 1972).
  std::vector<Path> k_best(size_t k) const {
    std::vector<Path> paths{best_};
    std::set<Turn> waiting;
    Turn last{0, 0, chain_.length, 0};
    while (paths.size() < k) {
      const size_t wanted = k - paths.size();
      const Path& path = paths.back();
      for (size_t t = 0; t < last.position; ++t) {
        const double own = prefix_score(path, t, size_t(path[t]));
        for (size_t label = 0; label < chain_.labels; ++label) {
          const double loss = last.loss + std::max(own - prefix_score(path, t, label), 0.0);
          const double limit = waiting.size() < wanted ? kInfinity<double> : waiting.rbegin()->loss;
          if (int32_t(label) == path[t] || !(loss < limit)) continue;
          waiting.insert({loss, paths.size() - 1, t, label});
          if (waiting.size() > wanted) waiting.erase(std::prev(waiting.end()));
        }
      }
      if (waiting.empty()) break;
      last = waiting.extract(waiting.begin()).value();
      Path next = paths[last.parent];
      divert_back(next, last.position, last.label);
      paths.push_back(std::move(next));
    }
    return paths;
  }

  // The best path that enters a position by one of the pairs only[previous][label]. At position 0 that has one row.
  std::optional<Path> best_through(size_t position, Rows<const bool> only) {
    if (!suffixes_) find_suffixes();
    double best = -kInfinity<double>;
    size_t best_previous = 0;
    size_t best_label = 0;
    for (size_t i = 0; i < (position ? chain_.labels : 1); ++i) {
      const double before = position ? viterbi_.best_prefixes()[position - 1][i] : 0;
      for (size_t j = 0; j < chain_.labels; ++j) {
        const double score = before + suffix_score(position, i, j);
        if (only[i][j] && score > best) std::tie(best, best_previous, best_label) = std::tie(score, i, j);
      }
    }
    if (best == -kInfinity<double>) return std::nullopt;
    Path path = best_;
    divert_on(path, position, best_label);
    if (position) divert_back(path, position - 1, best_previous);
    return path;
  }

 private:
  struct Turn {
    double loss;  // against the best path
    size_t parent;
    size_t position;
    size_t label;

    bool operator<(const Turn& other) const {
      return std::tie(loss, parent, position, label) < std::tie(other.loss, other.parent, other.position, other.label);
    }
  };

  template <class Score>
  int32_t best_label(Score score) const {
    size_t best = 0;
    for (size_t label = 1; label < chain_.labels; ++label) best = score(label) > score(best) ? label : best;
    return int32_t(best);
  }

  // Of the best prefix that has this label at t, and then joins the path. Like the next, it lacks a constant for t.
  double prefix_score(const Path& path, size_t t, size_t label) const {
    const double step = t + 1 < chain_.length ? chain_.step_score(t + 1, label, size_t(path[t + 1])) : 0;
    return viterbi_.best_prefixes()[t][label] + step;
  }

  // Of the best suffix that begins with this step into t.
  double suffix_score(size_t t, size_t previous, size_t label) const {
    return (t ? chain_.step_score(t, previous, label) : 0) + chain_.emissions[t][label] + suffixes_[t][label];
  }

  // Puts a label at t, and the best prefix before it. Where that meets the path's own, which is a best one, it can
  // stop.
  void divert_back(Path& path, size_t t, size_t label) const {
    for (int32_t next = int32_t(label); next != path[t];) {
      path[t] = next;
      if (t-- == 0) break;
      next = best_label([&](size_t i) { return prefix_score(path, t, i); });
    }
  }

  // The same with the best suffix after it.
  void divert_on(Path& path, size_t t, size_t label) const {
    for (int32_t next = int32_t(label); next != path[t];) {
      path[t] = next;
      if (++t == chain_.length) break;
      next = best_label([&](size_t j) { return suffix_score(t, size_t(path[t - 1]), j); });
    }
  }

  void find_suffixes() {
    suffixes_.assign(chain_.length, chain_.labels, 0);
    for (size_t t = chain_.length - 1; t > 0; --t) {
      double* before = suffixes_[t - 1];
      for (size_t i = 0; i < chain_.labels; ++i) {
        before[i] = -kInfinity<double>;
        for (size_t j = 0; j < chain_.labels; ++j) before[i] = maximum(before[i], suffix_score(t, i, j));
      }
      const double peak = *std::max_element(before, before + chain_.labels);
      for (size_t i = 0; i < chain_.labels; ++i) before[i] -= peak;
    }
  }

  Chain<double> chain_;
  Viterbi<double> viterbi_;
  Path best_;
  Matrix<double> suffixes_;  // [t][j]: the score of the best suffix after label j
};

}  // namespace jcrf
