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

// The errors summed within each window of rows, as (method, window, setting). The number of
// settings is a multiple of the number of lanes.
Doubles sweep(const py::tuple& features, Index n_states, Index k, const py::tuple& factor,
              const Doubles& target, double gamma, const Integers& states, const Doubles& rewards,
              const Integers& next_states, const Contiguous<bool>& terminated,
              const Doubles& lambdas, const Doubles& ridges, const Integers& window_ends) {
  const Index rank = target.size();
  const detail::SweepProblem problem{
      k, gamma, read_sparse(features, n_states), rank, read_sparse(factor, rank), target.data()};
  const auto state = states.unchecked<1>();
  const auto reward = rewards.unchecked<1>();
  const auto next_state = next_states.unchecked<1>();
  const auto ends = terminated.unchecked<1>();
  const auto window_end = window_ends.unchecked<1>();
  const auto lambda = lambdas.unchecked<1>();
  const auto ridge = ridges.unchecked<1>();
  Doubles result({Index{3}, Index{window_ends.size()}, Index{lambdas.size()}});
  auto sums = result.mutable_unchecked<3>();
  {
    const py::gil_scoped_release unlocked;
    for (Index first = 0; first + kLanes <= lambda.size(); first += kLanes) {
      detail::Sweep sweep(problem, detail::load(&lambda(first)), detail::load(&ridge(first)));
      for (Index window = 0, t = 0; window < window_end.size(); ++window) {
        detail::SweepErrors errors;
        for (; t < window_end(window); ++t) {
          sweep.learn(state(t), reward(t), ends(t));
          sweep.add_errors(next_state(t), errors);
        }
        detail::store(&sums(0, window, first), errors.boyan);
        detail::store(&sums(1, window, first), errors.uncorrected);
        detail::store(&sums(2, window, first), errors.mixed);
      }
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
