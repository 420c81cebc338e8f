// One copy of this module is built for each instruction set, named by LSTD_MODULE.
#include "module.hpp"

#include <lstd/detail/simd.hpp>

#include "arrays.hpp"

PYBIND11_MODULE(LSTD_MODULE, module) {
  using namespace lstd::python;
  Numbers::look_up_types();
  module.attr("lanes") = lstd::detail::kLanes;
  module.attr("eigen_simd") = Eigen::SimdInstructionSetsInUse();
  module.def("thread_limit", &thread_limit);
  module.def("set_thread_limit", [](int limit) { threads_allowed = limit; });
  bind_direct(module);
  bind_lstd(module);
  bind_records(module);
  bind_td(module);
  bind_observations(module);
  bind_batch(module);
  bind_experiments(module);
  bind_actions(module);
}
