#include <pybind11/eigen.h>

#include <lstd/detail/td_snapshot.hpp>

#include "members.hpp"

namespace lstd::python {
namespace {

// In an unnamed namespace, so that objects cannot cross to another instruction set's module.
struct Model : TD<> {
  explicit Model(TD<> td) : TD<>(std::move(td)) {}

  [[nodiscard]] static Index work_per_feature() { return 4; }

  // Divergence cannot be foreseen, so this keeps a way back.
  template <class Features>
  Status learn_all_or_nothing(const Rows<Features>& rows, Tracked tracked) {
    before_.take(*this, rows, rows.count);
    const Status status = try_learn(rows, tracked);
    if (!status.ok()) before_.restore(*this);
    return status;
  }

 private:
  detail::TDSnapshot<Dynamic> before_;
};

using Self = Streaming<Model>;

std::unique_ptr<Self> create(double gamma, double lambda, double step_size, int rule, bool episodic,
                             const Eigen::VectorXd& initial_weights) {
  Model model(
      TD<>(initial_weights.size(), {gamma, lambda, step_size, static_cast<Rule>(rule), episodic}));
  detail::require(model.set_initial_weights(initial_weights));
  return std::make_unique<Self>(std::move(model));
}

py::tuple settings(Self& self) {
  const TDOptions& options = self.model.options();
  return py::make_tuple(options.gamma, options.lambda, options.step_size,
                        static_cast<int>(options.rule), options.episodic);
}

}  // namespace

void bind_td(py::module_& module) {
  bind_streaming<Model>(module, "TD").def(py::init(&create)).def("settings", &settings);
}

}  // namespace lstd::python
