// The hot loops of lstd.mrp and lstd.experiments, which pass only arrays that they have checked.
#include <lstd/detail/sweep.hpp>
#include <lstd/detail/walk.hpp>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

using detail::kLanes;
using Doubles = Contiguous<double>;
using Integers = Contiguous<std::int64_t>;

py::tuple walk(const Doubles& cumulative, const Doubles& uniforms, Index time_limit) {
  const Index count = uniforms.shape(0);
  Integers states(count);
  Integers outcomes(count);
  Contiguous<bool> truncated(count);
  const auto uniform = uniforms.unchecked<2>();
  auto state = states.mutable_unchecked<1>();
  auto outcome = outcomes.mutable_unchecked<1>();
  auto cut = truncated.mutable_unchecked<1>();
  detail::Walk walk(cumulative.data(), cumulative.shape(0) - 1, time_limit);
  {
    const py::gil_scoped_release unlocked;
    for (Index t = 0; t < count; ++t) {
      const detail::Walk::Step step = walk.step(uniform(t, 0), uniform(t, 1));
      state(t) = step.state;
      outcome(t) = step.outcome;
      cut(t) = step.truncated;
    }
  }
  return py::make_tuple(states, outcomes, truncated);
}

struct SweepRun {
  const std::int64_t* state;
  const double* reward;
  const std::int64_t* next_state;
  const bool* terminated;
  Index n_windows;
  const std::int64_t* window_ends;
};

// Sums the errors of one register of settings within each window, into out[window][method].
// K is the first size to try: few features get loops of a fixed length.
template <Index K = 2>
void sweep_lanes(const detail::SweepProblem& problem, const SweepRun& run, const double* lambda,
                 const double* ridge, double* out) {
  if constexpr (K != Dynamic) {
    constexpr Index kNext = K < 8 ? K + 1 : Dynamic;
    if (problem.k != K) {
      sweep_lanes<kNext>(problem, run, lambda, ridge, out);
      return;
    }
  }
  detail::Sweep<K> sweep(problem, detail::load(lambda), detail::load(ridge));
  for (Index window = 0, t = 0; window < run.n_windows; ++window) {
    detail::SweepErrors errors;
    for (; t < run.window_ends[window]; ++t) {
      sweep.learn(run.state[t], run.reward[t], run.terminated[t]);
      sweep.add_errors(run.next_state[t], errors);
    }
    for (const detail::Vec& sum : {errors.boyan, errors.uncorrected, errors.mixed}) {
      detail::store(out, sum);
      out += kLanes;
    }
  }
}

// `lambdas` and `ridges` are (register, lane), and the result is (register, window, method, lane).
Doubles sweep(const Doubles& features, const py::tuple& sparse_features, const Doubles& factor,
              const py::tuple& sparse_factor, const Doubles& target, double gamma,
              const Integers& state, const Doubles& reward, const Integers& next_state,
              const Contiguous<bool>& terminated, const Integers& window_ends,
              const Doubles& lambdas, const Doubles& ridges) {
  const detail::SweepProblem problem{
      features.shape(1),
      gamma,
      {features.data(), read_sparse(sparse_features, features.shape(0))},
      factor.shape(0),
      {factor.data(), read_sparse(sparse_factor, factor.shape(0))},
      target.data()};
  const SweepRun run{state.data(),      reward.data(),      next_state.data(),
                     terminated.data(), window_ends.size(), window_ends.data()};
  const Index registers = lambdas.shape(0);
  Doubles result({registers, run.n_windows, Index{3}, kLanes});
  {
    const py::gil_scoped_release unlocked;
    for (Index i = 0; i < registers; ++i) {
      sweep_lanes(problem, run, lambdas.data(i), ridges.data(i), result.mutable_data(i));
    }
  }
  return result;
}

}  // namespace

void bind_experiments(py::module_& module) {
  module.def("walk", &walk);
  module.def("sweep", &sweep);
}

}  // namespace lstd::python
