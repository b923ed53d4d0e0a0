// L-BFGS's passes over its history, as JAX operations. The operands are in the order of Python's `optim._native`.
#include <nanobind/nanobind.h>

#include "curvature.h"
#include "operation.h"

namespace jcrf {

namespace {

// From the next five arrays that next() gives.
template <class Element, class Next>
Curvature<Element> curvature_of(Next next, int64_t threads) {
  const Array<Element> pairs = next();
  const Blocks blocks{pairs.dimension(1), size_t(threads)};
  return {pairs.dimension(0) / 2, blocks, pairs.data, next().data, next().data, next().data, next().data};
}

// The results are the curvature's own arrays, which XLA lets it change in place.
ffi::Error remember_pair(ffi::RemainingArgs operands, ffi::RemainingRets results, int64_t threads) {
  Call call(operands, results);
  return call.run([&](auto real) {
    using Real = decltype(real);
    const Real* s = call.operand<Real>().data;
    const Real* y = call.operand<Real>().data;
    const Array<const Real> limits = call.operand<Real>();
    const size_t last = size_t(call.operand<int32_t>()[0]);
    const auto known = curvature_of<Real>([&] { return call.result<Real>(); }, threads);
    remember(known, last, s, y, {limits[0], limits[1]});
  });
}

ffi::Error precondition_gradient(ffi::RemainingArgs operands, ffi::RemainingRets results, int64_t threads) {
  Call call(operands, results);
  return call.run([&](auto real) {
    using Real = decltype(real);
    const Real* gradient = call.operand<Real>().data;
    const auto known = curvature_of<const Real>([&] { return call.operand<Real>(); }, threads);
    const size_t newest = size_t(call.operand<int32_t>()[0]);
    precondition(known, newest, gradient, call.result<Real>().data);
  });
}

XLA_FFI_DEFINE_HANDLER(kRememberPair, remember_pair,
                       ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<int64_t>("threads"));
XLA_FFI_DEFINE_HANDLER(kPreconditionGradient, precondition_gradient,
                       ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<int64_t>("threads"));

}  // namespace

void bind_curvature(nanobind::module_& module) {
  module.attr("remember_pair") = nanobind::capsule(reinterpret_cast<void*>(kRememberPair));
  module.attr("precondition_gradient") = nanobind::capsule(reinterpret_cast<void*>(kPreconditionGradient));
}

}  // namespace jcrf
