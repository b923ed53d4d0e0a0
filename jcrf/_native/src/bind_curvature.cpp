// L-BFGS's passes over its history, as JAX operations. The operands are in the order of Python's `optim._native`.
#include <nanobind/nanobind.h>

#include "curvature.h"
#include "operation.h"

namespace jcrf {

namespace {

// From the next five arrays that next() gives.
template <class Element, class Next>
Curvature<Element> curvature_of(Next next, Pool& pool) {
  const Array<Element> pairs = next();
  const Blocks blocks{pairs.dimension(1), pool};
  return {pairs.dimension(0) / 2, blocks, pairs.data, next().data, next().data, next().data, next().data};
}

// The results are the curvature's own arrays, which XLA lets it change in place.
ffi::Error remember_pair(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::ThreadPool pool) {
  Call call(operands, results, pool);
  return call.run([&](auto real) {
    using Real = decltype(real);
    const Real* s = call.operand<Real>().data;
    const Real* y = call.operand<Real>().data;
    const Array<const Real> limits = call.operand<Real>();
    const size_t last = size_t(call.operand<int32_t>()[0]);
    const auto known = curvature_of<Real>([&] { return call.result<Real>(); }, call.pool);
    remember(known, last, s, y, {limits[0], limits[1]});
  });
}

ffi::Error precondition_gradient(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::ThreadPool pool) {
  Call call(operands, results, pool);
  return call.run([&](auto real) {
    using Real = decltype(real);
    const Real* gradient = call.operand<Real>().data;
    const auto known = curvature_of<const Real>([&] { return call.operand<Real>(); }, call.pool);
    const size_t newest = size_t(call.operand<int32_t>()[0]);
    precondition(known, newest, gradient, call.result<Real>().data);
  });
}

XLA_FFI_DEFINE_HANDLER(kRememberPair, remember_pair, Call::binding());
XLA_FFI_DEFINE_HANDLER(kPreconditionGradient, precondition_gradient, Call::binding());

}  // namespace

void bind_curvature(nanobind::module_& module) {
  module.attr("remember_pair") = nanobind::capsule(reinterpret_cast<void*>(kRememberPair));
  module.attr("precondition_gradient") = nanobind::capsule(reinterpret_cast<void*>(kPreconditionGradient));
}

}  // namespace jcrf
