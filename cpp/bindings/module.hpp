// The parts of the extension module, one source file each.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>

namespace lstd::python {

// How many threads a large product may use.
inline std::atomic<int> threads_allowed{1};
inline int thread_limit() { return threads_allowed.load(std::memory_order_relaxed); }

void bind_direct(pybind11::module_& module);
void bind_lstd(pybind11::module_& module);
void bind_experiments(pybind11::module_& module);
void bind_td(pybind11::module_& module);
void bind_records(pybind11::module_& module);
void bind_observations(pybind11::module_& module);
void bind_batch(pybind11::module_& module);
void bind_actions(pybind11::module_& module);

}  // namespace lstd::python
