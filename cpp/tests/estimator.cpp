// Every numerical option of Estimator, against the equations solved directly.
#include <cfenv>
#include <limits>

#include "support.hpp"

namespace lstd::test {
namespace {

// Stretches of rows that are tracked alternate with stretches that nobody reads.
template <class Learner>
void check_against(Direct direct, Learner learner, const Transitions& rows) {
  for (std::size_t t = 0; t < rows.size(); ++t) {
    const auto& [x, reward, next_x, extras] = rows[t];
    if (t / 80 % 2 == 1) {
      learner.update(x, reward, next_x, extras);
    } else if (const double value = learner.track(x, reward, next_x, extras); t % 39 == 38) {
      CHECK(value == doctest::Approx(direct.weights().dot(x)).epsilon(1e-7));
    }
    direct.update(x, reward, next_x, extras);
  }
  CHECK(relative_error(learner.weights(), direct.weights()) < 1e-7);
  CHECK(relative_error(learner.A(), direct.A()) < 1e-12);
  CHECK(relative_error(learner.b(), direct.b) < 1e-12);
  CHECK(relative_error(learner.inverse(), direct.inverse()) < 1e-7);
  learner.end();
  direct.end();
  CHECK(relative_error(learner.weights(), direct.weights()) < 1e-7);
}

void check_both_types(const Options& options, const Transitions& rows) {
  check_against({kFixed, options}, Fixed(options), rows);
  check_against({kFixed, options}, Sized(kFixed, options), rows);
}

VectorXd scalar(double value) { return VectorXd::Constant(1, value); }

}  // namespace

TEST_CASE("each method solves its equations, at sizes that reach every kernel") {
  for (const Method method : kMethods) {
    check_both_types(usual(method), random_transitions(kFixed, 300));
    for (const Index k : {1, 3, 8, 13, 24, 32, 45, 73}) {
      CAPTURE(k);
      check_against({k, usual(method)}, Sized(k, usual(method)), random_transitions(k, 200));
    }
  }
}

TEST_CASE("streams, importance ratios and discounts for each row") {
  Transitions rows = random_transitions(kFixed, 400, 7);
  for (Transition& row : rows) {
    row.extras.rho = 1 + row.next_x(0) / 2;
    row.extras.gamma = 0.7 + row.next_x(1) / 4;
  }
  for (const Method method : kMethods) check_both_types(usual(method), rows);
}

TEST_CASE("forgetting, with the minimal ridge") {
  for (const Method method : kMethods) {
    const Options options{0.9, 0.7, method, kMinimalRidge, 0.9};
    check_both_types(options, random_transitions(kFixed, 1000, 2));
  }
}

TEST_CASE("a ridge for each feature pulls towards the initial weights") {
  Direct direct(kFixed, usual());
  direct.ridge << 1, 20, 300, 4, 50;
  direct.initial_weights << 1, -2, 3, -4, 5;
  Fixed learner(usual());
  REQUIRE(learner.set_ridge(direct.ridge).ok());
  REQUIRE(learner.set_initial_weights(direct.initial_weights).ok());
  check_against(direct, learner, random_transitions(kFixed, 100));
}

TEST_CASE("solve gives another method and ridge from the same sums") {
  const Transitions rows = random_transitions(kFixed, 100);
  Fixed learner(usual(Method::boyan));
  Direct direct(kFixed, {0.9, 0.7, Method::uncorrected, 30});
  learn_all(learner, rows);
  learn_all(direct, rows);
  CHECK(relative_error(learner.solve(Method::uncorrected, 30), direct.weights()) < 1e-10);
}

TEST_CASE("outputs are learned as if one by one") {
  Options options = usual();
  options.outputs = 2;
  Sized both(kFixed, options);
  Fixed first(usual());
  Fixed second(usual());
  for (const auto& [x, reward, next_x, extras] : random_transitions(kFixed, 100)) {
    Eigen::Vector2d values;
    REQUIRE(both.try_update(x, Eigen::Vector2d(reward, x(0)), next_x, extras, values.data()).ok());
    CHECK(values(0) == doctest::Approx(first.track(x, reward, next_x, extras)));
    CHECK(values(1) == doctest::Approx(second.track(x, x(0), next_x, extras)));
  }
  CHECK(relative_error(both.weights().col(1), second.weights()) < 1e-10);
}

TEST_CASE("merged shards equal one pass, with the ridge counted once") {
  Fixed total(usual());
  Direct direct(kFixed, usual());
  for (const unsigned seed : {1U, 2U, 3U}) {
    const Transitions rows = random_transitions(kFixed, 100, 1, seed);
    Fixed shard(usual());
    learn_all(shard, rows);
    total.merge(shard);
    learn_all(direct, rows);
    direct.end();
  }
  CHECK(total.n_steps() == 300);
  CHECK(relative_error(total.weights(), direct.weights()) < 1e-10);
}

TEST_CASE("threads change nothing but the time") {
  constexpr Index k = 300;  // wide enough for the work to be shared
  const Transitions rows = random_transitions(k, 260);
  Sized alone(k, usual());
  Sized shared(k, usual());
  shared.set_threads(2);
  learn_all(alone, rows);
  learn_all(shared, rows);
  CHECK(relative_error(shared.weights(), alone.weights()) < 1e-9);
}

TEST_CASE("a long call on threads learns the rows before a bad one, and no others") {
  constexpr Index k = 20;
  constexpr Index count = 9000;
  const MatrixXd states = MatrixXd::Random(k, count + 1);
  for (const Index bad : {Index{100}, Index{7000}}) {
    VectorXd rewards = VectorXd::Random(count);
    rewards(bad) = rewards(count - 1) = std::nan("");
    Rows<Dense> rows;
    rows.count = count;
    rows.x = {states.data(), k};
    rows.next_x = rows.x.from(1);
    rows.reward = {rewards.data()};
    Sized alone(k, usual());
    VectorXd expected(bad);
    alone.learn(rows.slice(0, bad), {expected.data()});
    for (const bool tracks : {false, true}) {
      Sized shared(k, usual());
      shared.set_threads(3);
      VectorXd values(count);
      CHECK(shared.try_learn(rows, {tracks ? values.data() : nullptr}).row == bad);
      CHECK(shared.n_steps() == bad);
      CHECK(relative_error(shared.trace(), alone.trace()) < 1e-12);
      CHECK(relative_error(shared.weights(), alone.weights()) < 1e-9);
      if (tracks) CHECK(relative_error(values.head(bad), expected) < 1e-7);
    }
  }
}

TEST_CASE("a time limit is not an ending, and a terminal next_x is not read") {
  for (const Method method : kMethods) {
    Sized truncated(1, {0.9, 0.5, method});
    Sized terminated = truncated;
    truncated.update(scalar(1), 1, scalar(1), End::truncated);
    terminated.update(scalar(1), 1, scalar(std::nan("")), End::terminated);
    CHECK(truncated.predict(scalar(1)) == doctest::Approx(10));
    CHECK(terminated.predict(scalar(1)) == doctest::Approx(1));
  }
}

TEST_CASE("a zero denominator is survived") {
  // A + ridge is 1 (1 - 0.5 · 4) + 1 = 0 after the first row, and 1 after the second; b is 2.
  Sized learner(1, {0.5, 0, Method::boyan, 1});
  learner.track(scalar(1), 1, scalar(4));
  CHECK(std::isfinite(learner.track(scalar(1), 1, scalar(0))));
  CHECK(learner.predict(scalar(1)) == doctest::Approx(2));
}

TEST_CASE("a repeated feature gives the values of an independent subset") {
  const Options options{0.9, 0.7};
  Fixed repeated(options);
  Direct subset(kFixed - 1, options);
  const auto widened = [](const VectorXd& x) { return (VectorXd(kFixed) << x, x(0)).finished(); };
  for (const auto& [x, reward, next_x, extras] : random_transitions(kFixed - 1, 500)) {
    repeated.track(widened(x), reward, widened(next_x), extras);
    subset.update(x, reward, next_x, extras);
  }
  const VectorXd x = VectorXd::LinSpaced(kFixed - 1, 1, 4);
  CHECK(repeated.predict(widened(x)) == doctest::Approx(subset.weights().dot(x)).epsilon(1e-7));
  CHECK(repeated.rank() == kFixed - 1);
}

TEST_CASE("the floating-point mode is left alone") {
  Fixed learner(usual());
  const VectorXd zeros = VectorXd::Zero(kFixed);
  learner.track(VectorXd::Ones(kFixed), 1, zeros);
  for (int t = 0; t < 2000; ++t) learner.track(zeros, 0, zeros);
  CHECK(learner.trace().isZero(0));  // flushed by the library, without the processor's help
  const volatile double smallest_normal = std::numeric_limits<double>::min();
  const volatile double subnormal = smallest_normal / 2;
  CHECK(subnormal * 2 == std::numeric_limits<double>::min());
  CHECK(std::fegetround() == FE_TONEAREST);
}

}  // namespace lstd::test
