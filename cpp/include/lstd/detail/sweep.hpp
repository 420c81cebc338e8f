// The error of all three LSTD(lambda) methods after every row, for several settings at once.
//
// Each SIMD lane holds one (lambda, ridge) and runs Uncorrected LSTD, Algorithm 1(b) of Osogami
// (2020), with z' the trace before the row:
//
//   A <- A + (x - gamma (1 - lambda) z') x^T,    z <- gamma lambda z' + x,    b <- b + z reward.
//
// Without time limits that A is positive semidefinite on any data, so with a ridge no
// Sherman-Morrison denominator can vanish and the recursion needs no guard. The other methods
// differ from it by -(1 - c) gamma z next_x^T, with c = 0 for Boyan's and lambda for Mixed, which
// is applied on reading and so never feeds back.
//
// Invariant: with P = (A + ridge I)^-1, weights = P b, direction = P z, and P is `inverse` less
// the sum of gain row^T over the pending updates.
#pragma once

#include <algorithm>
#include <lstd/detail/storage.hpp>
#include <lstd/rows.hpp>

namespace lstd::detail {

// One matrix in both forms. `dense` is row-major.
struct SweepTable {
  const double* dense = nullptr;
  Sparse sparse;
};

struct SweepProblem {
  Index k = 0;
  double gamma = 0;
  SweepTable features;  // one row for each state
  // The error of weights w is |factor w - target|^2, which has `rank` terms.
  Index rank = 0;
  SweepTable factor;
  const double* target = nullptr;
};

struct SweepErrors {
  Vec boyan = splat(0);
  Vec uncorrected = splat(0);
  Vec mixed = splat(0);
};

template <Index K>
class Sweep {
 public:
  Sweep(const SweepProblem& problem, Vec lambda, Vec ridge)
      : lambda_(lambda),
        problem_(problem),
        inverse_(problem.k * problem.k),
        weights_(problem.k),
        direction_(problem.k),
        gains_(kBatch * problem.k),
        rows_(kBatch * problem.k) {
    for (Index i = 0; i < problem.k; ++i) inverse_[i * problem.k + i] = splat(1) / ridge;
  }

  LSTD_INLINE void learn(Index state, double reward, bool terminated) {
    const Index k = size();
    Vec* const gain = &gains_[pending() * k];
    Vec* const weights = weights_.data();
    Vec* const direction = direction_.data();
    multiply(state, gain, &rows_[pending() * k]);
    const Vec decay = splat(problem_.gamma) * lambda_;
    const Vec bootstrap = splat(problem_.gamma) - decay;
    for (Index i = 0; i < k; ++i) {
      const Vec column = gain[i];
      gain[i] = column - bootstrap * direction[i];
      direction[i] = column + decay * direction[i];
    }
    const auto [pivot, value, reach] = dots(problem_.features, state, gain, weights, direction);
    const Vec scale = splat(1) / (splat(1) + pivot);
    for (Index i = 0; i < k; ++i) {
      gain[i] = gain[i] * scale;
      direction[i] = direction[i] - gain[i] * reach;
      weights[i] = weights[i] + splat(reward) * direction[i] - gain[i] * value;
    }
    if (terminated) std::fill_n(direction, k, splat(0));
    if (kBatch == 1 || ++pending_ == kBatch) apply_pending();
  }

  // By Sherman-Morrison, each corrected solution is weights + shift * direction.
  LSTD_INLINE void add_errors(Index next_state, SweepErrors& total) const {
    const Vec* const weights = weights_.data();
    const Vec* const direction = direction_.data();
    const auto ahead = dots(problem_.features, next_state, weights, direction);
    const auto shift = [&](Vec size) { return size * ahead[0] / (splat(1) - size * ahead[1]); };
    const Vec boyan_shift = shift(splat(problem_.gamma));
    const Vec mixed_shift = shift(splat(problem_.gamma) * (splat(1) - lambda_));
    SweepErrors sums = total;
    for (Index i = 0; i < problem_.rank; ++i) {
      const auto [value, slope] = dots(problem_.factor, i, weights, direction);
      const Vec uncorrected = value - splat(problem_.target[i]);
      const Vec boyan = fma(boyan_shift, slope, uncorrected);
      const Vec mixed = fma(mixed_shift, slope, uncorrected);
      sums = {fma(boyan, boyan, sums.boyan), fma(uncorrected, uncorrected, sums.uncorrected),
              fma(mixed, mixed, sums.mixed)};
    }
    total = sums;
  }

 private:
  // Rank-one updates are applied this many at a time, to make fewer passes over a large inverse.
  static constexpr Index kBatch = K == Dynamic ? 4 : 1;

  [[nodiscard]] Index size() const { return K == Dynamic ? problem_.k : K; }
  [[nodiscard]] Index pending() const { return kBatch > 1 ? pending_ : 0; }

  // Calls visit(j, table(row, j)). Zeros are skipped, unless the loop is short enough to unroll.
  template <class Visit>
  LSTD_INLINE static void for_each_entry(const SweepTable& table, Index row, const Visit& visit) {
    if constexpr (K == Dynamic) {
      for (Index e = table.sparse.begin(row), last = table.sparse.end(row); e < last; ++e) {
        visit(table.sparse.indices[e], splat(table.sparse.values[e]));
      }
    } else {
      LSTD_UNROLL
      for (Index j = 0; j < K; ++j) visit(j, splat(table.dense[row * K + j]));
    }
  }

  // The product of one row of `table` with each of `vectors`.
  template <class... Vectors>
  LSTD_INLINE static auto dots(const SweepTable& table, Index row, const Vectors*... vectors) {
    std::array<Vec, sizeof...(Vectors)> products{};
    for_each_entry(table, row, [&](Index j, Vec x) LSTD_INLINE_LAMBDA {
      std::size_t i = 0;
      ((products[i] = fma(x, vectors[j], products[i]), ++i), ...);
    });
    return products;
  }

  // column = P x and row = x^T P, where x holds the features of `state`.
  LSTD_INLINE void multiply(Index state, Vec* column, Vec* row) const {
    const Index k = size();
    const SweepTable features = problem_.features;
    const Vec* const inverse = inverse_.data();
    for (Index i = 0; i < k; ++i) {
      Vec across = splat(0);
      Vec down = splat(0);
      for_each_entry(features, state, [&](Index j, Vec x) LSTD_INLINE_LAMBDA {
        across = fma(x, inverse[i * k + j], across);
        down = fma(x, inverse[j * k + i], down);
      });
      column[i] = across;
      row[i] = down;
    }
    for (Index update = 0; update < pending(); ++update) {
      const Vec* const old_gain = &gains_[update * k];
      const Vec* const old_row = &rows_[update * k];
      const auto [along_gain, along_row] = dots(features, state, old_gain, old_row);
      for (Index i = 0; i < k; ++i) {
        column[i] = column[i] - along_row * old_gain[i];
        row[i] = row[i] - along_gain * old_row[i];
      }
    }
  }

  LSTD_INLINE void apply_pending() {
    const Index k = size();
    const Vec* const rows = rows_.data();
    for (Index i = 0; i < k; ++i) {
      Array<Vec, kBatch> gains;
      for (Index update = 0; update < kBatch; ++update) gains[update] = gains_[update * k + i];
      Vec* const inverse = &inverse_[i * k];
      for (Index j = 0; j < k; ++j) {
        Vec entry = inverse[j];
        for (Index update = 0; update < kBatch; ++update) {
          entry = entry - gains[update] * rows[update * k + j];
        }
        inverse[j] = entry;
      }
    }
    pending_ = 0;
  }

  Vec lambda_;
  SweepProblem problem_;
  Buffer<Vec, if_fixed(K, K* K)> inverse_;  // row-major
  Buffer<Vec, K> weights_;
  Buffer<Vec, K> direction_;
  Buffer<Vec, K> gains_;  // k for each pending update
  Buffer<Vec, K> rows_;   // likewise
  Index pending_ = 0;
};

}  // namespace lstd::detail
