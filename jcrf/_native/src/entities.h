// Entities and their exact probabilities.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "forward_backward.h"

namespace jcrf {

constexpr int32_t kNoType = -1;

// The tokens [begin, end) of a sequence.
struct Entity {
  size_t begin;
  size_t end;
  int32_t type;
  double probability;
};

// The order in which candidates are taken. Of equals, the earlier comes first.
inline bool is_likelier(const Entity& a, const Entity& b) {
  return std::tie(b.probability, a.begin, a.end, a.type) < std::tie(a.probability, b.begin, b.end, b.type);
}

// How labels spell entities.
struct Spelling {
  std::vector<int32_t> type_of;                // for each label, or kNoType
  std::vector<std::vector<size_t>> labels_of;  // for each type
  std::vector<bool> merges;  // for each type, whether its labels could not tell two entities that touch from one
  Matrix<double> apart;      // [previous][next]: 0 where the two lie in one entity, and else 1

  int32_t types() const { return int32_t(labels_of.size()); }
  bool joins(size_t previous, size_t next) const { return apart[previous][next] == 0; }

  // The sum over a type's labels.
  double total(const double* probabilities, int32_t type) const {
    double sum = 0;
    for (const size_t label : labels_of[type]) sum += probabilities[label];
    return sum;
  }
};

// Of two candidates that overlap, the likelier stays. So too of two that touch and would merge. The rest are sorted.
inline void keep_likeliest(std::vector<Entity>& entities, size_t length, const Spelling& spelling) {
  if (entities.size() < 2) return;
  std::sort(entities.begin(), entities.end(), is_likelier);
  std::vector<int32_t> padded_types(length + 2, kNoType);
  int32_t* types = padded_types.data() + 1;
  size_t kept = 0;
  for (const Entity& entity : entities) {
    int32_t* begin = types + entity.begin;
    int32_t* end = types + entity.end;
    const bool overlaps = std::any_of(begin, end, [](int32_t type) { return type != kNoType; });
    if (overlaps || (spelling.merges[entity.type] && (begin[-1] == entity.type || *end == entity.type))) continue;
    std::fill(begin, end, entity.type);
    entities[kept++] = entity;
  }
  entities.resize(kept);
  std::sort(entities.begin(), entities.end(), [](const Entity& a, const Entity& b) { return a.begin < b.begin; });
}

// Given the tokens, labels are a Markov chain, with p(j | i) = p(i, j) / p(i) at each step. So an entity's probability
// grows from its first token to its last by sums and products of marginals, and no cancellation can spoil it.
class ChainEntities {
 public:
  // Appends the entities that a path spells.
  template <class Label>
  void of_path(const Chain<double>& chain, const Spelling& spelling, const Label* path, std::vector<Entity>& entities) {
    const auto is_entity = [&](Label label) { return spelling.type_of[label] != kNoType; };
    if (std::none_of(path, path + chain.length, is_entity)) return;
    start(chain, spelling);
    for (size_t begin = 0; begin < length_; ++begin) {
      if (!is_entity(path[begin])) continue;
      open(begin, spelling.type_of[path[begin]]);
      while (run_.end < length_ && spelling.joins(path[run_.end - 1], path[run_.end])) extend();
      entities.push_back(closed());
      begin = run_.end - 1;
    }
  }

  // Appends all that are at least so likely. Runs that hold the same token exclude each other, so they are few.
  void at_least(const Chain<double>& chain, const Spelling& spelling, double least, std::vector<Entity>& entities) {
    const double floor = least * (1 - 1e-9);  // room for rounding
    start(chain, spelling);
    for (size_t begin = 0; begin < length_; ++begin) {
      for (int32_t type = 0; type < spelling.types(); ++type) {
        if (!(spelling.total(sums_.marginals()[begin], type) >= floor)) continue;
        for (open(begin, type); spelling.total(mass_.data(), type) >= floor; extend()) {
          if (const Entity entity = closed(); entity.probability >= least) entities.push_back(entity);
          if (run_.end == length_) break;
        }
      }
    }
  }

  // Runs forward-backward on a chain. The methods above do so themselves.
  void start(const Chain<double>& chain, const Spelling& spelling) {
    spelling_ = &spelling;
    mass_.resize(chain.labels);
    next_mass_.resize(chain.labels);
    sums_.run(chain);
    length_ = chain.length;
    pairs_position_ = 0;
  }

  // That of exactly this span and type, in the chain that was started last.
  double probability_of(const Entity& entity) {
    open(entity.begin, entity.type);
    while (run_.end < entity.end) extend();
    return closed().probability;
  }

 private:
  // p(y_{t-1} = i, y_t = j), as [i][j].
  Rows<const double> pairs_into(size_t t) {
    if (t != pairs_position_) pairs_ = sums_.pair_marginals(t);
    pairs_position_ = t;
    return pairs_;
  }

  // p(the run so far | its last label).
  double share(size_t label) const {
    const double marginal = sums_.marginals()[run_.end - 1][label];
    return marginal > 0 ? mass_[label] / marginal : 0;
  }

  // Begins a run of one token, which no token before it joins.
  void open(size_t begin, int32_t type) {
    run_ = {begin, begin + 1, type, 0};
    for (const size_t j : spelling_->labels_of[type]) {
      double mass = sums_.marginals()[begin][j];
      if (begin > 0) {
        const Rows<const double> pairs = pairs_into(begin);
        mass = 0;
        for (size_t i = 0; i < mass_.size(); ++i) mass += pairs[i][j] * spelling_->apart[i][j];
      }
      mass_[j] = mass;
    }
  }

  // Joins the next token to the run.
  void extend() {
    const Rows<const double> pairs = pairs_into(run_.end);
    const std::vector<size_t>& labels = spelling_->labels_of[run_.type];
    for (const size_t j : labels) next_mass_[j] = 0;
    for (const size_t i : labels) {
      const double before = share(i);
      for (const size_t j : labels) next_mass_[j] += spelling_->joins(i, j) ? before * pairs[i][j] : 0;
    }
    mass_.swap(next_mass_);
    ++run_.end;
  }

  // The run as an entity, which the next token does not join.
  Entity closed() {
    Entity entity = run_;
    for (const size_t i : spelling_->labels_of[run_.type]) {
      entity.probability += run_.end == length_ ? mass_[i] : share(i) * leaving(i);
    }
    entity.probability = std::min(entity.probability, 1.0);
    return entity;
  }

  // p(the run's last token has this label, and the next token does not join it).
  double leaving(size_t label) {
    const Rows<const double> pairs = pairs_into(run_.end);
    Vector<double> sum{};
    for_each_vector<double>(pairs.width,
                            [&](size_t j) { sum += load(pairs[label] + j) * load(spelling_->apart[label] + j); });
    return sum_of_lanes<double>(sum);
  }

  const Spelling* spelling_ = nullptr;
  ForwardBackward<double> sums_;
  size_t length_ = 0;
  Rows<const double> pairs_;
  size_t pairs_position_ = 0;
  Entity run_{};
  std::vector<double> mass_;  // for each label of the run's type: p(the run so far, and that label at its last token)
  std::vector<double> next_mass_;
};

}  // namespace jcrf
