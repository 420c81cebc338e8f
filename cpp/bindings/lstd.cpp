#include <pybind11/eigen.h>

#include "members.hpp"

namespace lstd::python {
namespace {

// In an unnamed namespace, so that objects cannot cross to another instruction set's module.
struct Model : Estimator<> {
  explicit Model(Estimator<> estimator) : Estimator<>(std::move(estimator)) {}

  [[nodiscard]] Index work_per_feature() const { return n_features() + n_outputs(); }

  template <class Features>
  Status learn_all_or_nothing(const Rows<Features>& rows, Tracked tracked) {
    if (const Status status = check(rows); !status.ok()) return status;
    if (!trajectories().may_overflow(rows, rows.count)) return try_learn(rows, tracked);
    Model before = *this;
    const Status status = try_learn(rows, tracked);
    if (!status.ok()) *this = std::move(before);
    return status;
  }
};

using Self = Streaming<Model>;

std::unique_ptr<Self> create(double gamma, double lambda, int method, double forgetting,
                             const Eigen::VectorXd& ridge, const Eigen::MatrixXd& initial_weights) {
  const Options options{gamma,         lambda,     static_cast<Method>(method),
                        kMinimalRidge, forgetting, initial_weights.cols()};
  Model model(Estimator<>(ridge.size(), options));
  detail::require(model.set_ridge(ridge));
  detail::require(model.set_initial_weights(initial_weights));
  return std::make_unique<Self>(std::move(model));
}

py::tuple settings(Self& self) {
  const Access access(self.guard, false);
  const Model& model = self.model;
  const Options& options = model.options();
  Eigen::MatrixXd initial(model.n_features(), model.n_outputs());
  for (Index i = 0; i < initial.cols(); ++i) initial.col(i) = model.initial_weights(i);
  return py::make_tuple(options.gamma, options.lambda, static_cast<int>(options.method),
                        options.forgetting, Eigen::VectorXd(model.ridge()), initial);
}

void merge(Self& self, Self& other) {
  // Always in the same order, so that a.merge(b) and b.merge(a) cannot wait for each other.
  const auto [first, second] = std::minmax({&self, &other}, std::less<>());
  const std::lock_guard<Guard> outer(first->guard);
  const std::lock_guard<Guard> inner(second->guard);
  other.guard.mark_process();
  self.read([&](Model& model) { model.merge(other.model); });
}

}  // namespace

void bind_lstd(py::module_& module) {
  const auto reader = [](auto work) { return [work](Self& self) { return self.read(work); }; };
  bind_streaming<Model>(module, "LSTD")
      .def(py::init(&create))
      .def("settings", &settings)
      .def("A", reader([](Model& model) { return model.A(); }))
      .def("b", reader([](Model& model) { return model.b(); }))
      .def("inverse", reader([](Model& model) { return model.inverse(); }))
      .def("rank", reader([](Model& model) { return model.rank(); }))
      .def("refactorisations", reader([](Model& model) { return model.refactorisations(); }))
      .def("seen", reader([](Model& model) {
             Eigen::Matrix<bool, Dynamic, 1> seen(model.n_features());
             for (Index j = 0; j < seen.size(); ++j) seen[j] = model.has_seen(j);
             return seen;
           }))
      .def(
          "solve",
          [](Self& self, int method, const Eigen::VectorXd& ridge) {
            return self.read([&](Model& m) { return m.solve(static_cast<Method>(method), ridge); });
          })
      .def("merge", &merge);
}

}  // namespace lstd::python
