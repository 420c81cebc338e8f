// Bad input is named, changes nothing, and need not throw.
#include <string>

#include "support.hpp"

namespace lstd::test {
namespace {

std::string blamed(const Status& status) { return status.ok() ? "nothing" : status.argument; }

}  // namespace

TEST_CASE("bad settings are refused before any allocation") {
  CHECK(blamed(Fixed::check_settings(kFixed, usual())) == "nothing");
  CHECK(blamed(Fixed::check_settings(kFixed, {1.5})) == "gamma");
  CHECK(blamed(Fixed::check_settings(kFixed, {1, std::nan("")})) == "lambda");
  CHECK(blamed(Fixed::check_settings(kFixed, {1, 0, Method::boyan, -1})) == "ridge");
  CHECK(blamed(Fixed::check_settings(kFixed, {1, 0, Method::boyan, 1, 0})) == "forgetting");
  CHECK(blamed(Fixed::check_settings(kFixed + 1, {})) == "the number of features");
  CHECK(blamed(Sized::check_settings(Index{1} << 30, {})) == "the number of features");
  CHECK(blamed(FixedTD::check_settings(kFixed, {})) == "step_size");
  CHECK_THROWS_WITH_AS(Fixed({1.5}), "gamma is 1.5: it must be between 0 and 1", Error);
  CHECK_THROWS_AS(Sized(0, {}), Error);
}

TEST_CASE("a bad row leaves the estimator as it was") {
  const auto check_refusals = [](auto learner) {
    learn_all(learner, random_transitions(kFixed, 10));
    learner.weights();  // a checkpoint counts the refactorisation of the first read
    const auto before = learner.checkpoint();
    const VectorXd good = VectorXd::Ones(kFixed);
    const VectorXd too_short = VectorXd::Ones(kFixed - 1);
    CHECK(blamed(learner.try_update(too_short, 1, good)) == "the size of x");
    CHECK(blamed(learner.try_update(good, 1, too_short)) == "the size of next_x");
    for (const double number : {std::nan(""), HUGE_VAL, -1e200}) {
      VectorXd bad = good;
      bad(kFixed - 1) = number;
      Extras extras;
      extras.rho = number;
      double value = 0;
      CHECK(blamed(learner.try_update(bad, 1, good)) == "x");
      CHECK(blamed(learner.try_update(good, number, good)) == "reward");
      CHECK(blamed(learner.try_update(good, 1, bad)) == "next_x");
      CHECK(blamed(learner.try_update(good, 1, good, extras)) == "rho");
      CHECK(blamed(learner.try_predict(bad, &value)) == "x");
      CHECK_THROWS_AS(learner.track(bad, 1, good), Error);
    }
    CHECK(blamed(learner.set_initial_weights(good)) == "n_steps");
    CHECK(learner.checkpoint() == before);
  };
  check_refusals(Fixed(usual()));
  check_refusals(FixedTD(usual_td()));
}

TEST_CASE("a batch stops at its first bad row, and names it") {
  MatrixXd states = MatrixXd::Ones(kFixed, 100);
  states(2, 70) = 1e200;
  const double reward = 1;
  Rows<Dense> rows;
  rows.count = states.cols();
  rows.x = rows.next_x = {states.data(), kFixed};
  rows.reward = {&reward, 0};
  Fixed learner(usual());
  CHECK(learner.check(rows).row == 70);
  CHECK(learner.n_steps() == 0);
  CHECK(learner.try_learn(rows).row == 70);
  CHECK(learner.n_steps() == 70);
}

TEST_CASE("only equal settings merge, and none that forget") {
  Fixed learner(usual());
  CHECK(blamed(learner.try_merge(Fixed(usual(Method::boyan)))) == "the other's method");
  CHECK(blamed(learner.try_merge(Fixed({0.9, 0.7, Method::mixed, 2, 0.99}))) == "forgetting");
}

TEST_CASE("tiles on an empty box, or too many of them, are refused") {
  CHECK(TileCoder::check_settings({0}, {1}, {4}, 2).ok());
  CHECK_FALSE(TileCoder::check_settings({1}, {1}, {4}, 2).ok());
  CHECK_FALSE(TileCoder::check_settings({0, 0}, {1, 1}, {1 << 16, 1 << 16}, 2).ok());
}

}  // namespace lstd::test
