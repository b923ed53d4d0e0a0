// `jcrf.chain`'s method="native", as a JAX operation on a batch of rows.
#include <nanobind/nanobind.h>

#include <atomic>

#include "layer.h"
#include "operation.h"

namespace jcrf {

namespace {

// An array's part for one row. Its first axes are the batch's, or of size 1 where the batch shares it.
template <class Element>
Element* part_of(const Array<Element>& array, ffi::Span<const int64_t> batch, size_t row) {
  if (!array) return nullptr;
  size_t stride = 1;
  for (size_t axis = batch.size(); axis < array.shape.size(); ++axis) stride *= array.dimension(axis);
  size_t offset = 0;
  for (size_t axis = batch.size(); axis-- > 0;) {
    if (array.dimension(axis) > 1) offset += row % size_t(batch[axis]) * stride;
    row /= size_t(batch[axis]);
    stride *= array.dimension(axis);
  }
  return array.data + offset;
}

// The operands and results, in the order of Python's `chain._native`.
template <class Real>
struct Batch {
  explicit Batch(Call& call) {
    for (auto& each : scores) each = call.operand<Real>();
    mask = call.operand<uint8_t>();
    ids = call.operand<uint32_t>();
    gold = call.operand<int32_t>();
    values = call.result<Real>();
    paths = call.result<int32_t>();
    for (auto& each : gradient) each = call.result<Real>();
    length = scores[0].dimension(values.shape.size());
    labels = scores[0].dimension(values.shape.size() + 1);
  }

  LayerRow<Real> row(size_t number) const {
    const auto part = [&](const auto& array) { return part_of(array, values.shape, number); };
    return {length,
            labels,
            {part(scores[0]), part(scores[1]), part(scores[2]), part(scores[3]), part(scores[4])},
            part(mask),
            part(ids),
            ids ? ids.dimension(values.shape.size()) / length : 0,
            part(gold),
            part(paths),
            {part(gradient[0]), part(gradient[1]), part(gradient[2]), part(gradient[3]), part(gradient[4])}};
  }

  Array<const Real> scores[5]{};
  Array<const uint8_t> mask{};
  Array<const uint32_t> ids{};
  Array<const int32_t> gold{};
  Array<Real> values{};
  Array<int32_t> paths{};
  Array<Real> gradient[5]{};
  size_t length;
  size_t labels;
};

// Whether a long row's log-probability is so small that the rounding of its steps, in float, could show in it.
template <class Real>
bool has_cancelled(double log_prob, const LayerRow<Real>& row) {
  constexpr size_t kShort = 512;
  constexpr double kRelativeError = 3e-4;
  if (!std::is_same_v<Real, float> || row.length <= kShort) return false;
  const size_t kept = row.mask ? size_t(std::count(row.mask, row.mask + row.length, 1)) : row.length;
  return kept > kShort && double(kept) * std::numeric_limits<float>::epsilon() > kRelativeError * std::abs(log_prob);
}

// A thread costs as much to start as some hundred thousand multiplications.
template <class Real>
size_t threads_worth_starting(const Batch<Real>& batch, size_t most) {
  constexpr size_t kWorkOfThread = 1'000'000;
  constexpr size_t kOverheadOfPosition = 500;
  const size_t work = batch.values.size * batch.length * (batch.labels * batch.labels + kOverheadOfPosition);
  return std::max(size_t{1}, std::min({most, batch.values.size, work / kWorkOfThread}));
}

// Each row has results of its own, so they do not depend on which thread takes it.
template <class Real>
void evaluate(Call& call, Task task, size_t threads) {
  const Batch<Real> batch(call);
  std::atomic<size_t> next_row{0};
  call.pool.run(threads_worth_starting(batch, threads), [&](size_t) {
    Layer<Real, Real> layer;
    Layer<Real, double> precise;
    for (size_t number = next_row++; number < batch.values.size; number = next_row++) {
      const LayerRow<Real> row = batch.row(number);
      double value = layer.run(task, row);
      if (task == Task::kLogProb && has_cancelled(value, row)) value = precise.run(task, row);
      batch.values[number] = Real(value);
    }
  });
}

ffi::Error chain_layer(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::ThreadPool pool, int64_t task,
                       int64_t threads) {
  Call call(operands, results, pool);
  return call.run([&](auto real) { evaluate<decltype(real)>(call, Task(task), size_t(threads)); });
}

XLA_FFI_DEFINE_HANDLER(kChainLayer, chain_layer, Call::binding().Attr<int64_t>("task").Attr<int64_t>("threads"));

}  // namespace

void bind_layer(nanobind::module_& module) {
  module.attr("chain_layer") = nanobind::capsule(reinterpret_cast<void*>(kChainLayer));
}

}  // namespace jcrf
