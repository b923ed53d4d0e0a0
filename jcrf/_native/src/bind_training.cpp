// The loss of a chain CRF on a data set, and its gradient, as one JAX operation.
//
// One sequence at a time goes from attributes to gradient, so its scores stay in the cache. Each thread has a run of
// sequences and a gradient of its own, and these are added in a fixed order.
#include <nanobind/nanobind.h>

#include "losses.h"
#include "operation.h"
#include "sparse_product.h"
#include "threads.h"

namespace jcrf {

namespace {

enum Edge : size_t { kBias, kStart, kEnd, kEdges };

// The operands, in the order of `_Evaluate._call` in Python, which describes them.
template <class Real>
struct Operands {
  explicit Operands(Call& call)
      : weights(call.operand<Real>()),
        transitions(call.operand<Real>()),
        edges(call.operand<Real>()),
        dense_scores(call.operand<Real>()),
        batch(call.operand<uint32_t>()),
        starts(call.operand<uint32_t>()),
        sequence_weights(call.operand<Real>()),
        labels(call.operand<uint32_t>()),
        label_sets(call.operand<Real>()),
        costs(call.operand<Real>()),
        parents(call.operand<uint32_t>()),
        inputs(call),
        step_inputs(call) {}

  Array<const Real> weights;
  Array<const Real> transitions;
  Array<const Real> edges;
  Array<const Real> dense_scores;
  Array<const uint32_t> batch;
  Array<const uint32_t> starts;
  Array<const Real> sequence_weights;
  Array<const uint32_t> labels;
  Array<const Real> label_sets;
  Array<const Real> costs;
  Array<const uint32_t> parents;
  SparseInputs<Real> inputs;
  SparseInputs<Real> step_inputs;

  Sequence sequence(size_t item) const {
    const size_t index = batch[item];
    return {index, starts[index], starts[index + 1] - starts[index]};
  }
};

template <class Real>
struct Results {
  explicit Results(Call& call)
      : total(call.result<Real>()),
        losses(call.result<Real>()),
        mistakes(call.result<Real>()),
        weights(call.result<Real>()),
        transitions(call.result<Real>()),
        edges(call.result<Real>()),
        dense_scores(call.result<Real>()) {}

  Array<Real> total;
  Array<Real> losses;
  Array<Real> mistakes;
  // The total's gradient:
  Array<Real> weights;
  Array<Real> transitions;
  Array<Real> edges;
  Array<Real> dense_scores;
};

// The operands in the padded forms that all the threads read.
template <class Real>
struct Model {
  explicit Model(const Operands<Real>& operands) : labels(operands.edges.dimension(1)) {
    if (operands.transitions) transitions = Transitions<Real>(operands.transitions.data, labels);
    edges.assign(operands.edges.data, kEdges, labels, -kInfinity<Real>);
    label_sets.assign(operands.label_sets.data, operands.label_sets.size / labels, labels, 0);
    costs.assign(operands.costs.data, operands.costs.size / labels, labels, 0);
    fill_table(operands.inputs, operands.weights.data, table);
    fill_table(operands.step_inputs, operands.weights.data, step_table);
  }

  size_t labels;
  Transitions<Real> transitions;
  Matrix<Real> edges;
  Matrix<Real> label_sets;
  Matrix<Real> costs;
  Matrix<Real> table;
  Matrix<Real> step_table;
};

// One thread's share of the loss and the gradient.
template <class Real>
class Worker {
 public:
  Worker(const Operands<Real>& operands, const Model<Real>& model, Criterion criterion)
      : operands_(operands), model_(model), losses_(criterion, model.label_sets) {
    const size_t width = padded<Real>(model.labels);
    weights.assign(1, operands.weights.size, 0);
    transitions.assign(operands.transitions ? model.labels : 0, width, 0);
    edges.assign(kEdges, width, 0);
    table_.assign(operands.inputs.table_height(), operands.inputs.width(), 0);
    step_table_.assign(operands.step_inputs.table_height(), operands.step_inputs.width(), 0);
  }

  // `dense_scores` are the sequence's own rows of those, if there are any, and `dense_gradient` is where theirs goes.
  Judgement add(const Sequence& sequence, const Sequence& next, Rows<const Real> dense_scores,
                Rows<Real> dense_gradient) {
    const Real weight = operands_.sequence_weights[sequence.index];
    if (weight == 0 || sequence.length == 0) return {};
    compute_scores(sequence, dense_scores);
    prefetch_singles(operands_.inputs, sequence, weights.data);
    prefetch_singles(operands_.inputs, next, operands_.weights.data);
    Judgement judgement = judge(sequence, weight);
    add_gradient(sequence, dense_gradient);
    judgement.loss *= weight;
    total += judgement.loss;
    return judgement;
  }

  void finish() {
    copy_to_flat<Real>(operands_.inputs, {table_, weights.data});
    copy_to_flat<Real>(operands_.step_inputs, {step_table_, weights.data});
  }

  double total = 0;
  Matrix<Real> weights;
  Matrix<double> transitions;
  Matrix<Real> edges;

 private:
  void compute_scores(const Sequence& sequence, Rows<const Real> dense_scores) {
    multiply<Real>(operands_.inputs, sequence, {model_.table, operands_.weights.data}, emissions_);
    const size_t width = emissions_.width;
    const size_t first_child = model_.labels - operands_.parents.size;
    for (size_t t = 0; t < sequence.length; ++t) {
      Real* row = emissions_[t];
      for (size_t i = 0; i < operands_.parents.size; ++i) row[first_child + i] += row[operands_.parents[i]];
      for (size_t j = 0; j < dense_scores.width; ++j) row[j] += dense_scores[t][j];
      if (operands_.costs) add_to(row, model_.costs[operands_.labels[sequence.first + t]], width);
      add_to(row, model_.edges[kBias], width);
    }
    add_to(emissions_[0], model_.edges[kStart], width);
    add_to(emissions_[sequence.length - 1], model_.edges[kEnd], width);
    residuals_.assign(sequence.length, width, 0);
    if (!operands_.step_inputs) return;
    multiply<Real>(operands_.step_inputs, sequence, {model_.step_table, operands_.weights.data}, steps_);
    step_residuals_.assign(sequence.length * operands_.step_inputs.places_per_token(), steps_.width, 0);
  }

  Judgement judge(const Sequence& sequence, Real weight) {
    const uint32_t* gold = operands_.labels.data + sequence.first;
    if (operands_.transitions) {
      const size_t step_width = steps_.width * operands_.step_inputs.places_per_token();
      const Chain<Real> chain{
          sequence.length, model_.labels, emissions_, &model_.transitions, {steps_.data, step_width}};
      return losses_.run(chain, gold, weight, {residuals_, transitions, {step_residuals_.data, step_width}});
    }
    // With no transitions each token is a chain of its own, and costs labels in place of labels squared.
    Judgement all;
    for (size_t t = 0; t < sequence.length; ++t) {
      const Chain<Real> token{1, model_.labels, emissions_.from(t), &model_.transitions};
      const Judgement one = losses_.run(token, gold + t, weight, {residuals_.from(t), transitions});
      all.loss += one.loss;
      all.mistakes += one.mistakes;
    }
    return all;
  }

  void add_gradient(const Sequence& sequence, Rows<Real> dense_gradient) {
    const size_t first_child = model_.labels - operands_.parents.size;
    add_to(edges[kStart], residuals_[0], edges.width);
    add_to(edges[kEnd], residuals_[sequence.length - 1], edges.width);
    for (size_t t = 0; t < sequence.length; ++t) {
      Real* row = residuals_[t];
      add_to(edges[kBias], row, edges.width);
      if (dense_gradient) std::copy_n(row, model_.labels, dense_gradient[t]);
      for (size_t i = 0; i < operands_.parents.size; ++i) row[operands_.parents[i]] += row[first_child + i];
    }
    add_transposed<Real>(operands_.inputs, sequence, residuals_, {table_, weights.data});
    if (!operands_.step_inputs) return;
    add_transposed<Real>(operands_.step_inputs, sequence, step_residuals_, {step_table_, weights.data});
  }

  const Operands<Real>& operands_;
  const Model<Real>& model_;
  Losses<Real> losses_;
  Matrix<Real> table_;  // the gradients of the model's tables
  Matrix<Real> step_table_;
  Matrix<Real> emissions_;
  Matrix<Real> steps_;
  Matrix<Real> residuals_;  // the gradients of those two
  Matrix<Real> step_residuals_;
};

template <class Real>
using Workers = std::vector<std::unique_ptr<Worker<Real>>>;

// Writes the sum over the workers of one of their padded tables, to a plain [rows, labels] array.
template <class Real, class Table>
void add_up(const Workers<Real>& workers, Table Worker<Real>::* table, size_t labels, Array<Real> result) {
  for (size_t row = 0; row < result.size / labels; ++row) {
    for (size_t j = 0; j < labels; ++j) {
      double sum = 0;
      for (const auto& worker : workers) sum += (*worker.*table)[row][j];
      result[row * labels + j] = Real(sum);
    }
  }
}

template <class Real>
void add_up(const Workers<Real>& workers, size_t labels, const Results<Real>& results, Pool& pool) {
  double total = 0;
  for (const auto& worker : workers) total += worker->total;
  results.total[0] = Real(total);
  add_up(workers, &Worker<Real>::transitions, labels, results.transitions);
  add_up(workers, &Worker<Real>::edges, labels, results.edges);
  pool.run(workers.size(), [&](size_t thread) {
    const size_t begin = results.weights.size * thread / workers.size();
    const size_t end = results.weights.size * (thread + 1) / workers.size();
    std::fill(results.weights.data + begin, results.weights.data + end, Real{0});
    for (const auto& worker : workers) {
      for (size_t i = begin; i < end; ++i) results.weights[i] += worker->weights.data[i];
    }
  });
}

template <class Real>
void evaluate(Call& call, Criterion criterion, size_t threads) {
  const Operands<Real> operands(call);
  const Results<Real> results(call);
  const Model<Real> model(operands);
  const auto length = [&](size_t item) { return operands.sequence(item).length; };
  const std::vector<size_t> bounds = balanced_runs(operands.batch.size, threads, length);
  const size_t dense_width = operands.dense_scores ? model.labels : 0;
  std::fill_n(results.dense_scores.data, results.dense_scores.size, Real{0});

  Workers<Real> workers(threads);
  call.pool.run(threads, [&](size_t thread) {
    workers[thread] = std::make_unique<Worker<Real>>(operands, model, criterion);
    Rows<const Real> dense_scores{operands.dense_scores.data, dense_width};
    Rows<Real> dense_gradient{results.dense_scores.data, dense_width};
    for (size_t item = 0; item < bounds[thread + 1]; ++item) {
      if (item >= bounds[thread]) {
        const Sequence next = operands.sequence(std::min(item + 1, operands.batch.size - 1));
        const Judgement judgement = workers[thread]->add(operands.sequence(item), next, dense_scores, dense_gradient);
        results.losses[item] = Real(judgement.loss);
        results.mistakes[item] = Real(judgement.mistakes);
      }
      dense_scores = dense_scores.from(length(item));
      dense_gradient = dense_gradient.from(length(item));
    }
    workers[thread]->finish();
  });
  add_up(workers, model.labels, results, call.pool);
}

ffi::Error chain_loss(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::ThreadPool pool, int64_t criterion,
                      int64_t threads) {
  Call call(operands, results, pool);
  return call.run([&](auto real) { evaluate<decltype(real)>(call, Criterion(criterion), size_t(threads)); });
}

XLA_FFI_DEFINE_HANDLER(kChainLoss, chain_loss, Call::binding().Attr<int64_t>("criterion").Attr<int64_t>("threads"));

}  // namespace

void bind_training(nanobind::module_& module) {
  module.attr("ENTRIES_AHEAD") = kEntriesAhead;
  module.attr("chain_loss") = nanobind::capsule(reinterpret_cast<void*>(kChainLoss));
}

}  // namespace jcrf
