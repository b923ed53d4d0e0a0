// Entities that may lie inside each other, from independent chains: one for each layer of the nesting.
#pragma once

#include "entities.h"

namespace jcrf {

// Layers propose entities, and `keep` chooses among them. An entity's probability is that some layer has it.
class NestedEntities {
 public:
  // Proposes the entities that one layer's path spells.
  void propose_path(size_t layer, const Chain<double>& chain, const Spelling& spelling, const int64_t* path) {
    finder_.of_path(chain, spelling, path, found_);
    take_found(layer);
  }

  // Proposes those that are at least so likely in one layer.
  void propose_likely(size_t layer, const Chain<double>& chain, const Spelling& spelling, double least) {
    finder_.at_least(chain, spelling, least, found_);
    take_found(layer);
  }

  // Appends the proposals that are at least so likely, each before those inside it, and forgets the rest.
  // Of two that cross, or that overlap and belong to one layer, the likelier stays.
  void keep(const std::vector<Chain<double>>& layers, const Spelling& spelling, double least,
            std::vector<Entity>& kept) {
    if (proposals_.empty()) return;
    merge_duplicates();
    combine_probabilities(layers, spelling);
    std::sort(proposals_.begin(), proposals_.end(), is_likelier);
    holders_.assign(layers.size(), std::vector<const Entity*>(layers[0].length, nullptr));
    for (const Proposal& each : proposals_) {
      if (!(each.probability >= least) || clashes(each, spelling)) continue;
      std::fill_n(holders_[each.layer].data() + each.begin, each.end - each.begin, &each);
      kept.push_back(each);
    }
    std::sort(kept.begin(), kept.end(), [](const Entity& a, const Entity& b) {
      return std::tie(a.begin, b.end, a.type) < std::tie(b.begin, a.end, b.type);
    });
    proposals_.clear();
  }

 private:
  struct Proposal : Entity {
    size_t layer;
  };

  void take_found(size_t layer) {
    for (const Entity& entity : found_) proposals_.push_back({entity, layer});
    found_.clear();
  }

  // An entity that several layers propose belongs to the one in which it is likeliest.
  void merge_duplicates() {
    std::sort(proposals_.begin(), proposals_.end(), [](const Proposal& a, const Proposal& b) {
      return std::tie(a.begin, a.end, a.type, b.probability, a.layer) <
             std::tie(b.begin, b.end, b.type, a.probability, b.layer);
    });
    const auto is_same = [](const Proposal& a, const Proposal& b) {
      return std::tie(a.begin, a.end, a.type) == std::tie(b.begin, b.end, b.type);
    };
    proposals_.erase(std::unique(proposals_.begin(), proposals_.end(), is_same), proposals_.end());
  }

  // From the probability in an entity's own layer to 1 - prod(1 - p) over all the layers.
  void combine_probabilities(const std::vector<Chain<double>>& layers, const Spelling& spelling) {
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      const auto is_foreign = [&](const Proposal& each) { return each.layer != layer; };
      if (std::none_of(proposals_.begin(), proposals_.end(), is_foreign)) continue;
      finder_.start(layers[layer], spelling);
      for (Proposal& each : proposals_) {
        if (is_foreign(each)) each.probability += (1 - each.probability) * finder_.probability_of(each);
      }
    }
  }

  bool clashes(const Proposal& each, const Spelling& spelling) const {
    const std::vector<const Entity*>& own = holders_[each.layer];
    if (std::any_of(own.data() + each.begin, own.data() + each.end, [](const Entity* other) { return other; })) {
      return true;
    }
    const auto has_its_type = [&](size_t t) { return t < own.size() && own[t] && own[t]->type == each.type; };
    if (spelling.merges[each.type] && (has_its_type(each.begin - 1) || has_its_type(each.end))) return true;
    return std::any_of(holders_.begin(), holders_.end(), [&](const std::vector<const Entity*>& holder) {
      const Entity* left = holder[each.begin];
      const Entity* right = holder[each.end - 1];
      return (left && left->begin < each.begin && left->end < each.end) ||
             (right && right->begin > each.begin && right->end > each.end);
    });
  }

  ChainEntities finder_;
  std::vector<Entity> found_;
  std::vector<Proposal> proposals_;
  std::vector<std::vector<const Entity*>> holders_;  // [layer][token]: the kept entity that holds it, or null
};

}  // namespace jcrf
