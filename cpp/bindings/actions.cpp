#include <lstd/detail/actions.hpp>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

using Reals = Contiguous<double>;
using Actions = Contiguous<std::int32_t>;
using Successors = Contiguous<std::int64_t>;

// In an unnamed namespace, so that objects cannot cross to another instruction set's module.
// It has no lock, since it lives within one call of lspi.
struct BoundSums {
  detail::ActionSums sums;
  py::tuple borrowed;
};

template <class Work>
void without_gil(Work work) {
  const py::gil_scoped_release release;
  detail::Team team(thread_limit());
  work(team);
}

void require_size(const py::array& array, Index size) {
  if (array.size() != size) throw py::value_error("an array has the wrong size");
}

template <class Integer>
void require_indices(const Contiguous<Integer>& indices, Index count, Index limit) {
  require_size(indices, count);
  const Eigen::Map<const Eigen::Array<Integer, Dynamic, 1>> values(indices.data(), count);
  if (values.minCoeff() < 0 || values.maxCoeff() >= limit) {
    throw py::value_error("an index is out of range");
  }
}

BoundSums create(const Reals& table, const Successors& successor, const Actions& action,
                 const Reals& reward, Index actions, double gamma) {
  const Index count = reward.size();
  if (count == 0 || table.ndim() != 2 || table.shape(0) < count || table.shape(1) == 0) {
    throw py::value_error("table must have a row of features for each of one or more rewards");
  }
  require_indices(successor, count, table.shape(0));
  require_indices(action, count, actions);
  const detail::ActionRows rows{table.data(), successor.data(), action.data(), reward.data(),
                                count,        table.shape(1),   actions};
  return {detail::ActionSums(rows, gamma), py::make_tuple(table, successor, action, reward)};
}

Actions greedy(const BoundSums& self, const Reals& weights) {
  const detail::ActionRows& rows = self.sums.rows();
  require_size(weights, rows.actions * rows.k);
  Actions best(rows.count);
  std::int32_t* to = best.mutable_data();
  without_gil([&](detail::Team& team) { self.sums.write_greedy(team, weights.data(), to); });
  return best;
}

Reals evaluate(BoundSums& self, const Actions& next_action, const Reals& ridge) {
  const detail::ActionRows& rows = self.sums.rows();
  require_indices(next_action, rows.count, rows.actions);
  require_size(ridge, rows.actions * rows.k);
  Reals weights({rows.actions, rows.k});
  double* to = weights.mutable_data();
  without_gil([&](detail::Team& team) {
    self.sums.follow(team, next_action.data());
    self.sums.solve(team, ridge.data(), to);
  });
  return weights;
}

}  // namespace

void bind_actions(py::module_& module) {
  py::class_<BoundSums>(module, "ActionSums", py::module_local())
      .def(py::init(&create))
      .def("greedy", &greedy)
      .def("evaluate", &evaluate);
}

}  // namespace lstd::python
