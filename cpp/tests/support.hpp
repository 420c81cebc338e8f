// Random transitions, and the equations solved directly. Each estimator type costs seconds to
// compile, so the tests share these few.
#pragma once

#include <doctest/doctest.h>

#include <Eigen/LU>
#include <lstd/lstd.hpp>
#include <map>
#include <random>
#include <vector>

namespace lstd::test {

using Eigen::MatrixXd;
using Eigen::VectorXd;

inline constexpr int kFixed = 5;  // leaves part of a register empty on every processor
using Fixed = Estimator<kFixed>;
using Sized = Estimator<>;
using FixedTD = TD<kFixed>;

inline constexpr std::array<Method, 3> kMethods{Method::boyan, Method::uncorrected, Method::mixed};
inline constexpr std::array<Rule, 3> kRules{Rule::accumulating, Rule::normalized,
                                            Rule::true_online};

inline Options usual(Method method = Method::mixed) { return {0.9, 0.7, method, 2.0}; }
inline TDOptions usual_td(Rule rule = Rule::true_online) { return {0.9, 0.7, 0.05, rule}; }

struct Transition {
  VectorXd x;
  double reward;
  VectorXd next_x;
  Extras extras;
};
using Transitions = std::vector<Transition>;

// Interleaved streams, in which episodes end both ways.
inline Transitions random_transitions(Index k, int count, int streams = 1, unsigned seed = 0) {
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937 engine(seed);
  const auto draw = [&] { return static_cast<double>(engine()) / 0x1p31 - 1; };
  const auto state = [&] {
    VectorXd x(k);
    for (double& feature : x) feature = draw();
    return x;
  };
  std::map<std::int64_t, VectorXd> open;
  Transitions rows;
  for (int t = 0; t < count; ++t) {
    Extras extras(t % 23 == 22 ? End::terminated : t % 37 == 36 ? End::truncated : End::none);
    extras.stream = static_cast<int>(engine() % 1000) % streams;
    VectorXd& latest = open[extras.stream];
    rows.push_back({latest.size() > 0 ? latest : state(), draw(), state(), extras});
    latest = extras.end == End::none ? rows.back().next_x : VectorXd();
  }
  return rows;
}

template <class Learner>
void learn_all(Learner& learner, const Transitions& rows) {
  for (const Transition& row : rows) learner.update(row.x, row.reward, row.next_x, row.extras);
}

inline double relative_error(const MatrixXd& actual, const MatrixXd& expected) {
  return (actual - expected).norm() / expected.norm();
}

// The definition at the top of estimator.hpp, written out.
class Direct {
 public:
  Direct(Index k, const Options& options)
      : b(VectorXd::Zero(k)),
        ridge(VectorXd::Constant(k, options.ridge)),
        initial_weights(b),
        options_(options),
        boyan_(MatrixXd::Zero(k, k)) {}

  VectorXd b;
  VectorXd ridge;
  VectorXd initial_weights;

  void update(const VectorXd& x, double reward, const VectorXd& next_x, const Extras& extras) {
    const double g = extras.end == End::terminated ? 0 : extras.gamma.value_or(options_.gamma);
    Open& own = open_.try_emplace(extras.stream, Open{x, x, 0}).first->second;
    const VectorXd z = extras.rho.value_or(1) * (own.discount * options_.lambda * own.z + x);
    for (auto& entry : open_) entry.second.fade *= options_.forgetting;
    boyan_ = options_.forgetting * boyan_ + z.lazyProduct((x - g * next_x).transpose());
    b = options_.forgetting * b + z * reward;
    own = {z, next_x, extras.end == End::none ? g : 0};
  }

  void end() { open_.clear(); }

  [[nodiscard]] MatrixXd A() const {
    const Method method = options_.method;
    const double c = method == Method::boyan ? 0 : method == Method::mixed ? options_.lambda : 1;
    MatrixXd sum = boyan_;
    for (const auto& [stream, last] : open_) {
      sum += c * last.fade * last.discount * last.z.lazyProduct(last.next_x.transpose());
    }
    return sum;
  }

  [[nodiscard]] MatrixXd inverse() const {
    MatrixXd matrix = A();
    matrix.diagonal() += ridge;
    return matrix.partialPivLu().inverse();
  }

  [[nodiscard]] VectorXd weights() const {
    return inverse().lazyProduct(b + ridge.cwiseProduct(initial_weights));
  }

 private:
  struct Open {
    VectorXd z;
    VectorXd next_x;
    double discount;
    double fade = 1;
  };

  Options options_;
  MatrixXd boyan_;
  std::map<std::int64_t, Open> open_;
};

}  // namespace lstd::test
