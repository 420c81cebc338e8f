// What the estimators promise about the heap. Starting a thread allocates, so they start none.
#include <memory>

#include "allocations.hpp"
#include "support.hpp"

namespace lstd::test {
namespace {

// Reads that come after a long gap refactorise, and so does forgetting.
template <class Learner>
void step_through(Learner& learner, const Transitions& rows) {
  for (std::size_t t = 0; t < rows.size(); ++t) {
    const auto& [x, reward, next_x, extras] = rows[t];
    if (t / 300 % 2 == 1) {
      learner.update(x, reward, next_x, extras);
    } else {
      learner.track(1 * x, reward, next_x, extras);  // an expression needs no temporary either
    }
  }
  learner.end();
  learner.predict(learner.weights());
}

}  // namespace

TEST_CASE("the counter sees each kind of allocation") {
  std::string text;
  VectorXd vector;
  std::optional<Sized> sized;
  std::unique_ptr<Fixed> aligned;
  CHECK(allocations_in([&] { text.resize(100); }) == 1);
  CHECK(allocations_in([&] { vector.resize(100); }) == 1);
  CHECK(allocations_in([&] { sized.emplace(3, usual()); }) > 0);
  CHECK(allocations_in([&] { aligned = std::make_unique<Fixed>(usual()); }) == 1);
}

TEST_CASE("a fixed-size estimator never uses the heap") {
  const Transitions rows = random_transitions(kFixed, 700);
  std::array<unsigned char, 4096> buffer{};
  for (const Method method : kMethods) {
    for (const double ridge : {kMinimalRidge, 1.0}) {
      for (const double forgetting : {1.0, 0.8}) {
        std::int64_t refactorisations = 0;
        const int count = allocations_in([&] {
          Fixed learner({0.9, 0.7, method, ridge, forgetting});
          step_through(learner, rows);
          refactorisations = learner.refactorisations();
          learner.predict(learner.inverse().col(0) + learner.A().col(0) + learner.b());
          learner.predict(learner.solve(Method::mixed, 3) + learner.trace());
          if (forgetting == 1) learner.merge(Fixed(learner));
          learner = Fixed::restore(buffer.data(), learner.write_checkpoint(buffer.data()));
          (void)learner.try_update(rows[0].x, std::nan(""), rows[0].next_x);
        });
        CHECK(count == 0);
        CHECK(refactorisations > 1);
      }
    }
  }
}

TEST_CASE("a sized estimator allocates nothing in a step") {
  for (const Index k : {3, 40, 300}) {
    const Transitions rows = random_transitions(k, 605);
    for (const Options& options :
         {usual(), Options{0.9, 0.7, Method::boyan, kMinimalRidge, 0.99}}) {
      Sized learner(k, options);
      CHECK(allocations_in([&] { step_through(learner, rows); }) == 0);
      CHECK(learner.refactorisations() > 1);
    }
  }
}

TEST_CASE("TD keeps the same promises") {
  const Transitions rows = random_transitions(kFixed, 100);
  for (const Rule rule : kRules) {
    TD<> sized(kFixed, usual_td(rule));
    const int count = allocations_in([&] {
      FixedTD fixed(usual_td(rule));
      step_through(fixed, rows);
      step_through(sized, rows);
    });
    CHECK(count == 0);
  }
}

}  // namespace lstd::test
