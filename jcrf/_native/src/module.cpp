// The Python module. It is built once for each instruction set, under the name JCRF_MODULE.
#include <nanobind/nanobind.h>

#include "vectors.h"

namespace nb = nanobind;

namespace jcrf {

void bind_attributes(nb::module_& module);
void bind_curvature(nb::module_& module);
void bind_decoding(nb::module_& module);
void bind_feature_dicts(nb::module_& module);
void bind_layer(nb::module_& module);
void bind_sparse_inputs(nb::module_& module);
void bind_training(nb::module_& module);
void bind_strings(nb::module_& module);

namespace {

// The instruction sets with a module of their own that this CPU has, the widest first.
nb::list instruction_sets() {
  nb::list names;
#if defined(JCRF_HAS_X86_MODULES)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    names.append("avx512");
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.append("avx2");
#endif
  names.append("portable");
  return names;
}

}  // namespace

}  // namespace jcrf

#define JCRF_DEFINE_MODULE(name) NB_MODULE(name, module)

JCRF_DEFINE_MODULE(JCRF_MODULE) {
  nb::set_leak_warnings(false);  // a cache may keep a model until the process ends
  module.attr("VECTOR_BYTES") = jcrf::kVectorBytes;
  module.def("instruction_sets", &jcrf::instruction_sets);
  jcrf::bind_attributes(module);
  jcrf::bind_curvature(module);
  jcrf::bind_decoding(module);
  jcrf::bind_feature_dicts(module);
  jcrf::bind_layer(module);
  jcrf::bind_sparse_inputs(module);
  jcrf::bind_training(module);
  jcrf::bind_strings(module);
}
