// TD(λ), against its recursions written out.
#include "support.hpp"

namespace lstd::test {
namespace {

VectorXd direct_td(const TDOptions& options, const Transitions& rows) {
  const double alpha = options.step_size;
  VectorXd w = VectorXd::Zero(kFixed);
  VectorXd changes = w;
  VectorXd decayed = w;
  double previous = 0;
  for (const auto& [x, reward, next_x, extras] : rows) {
    const double g = extras.end == End::terminated ? 0 : options.gamma;
    const double delta = reward + g * w.dot(next_x) - w.dot(x);
    VectorXd z = decayed;
    if (options.rule == Rule::true_online) {
      z += alpha * (1 - decayed.dot(x)) * x;
      changes += delta * z + (w.dot(x) - previous) * (z - alpha * x);
    } else {
      z += x / (options.rule == Rule::normalized ? x.squaredNorm() : 1);
      changes += alpha * delta * z;
    }
    previous = w.dot(next_x);
    decayed = (extras.end == End::none ? g * options.lambda : 0) * z;
    if (options.episodic && extras.end == End::none) continue;
    w += changes;
    changes.setZero();
  }
  return w;
}

}  // namespace

TEST_CASE("each TD rule follows its recursion, online and by episodes") {
  const Transitions rows = random_transitions(kFixed, 200);
  for (const Rule rule : kRules) {
    for (const bool episodic : {false, true}) {
      TDOptions options = usual_td(rule);
      options.episodic = episodic;
      FixedTD fixed(options);
      TD<> sized(kFixed, options);
      learn_all(fixed, rows);
      learn_all(sized, rows);
      CHECK(relative_error(fixed.weights(), direct_td(options, rows)) < 1e-9);
      CHECK(relative_error(sized.weights(), fixed.weights()) < 1e-12);
    }
  }
}

}  // namespace lstd::test
