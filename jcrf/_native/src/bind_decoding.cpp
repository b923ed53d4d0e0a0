// The decoders for Python, over sequences that lie end to end. `tagging.pyi` describes the classes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "found_entities.h"
#include "nested_entities.h"
#include "numpy_arrays.h"
#include "rivals.h"
#include "segment_decoding.h"

namespace jcrf {

namespace {

void make_spelling(Spelling* self, const std::vector<int32_t>& type_of, const Input<bool, 2>& joins,
                   const std::vector<bool>& merges) {
  const size_t labels = type_of.size();
  require(has_shape(joins, {labels, labels}), "joins needs an entry for each pair of labels");
  Spelling spelling{type_of, std::vector<std::vector<size_t>>(merges.size()), merges, {}};
  spelling.apart.assign(labels, padded<double>(labels), 0);
  for (size_t i = 0; i < labels; ++i) {
    if (type_of[i] != kNoType) spelling.labels_of.at(size_t(type_of[i])).push_back(i);
    for (size_t j = 0; j < labels; ++j) spelling.apart[i][j] = !joins(i, j);
  }
  new (self) Spelling(std::move(spelling));
}

void check_spelling(const Spelling& spelling, size_t labels) {
  require(spelling.type_of.size() == labels, "the spelling is of other labels");
}

// Row t of a sparse matrix, in CSR form, weighs the tables whose sum is added to the step into token t.
struct Steps {
  Input<int64_t> bounds;
  Input<int32_t> ids;
  Input<double> values;
  Reals tables;
};

void make_steps(Steps* self, Input<int64_t> bounds, Input<int32_t> ids, Input<double> values, const Reals& tables) {
  require(bounds.size() > 0 && size_t(bounds(bounds.size() - 1)) <= std::min(ids.size(), values.size()),
          "the steps' matrix is cut off");
  require(tables.ndim() == 3, "the steps' tables need three axes");
  require(are_indices(ids, tables.shape(0)), "a step has no table");
  new (self) Steps{std::move(bounds), std::move(ids), std::move(values), checked(tables)};
}

// The scores that all the chains of a model share.
struct Moves {
  Transitions<double> transitions;
  std::vector<double> start;
  std::vector<double> end;
};

void make_moves(Moves* self, const Input<double, 2>& transitions, const Input<double>& start,
                const Input<double>& end) {
  const size_t labels = start.size();
  require(labels > 0 && has_shape(transitions, {labels, labels}) && has_shape(end, {labels}),
          "the moves do not fit the labels");
  new (self)
      Moves{{transitions.data(), labels}, {start.data(), start.data() + labels}, {end.data(), end.data() + labels}};
}

class Chains {
 public:
  Chains(const Input<int64_t>& lengths, const Reals& emissions, const Moves& moves, std::optional<Steps> steps)
      : bounds_(bounds_of(lengths)),
        labels_(moves.start.size()),
        emissions_(checked(emissions)),
        moves_(moves),
        steps_(std::move(steps)) {
    require(has_shape(emissions, {tokens(), labels_}), "the emissions do not fit the tokens and the labels");
    require(!steps_ || (has_shape(steps_->bounds, {tokens() + 1}) &&
                        has_shape(steps_->tables, {steps_->tables.shape(0), labels_, labels_})),
            "the steps do not fit the tokens and the labels");
  }

  nb::object best_path() const {
    const NewArray<int64_t> path(tokens());
    for_each_chain<Viterbi<double>>([&](auto& viterbi, size_t sequence, const Chain<double>& chain) {
      int64_t* own = path.data + bounds_[sequence];
      if (!(viterbi.run(chain, own) > -kInfinity<double>)) std::fill_n(own, chain.length, -1);
    });
    return path.object;
  }

  std::vector<double> log_partitions() const {
    std::vector<double> log_z(bounds_.size() - 1, 0);
    for_each_chain<ForwardBackward<double>>(
        [&](auto& sums, size_t sequence, const Chain<double>& chain) { log_z[sequence] = sums.run(chain); });
    return log_z;
  }

  nb::object marginals() const {
    const NewArray<double> table(tokens(), labels_);
    for_each_chain<ForwardBackward<double>>([&](auto& sums, size_t sequence, const Chain<double>& chain) {
      const Rows<double> rows{table.data + bounds_[sequence] * labels_, labels_};
      sums.run(chain);
      for (size_t t = 0; t < chain.length; ++t) {
        for (size_t j = 0; j < labels_; ++j) rows[t][j] = std::min(sums.marginals()[t][j], 1.0);
      }
    });
    return table.object;
  }

  nb::object entered(const Input<bool, 2>& only) const {
    require(has_shape(only, {labels_, labels_}), "only needs an entry for each pair of labels");
    const NewArray<double> table(tokens(), labels_);
    for_each_chain<ForwardBackward<double>>([&](auto& sums, size_t sequence, const Chain<double>& chain) {
      const Rows<double> rows{table.data + bounds_[sequence] * labels_, labels_};
      sums.run(chain);
      std::fill_n(rows.data, chain.length * labels_, 0);
      for (size_t t = 1; t < chain.length; ++t) {
        const Rows<const double> pairs = sums.pair_marginals(t);
        for (size_t i = 0; i < labels_; ++i) {
          for (size_t j = 0; j < labels_; ++j) rows[t][j] += only(i, j) * pairs[i][j];
        }
      }
    });
    return table.object;
  }

  FoundEntities entities_of(const Input<int64_t>& path, const Spelling& spelling) const {
    check_path(path, tokens());
    check_spelling(spelling, labels_);
    FoundEntities found(bounds_);
    for_each_chain<ChainEntities>([&](auto& finder, size_t sequence, const Chain<double>& chain) {
      finder.of_path(chain, spelling, path.data() + bounds_[sequence], found[sequence]);
    });
    return found;
  }

  FoundEntities likely_entities(double least, const Spelling& spelling) const {
    check_spelling(spelling, labels_);
    FoundEntities found(bounds_);
    for_each_chain<ChainEntities>([&](auto& finder, size_t sequence, const Chain<double>& chain) {
      finder.at_least(chain, spelling, least, found[sequence]);
      keep_likeliest(found[sequence], chain.length, spelling);
    });
    return found;
  }

  // Where a sequence's padded scores lie.
  struct Buffers {
    Matrix<double> emissions;
    Matrix<double> steps;
  };

  Chain<double> load_chain(size_t sequence, Buffers& buffers) const {
    const size_t first = bounds_.at(sequence);
    const size_t length = bounds_.at(sequence + 1) - first;
    require(length > 0, "the sequence is empty");
    with_numbers(emissions_, [&](const auto* numbers) {
      buffers.emissions.assign(numbers + first * labels_, length, labels_, -kInfinity<double>);
    });
    for (size_t j = 0; j < labels_; ++j) {
      buffers.emissions[0][j] += moves_.start[j];
      buffers.emissions[length - 1][j] += moves_.end[j];
    }
    if (steps_) load_steps(first, length, buffers.steps);
    return {length, labels_, buffers.emissions, &moves_.transitions, buffers.steps};
  }

  void check_path(const Input<int64_t>& path, size_t length) const {
    require(path.size() == length && are_indices(path, labels_), "the path does not fit");
  }

 private:
  friend class Layers;

  size_t tokens() const { return bounds_.back(); }

  // Calls visit(a thread's decoder, sequence, its chain), with the GIL released.
  template <class Decoder, class Visit>
  void for_each_chain(Visit visit) const {
    const nb::gil_scoped_release unlocked;
    for_each_sequence<std::pair<Decoder, Buffers>>(bounds_, [&](auto& workspace, size_t sequence) {
      visit(workspace.first, sequence, load_chain(sequence, workspace.second));
    });
  }

  void load_steps(size_t first, size_t length, Matrix<double>& steps) const {
    const size_t width = padded<double>(labels_);
    steps.assign(length, labels_ * width, 0);
    with_numbers(steps_->tables, [&](const auto* tables) {
      for (size_t t = 1; t < length; ++t) {
        for (int64_t entry = steps_->bounds(first + t); entry < steps_->bounds(first + t + 1); ++entry) {
          const auto* table = tables + size_t(steps_->ids(entry)) * labels_ * labels_;
          const double value = steps_->values(entry);
          for (size_t i = 0; i < labels_; ++i) {
            for (size_t j = 0; j < labels_; ++j) steps[t][i * width + j] += value * table[i * labels_ + j];
          }
        }
      }
    });
  }

  Bounds bounds_;
  size_t labels_;
  Reals emissions_;
  const Moves& moves_;
  std::optional<Steps> steps_;
};

// Chains on the same tokens and labels, one for each layer of nested entities.
class Layers {
 public:
  explicit Layers(const nb::list& layers) : owners_(layers) {
    for (const nb::handle layer : owners_) layers_.push_back(&nb::cast<const Chains&>(layer));
    const auto fits = [&](const Chains* each) { return each->bounds_ == bounds() && each->labels_ == labels(); };
    require(!layers_.empty() && std::all_of(layers_.begin(), layers_.end(), fits), "the layers do not fit together");
  }

  FoundEntities entities_of(const Input<int64_t, 2>& paths, const Spelling& spelling) const {
    const size_t tokens = bounds().back();
    require(has_shape(paths, {layers_.size(), tokens}) && are_indices(paths, labels()), "the paths do not fit");
    return find(spelling, 0, [&](NestedEntities& nested, size_t layer, size_t sequence, const Chain<double>& chain) {
      nested.propose_path(layer, chain, spelling, paths.data() + layer * tokens + bounds()[sequence]);
    });
  }

  // An entity that is at least so likely has at least its share of that in some layer.
  FoundEntities likely_entities(double least, const Spelling& spelling) const {
    return find(spelling, least, [&](NestedEntities& nested, size_t layer, size_t, const Chain<double>& chain) {
      nested.propose_likely(layer, chain, spelling, least / double(layers_.size()));
    });
  }

 private:
  struct Workspace {
    NestedEntities nested;
    std::vector<Chains::Buffers> buffers;
    std::vector<Chain<double>> chains;
  };

  const Bounds& bounds() const { return layers_[0]->bounds_; }
  size_t labels() const { return layers_[0]->labels_; }

  template <class Propose>
  FoundEntities find(const Spelling& spelling, double least, Propose propose) const {
    check_spelling(spelling, labels());
    FoundEntities found(bounds());
    const nb::gil_scoped_release unlocked;
    for_each_sequence<Workspace>(bounds(), [&](Workspace& own, size_t sequence) {
      own.buffers.resize(layers_.size());
      own.chains.clear();
      for (size_t layer = 0; layer < layers_.size(); ++layer) {
        own.chains.push_back(layers_[layer]->load_chain(sequence, own.buffers[layer]));
        propose(own.nested, layer, sequence, own.chains.back());
      }
      own.nested.keep(own.chains, spelling, least, found[sequence]);
    });
    return found;
  }

  nb::tuple owners_;  // keeps the chains alive
  std::vector<const Chains*> layers_;
};

// The paths of one sequence.
class Paths {
 public:
  Paths(const Chains& chains, size_t sequence)
      : chains_(chains), chain_(chains.load_chain(sequence, buffers_)), rivals_(chain_) {}

  double score(const Input<int64_t>& path) const {
    chains_.check_path(path, chain_.length);
    return chain_.score(path.data());
  }

  nb::tuple k_best(size_t k) const {
    std::vector<Path> paths;
    {
      const nb::gil_scoped_release unlocked;
      paths = rivals_.k_best(k);
    }
    const NewArray<int32_t> table(paths.size(), chain_.length);
    std::vector<double> scores;
    for (const Path& path : paths) {
      std::copy(path.begin(), path.end(), table.data + scores.size() * chain_.length);
      scores.push_back(chain_.score(path.data()));
    }
    return nb::make_tuple(table.object, scores);
  }

  nb::object best_through(size_t position, const Input<bool, 2>& only) {
    require(position < chain_.length && has_shape(only, {chain_.labels, chain_.labels}), "the position does not fit");
    const std::optional<Path> path = rivals_.best_through(position, {only.data(), chain_.labels});
    return path ? to_numpy(*path, path->size()) : nb::none();
  }

 private:
  const Chains& chains_;
  Chains::Buffers buffers_;
  Chain<double> chain_;
  Rivals rivals_;
};

class SemiChains {
 public:
  using Table = Input<double, 2>;

  SemiChains(const Input<int64_t>& lengths, Table transitions, Table opening, Table closing, Table durations,
             Input<int32_t, 3> attributes, Table weights)
      : bounds_(bounds_of(lengths)),
        labels_(transitions.shape(0)),
        transitions_(std::move(transitions)),
        opening_(std::move(opening)),
        closing_(std::move(closing)),
        durations_(std::move(durations)),
        attributes_(std::move(attributes)),
        weights_(std::move(weights)) {
    const size_t longest = durations_.shape(0);
    require(labels_ > 0 && longest > 0 && has_shape(transitions_, {labels_, labels_}) &&
                has_shape(opening_, {tokens(), labels_}) && has_shape(closing_, {tokens(), labels_}) &&
                has_shape(durations_, {longest, labels_}) &&
                has_shape(attributes_, {tokens(), longest, attributes_.shape(2)}) && weights_.shape(1) > 0 &&
                labels_ % weights_.shape(1) == 0,
            "the scores do not fit the tokens and the labels");
    const auto has_weights = [&](int32_t id) { return id < int64_t(weights_.shape(0)); };
    require(std::all_of(attributes_.data(), attributes_.data() + attributes_.size(), has_weights),
            "an attribute has no weights");
  }

  nb::tuple best_segments() const {
    std::vector<int32_t> labels(tokens(), -1);
    std::vector<int32_t> positions(tokens(), 0);
    for_each_chain<SegmentViterbi>([&](auto& viterbi, size_t sequence, const SemiChain& chain) {
      const size_t first = bounds_[sequence];
      for (const LabelledSegment& segment : viterbi.run(chain)) {
        for (size_t t = segment.begin; t <= segment.last; ++t) {
          labels[first + t] = int32_t(segment.label);
          positions[first + t] = int32_t(t - segment.begin);
        }
      }
    });
    return nb::make_tuple(to_numpy(labels, tokens()), to_numpy(positions, tokens()));
  }

  nb::tuple boundaries() const {
    const NewArray<double> begins(tokens(), labels_);
    const NewArray<double> ends(tokens(), labels_);
    for_each_cell([&](const SegmentMarginals& marginals, size_t cell, size_t t, size_t label) {
      begins.data[cell] = marginals.begins_at(t, label);
      ends.data[cell] = marginals.ends_at(t, label);
    });
    return nb::make_tuple(begins.object, ends.object);
  }

  nb::object entered(const Input<bool, 2>& only) const {
    require(has_shape(only, {labels_, labels_}), "only needs an entry for each pair of labels");
    const NewArray<double> table(tokens(), labels_);
    for_each_cell([&](const SegmentMarginals& marginals, size_t cell, size_t t, size_t label) {
      table.data[cell] = 0;
      for (size_t i = 0; i < labels_ && t > 0; ++i) {
        if (only(i, label)) table.data[cell] += marginals.follows_at(t, i, label);
      }
    });
    return table.object;
  }

  FoundEntities best_entities(const Spelling& spelling) const {
    check_spelling(spelling, labels_);
    FoundEntities found(bounds_);
    using Decoders = std::pair<SegmentViterbi, SegmentMarginals>;
    for_each_chain<Decoders>([&](Decoders& decoders, size_t sequence, const SemiChain& chain) {
      auto& [viterbi, marginals] = decoders;
      marginals.run(chain);
      for (const auto& [begin, last, label] : viterbi.run(chain)) {
        const int32_t type = spelling.type_of[label];
        if (type == kNoType) continue;
        const double probability = spelling.total(marginals.spans(begin, last).data(), type);
        found[sequence].push_back({begin, last + 1, type, std::min(probability, 1.0)});
      }
    });
    return found;
  }

  FoundEntities likely_entities(double least, const Spelling& spelling) const {
    check_spelling(spelling, labels_);
    FoundEntities found(bounds_);
    for_each_chain<SegmentMarginals>([&](auto& marginals, size_t sequence, const SemiChain& chain) {
      marginals.run(chain);
      for (size_t begin = 0; begin < chain.length; ++begin) {
        for (size_t last = begin; last < std::min(chain.length, begin + chain.longest); ++last) {
          const std::vector<double>& by_label = marginals.spans(begin, last);
          for (int32_t type = 0; type < spelling.types(); ++type) {
            const double probability = spelling.total(by_label.data(), type);
            if (probability >= least) found[sequence].push_back({begin, last + 1, type, std::min(probability, 1.0)});
          }
        }
      }
      keep_likeliest(found[sequence], chain.length, spelling);
    });
    return found;
  }

 private:
  size_t tokens() const { return bounds_.back(); }

  SemiChain chain_of(size_t sequence) const {
    const auto rows = [](const Table& table) { return Rows<const double>{table.data(), table.shape(1)}; };
    const size_t first = bounds_[sequence];
    const size_t longest = durations_.shape(0);
    return {bounds_[sequence + 1] - first,
            labels_,
            longest,
            rows(transitions_),
            rows(opening_).from(first),
            rows(closing_).from(first),
            rows(durations_),
            Rows<const int32_t>{attributes_.data(), attributes_.shape(2)}.from(first * longest),
            rows(weights_)};
  }

  // Calls visit(a thread's decoder, sequence, its chain), with the GIL released.
  template <class Decoder, class Visit>
  void for_each_chain(Visit visit) const {
    const nb::gil_scoped_release unlocked;
    for_each_sequence<Decoder>(
        bounds_, [&](Decoder& decoder, size_t sequence) { visit(decoder, sequence, chain_of(sequence)); });
  }

  // Calls visit(marginals, index in a [tokens, labels] array, position in its sequence, label).
  template <class Visit>
  void for_each_cell(Visit visit) const {
    for_each_chain<SegmentMarginals>([&](auto& marginals, size_t sequence, const SemiChain& chain) {
      marginals.run(chain);
      size_t cell = bounds_[sequence] * labels_;
      for (size_t t = 0; t < chain.length; ++t) {
        for (size_t label = 0; label < labels_; ++label) visit(marginals, cell++, t, label);
      }
    });
  }

  Bounds bounds_;
  size_t labels_;
  Table transitions_;
  Table opening_;
  Table closing_;
  Table durations_;
  Input<int32_t, 3> attributes_;
  Table weights_;
};

}  // namespace

void bind_decoding(nb::module_& module) {
  using Table = Input<double, 2>;
  nb::class_<Spelling>(module, "Spelling").def("__init__", &make_spelling);
  nb::class_<FoundEntities>(module, "FoundEntities")
      .def("spans", &FoundEntities::spans)
      .def("inner_spans", &FoundEntities::inner_spans)
      .def("in_texts", &FoundEntities::in_texts)
      .def("in_tokens", &FoundEntities::in_tokens);
  nb::class_<Steps>(module, "Steps").def("__init__", &make_steps);
  nb::class_<Moves>(module, "Moves").def("__init__", &make_moves);
  nb::class_<Chains>(module, "Chains")
      .def(nb::init<const Input<int64_t>&, const Reals&, const Moves&, std::optional<Steps>>(), nb::keep_alive<1, 4>())
      .def("best_path", &Chains::best_path)
      .def("log_partitions", &Chains::log_partitions)
      .def("marginals", &Chains::marginals)
      .def("entered", &Chains::entered)
      .def("entities_of", &Chains::entities_of)
      .def("likely_entities", &Chains::likely_entities);
  nb::class_<Layers>(module, "Layers")
      .def(nb::init<const nb::list&>())
      .def("entities_of", &Layers::entities_of)
      .def("likely_entities", &Layers::likely_entities);
  nb::class_<Paths>(module, "Paths")
      .def(nb::init<const Chains&, size_t>(), nb::keep_alive<1, 2>())
      .def("score", &Paths::score)
      .def("k_best", &Paths::k_best)
      .def("best_through", &Paths::best_through);
  nb::class_<SemiChains>(module, "SemiChains")
      .def(nb::init<const Input<int64_t>&, Table, Table, Table, Table, Input<int32_t, 3>, Table>())
      .def("best_segments", &SemiChains::best_segments)
      .def("boundaries", &SemiChains::boundaries)
      .def("entered", &SemiChains::entered)
      .def("best_entities", &SemiChains::best_entities)
      .def("likely_entities", &SemiChains::likely_entities);
}

}  // namespace jcrf
