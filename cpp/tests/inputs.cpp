// The ways to hand over rows all mean the same.
#include <Eigen/SparseCore>

#include "support.hpp"

namespace lstd::test {

TEST_CASE("maps, expressions, other scalar types and sparse vectors") {
  const std::array<double, kFixed> plain{1, 0, 2, 0, -3};
  const Eigen::Map<const VectorXd> x(plain.data(), kFixed);
  const VectorXd next_x = x.reverse();
  const auto weights_from = [&](const auto& form) {
    Fixed learner(usual());
    learner.update(next_x, 1, form);
    learner.update(form, 2.0F, next_x);
    CHECK(learner.counts().cut == 0);
    CHECK(learner.predict(form) == doctest::Approx(x.dot(learner.weights())));
    return VectorXd(learner.weights());
  };
  const VectorXd expected = weights_from(x);

  MatrixXd table = MatrixXd::Ones(3, kFixed);
  table.row(1) = x;
  CHECK(weights_from(table.row(1)) == expected);
  CHECK(weights_from(next_x.reverse()) == expected);
  CHECK(weights_from(x.array() * 2 - x.array()) == expected);
  CHECK(weights_from(Eigen::VectorXf(x.cast<float>())) == expected);
  CHECK(weights_from(Eigen::SparseVector<double>(x.sparseView())) == expected);
  const Eigen::SparseMatrix<double, Eigen::RowMajor> sparse_table = table.sparseView();
  CHECK(weights_from(sparse_table.row(1)) == expected);
}

TEST_CASE("a batch equals its rows one by one") {
  constexpr Index count = 150;
  for (const Index k : {kFixed, 70}) {
    // The buffers end with their last number, so that AddressSanitizer sees any read beyond it.
    const MatrixXd states = MatrixXd::Random(k, count + 1);
    const VectorXd rewards = VectorXd::Random(count);
    Rows<Dense> rows;
    rows.count = count;
    rows.x = {states.data(), k};
    rows.next_x = rows.x.from(1);
    rows.reward = {rewards.data()};

    Sized batch(k, usual());
    Sized single(k, usual());
    VectorXd values(count);
    VectorXd expected(count);
    batch.learn(rows, {values.data()});
    for (Index t = 0; t < count; ++t) {
      expected(t) = single.track(states.col(t), rewards(t), states.col(t + 1));
    }
    CHECK(relative_error(values, expected) < 1e-7);

    REQUIRE(batch.try_predict(rows.next_x, count, values.data()).ok());
    for (Index t = 0; t < count; ++t) expected(t) = single.predict(states.col(t + 1));
    CHECK(relative_error(values, expected) < 1e-7);
  }
}

TEST_CASE("strided rows of floats equal dense ones") {
  constexpr Index count = 301;
  for (const Index k : {1, kFixed, 19}) {
    const Eigen::MatrixXf by_rows = Eigen::MatrixXf::Random(k, count + 1);
    const Eigen::MatrixXf by_columns = by_rows.transpose();
    const MatrixXd states = by_rows.cast<double>();
    const MatrixXd turned = states.transpose();
    const VectorXd rewards = VectorXd::Random(count);
    const auto answers = [&](const auto& x, const auto& next_x) {
      Rows<std::decay_t<decltype(x)>> rows;
      rows.count = count;
      rows.x = x;
      rows.next_x = next_x.from(1);
      rows.reward = {rewards.data()};
      Sized learner(k, usual());
      VectorXd values(2 * count);
      learner.learn(rows, {values.data()});
      REQUIRE(learner.try_predict(rows.next_x, count, values.data() + count).ok());
      return values;
    };
    const Dense dense{states.data(), k};
    const Strided rows(by_rows.data(), k, 1);
    const Strided columns(by_columns.data(), 1, count + 1);
    const VectorXd expected = answers(dense, dense);
    CHECK(relative_error(answers(rows, columns), expected) < 1e-12);
    CHECK(relative_error(answers(columns, Strided(turned.data(), 1, count + 1)), expected) < 1e-12);
  }
}

TEST_CASE("sparse rows of tiles equal dense ones") {
  constexpr Index count = 200;
  constexpr Index tilings = 3;
  const TileCoder coder({-1, -1}, {1, 1}, {4, 4}, tilings);
  const Index k = coder.n_features();
  const MatrixXd observations = MatrixXd::Random(2, count + 1);
  const VectorXd rewards = VectorXd::Random(count);
  const VectorXd ones = VectorXd::Ones(tilings * (count + 1));
  Eigen::Matrix<std::int32_t, tilings, Dynamic> indices(tilings, count + 1);
  std::vector<std::int64_t> offsets{0};
  MatrixXd states = MatrixXd::Zero(k, count + 1);
  for (Index t = 0; t <= count; ++t) {
    coder.encode(observations.col(t).data(), indices.col(t).data());
    offsets.push_back(offsets.back() + tilings);
    for (const std::int32_t j : indices.col(t)) states(j, t) = 1;
  }
  Rows<Sparse> rows;
  rows.count = count;
  rows.x = {offsets.data(), indices.data(), ones.data()};
  rows.next_x = rows.x.from(1);
  rows.reward = {rewards.data()};

  const auto check_same = [&](auto sparse) {
    auto dense = sparse;
    sparse.learn(rows);
    for (Index t = 0; t < count; ++t) dense.update(states.col(t), rewards(t), states.col(t + 1));
    CHECK(relative_error(sparse.weights(), dense.weights()) < 1e-9);
    CHECK(relative_error(sparse.trace(), dense.trace()) < 1e-12);
  };
  for (const double lambda : {0.0, 0.7}) {
    check_same(Sized(k, {0.9, lambda, Method::uncorrected, 1}));
    check_same(TD<>(k, {0.9, lambda, 0.1}));
  }
}

}  // namespace lstd::test
