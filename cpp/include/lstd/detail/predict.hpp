// Values of many states. The weights are one padded row for each output.
//
// Dense features are checked by their sizes, which are summed in the same pass. Only if that sum is
// suspect does a second pass look for the entry at fault.
#pragma once

#include <lstd/detail/checks.hpp>
#include <lstd/detail/product.hpp>
#include <optional>

namespace lstd::detail {

template <Index K, Index M>
class Predictor {
 public:
  Predictor(const Grid<M, K>& weights, Index k, Index outputs)
      : weights_(weights), k_(k), outputs_(outputs) {}

  Status write(Team& /*team*/, const Sparse& x, Index count, double* values) const {
    for (Index t = 0; t < count; ++t) {
      if (const Status status = x.check("x", t, k_); !status.ok()) return status;
      for (Index output = 0; output < outputs_; ++output) *values++ = x.dot(t, weights_[output]);
    }
    return {};
  }

  template <class Features>
  Status write(Team& team, const Features& x, Index count, double* values) const {
    std::atomic<bool> suspect{false};
    // Reading a number from memory takes as long as many operations on it.
    team.split(count, kLanes, flops_of(count, k_, outputs_ + 8), [&](Index first, Index last) {
      if (!write_part(x.from(first), last - first, values + first * outputs_)) {
        suspect.store(true, std::memory_order_relaxed);
      }
    });
    if (!suspect.load(std::memory_order_relaxed)) return {};
    const auto check = [&](Index /*first*/, Index size, Dense rows) {
      Status status;
      for (Index t = 0; t < size && status.ok(); ++t) status = rows.check("x", t, k_);
      return status;
    };
    return each_dense_run(count, k_, check, x);
  }

 private:
  // This and the following return whether the features are surely valid.
  template <class Features>
  bool write_part(const Features& x, Index count, double* values) const {
    if constexpr (std::is_same_v<Features, Strided>) {
      if (outputs_ == 1 && x.columns().data != nullptr)
        return by_columns(x.columns(), count, values);
    }
    std::optional<Grid<Dynamic, Dynamic>> turned;
    if (K == Dynamic && outputs_ >= kLanes / 2 && count >= 64) {
      turned.emplace(padded(k_), outputs_);
      transpose(weights_[0], weights_.stride(), outputs_, k_, (*turned)[0], turned->stride());
    }
    bool valid = true;
    const auto write_run = [&](Index first, Index size, Dense rows) {
      double* to = values + first * outputs_;
      valid &= turned ? by_product(*turned, rows, size, to) : by_rows(rows, size, to);
      return Status{};
    };
    return each_dense_run(count, k_, write_run, x).ok() && valid;
  }

  bool by_rows(Dense x, Index count, double* values) const {
    return with_width<K>(k_, [&](auto width) {
      double size = 0;
      for (Index output = 0; output < outputs_; ++output) {
        size =
            dot_rows(width, x.data, x.stride, count, weights_[output], values + output, outputs_);
      }
      return size <= kLargestInput;
    });
  }

  // `turned` has one row for each feature.
  bool by_product(const Grid<Dynamic, Dynamic>& turned, Dense x, Index count,
                  double* values) const {
    constexpr Index kBand = 48;
    Grid<Dynamic, Dynamic> band(kBand, outputs_);
    const Width<> width{k_};
    const Index ahead = kBand * x.stride;
    bool valid = true;
    for (Index first = 0; first < count; first += kBand) {
      const Index size = std::min(kBand, count - first);
      multiply({band[0], band.stride(), x.row(first), x.stride, 1, turned[0], turned.stride(), k_,
                false},
               size, outputs_);
      for (Index t = 0; t < size; ++t) {
        const double* row = x.row(first + t);
        width.each([&](Index j) LSTD_INLINE_LAMBDA { prefetch(row, j + ahead); });
        valid &= all_at_most(plus_squares(width, row, splat(1)), kSafeSquares);
        std::copy_n(band[t], outputs_, values + (first + t) * outputs_);
      }
    }
    return valid;
  }

  // Row j of `columns` is feature j of every state.
  bool by_columns(Dense columns, Index count, double* values) const {
    constexpr Index kBand = 2048;  // values that stay in the first-level cache
    constexpr Index kAtOnce = 4;
    constexpr Index kAhead = 64;
    Array<Vec, kAtOnce> squares;
    squares.fill(splat(1));
    Line<kBand> sums(kBand);
    for (Index first = 0; first < count; first += kBand) {
      const Width<> band{std::min(kBand, count - first)};
      for (Index j = 0; j < k_; j += kAtOnce) {
        Array<const double*, kAtOnce> from;
        Array<Vec, kAtOnce> factors;
        for (Index i = 0; i < kAtOnce; ++i) {
          from[i] = columns.row(std::min(j + i, k_ - 1)) + first;
          factors[i] = splat(j + i < k_ ? weights_[0][j + i] : 0);
        }
        band.each_unpadded([&](Index t, auto read) LSTD_INLINE_LAMBDA {
          Vec sum = j == 0 ? splat(0) : load(&sums[t]);
          LSTD_UNROLL
          for (Index i = 0; i < kAtOnce; ++i) {
            prefetch(from[i] + t, kAhead);
            const Vec entries = read(from[i]);
            sum = fma(factors[i], entries, sum);
            squares[i] = fma(entries, entries, squares[i]);
          }
          store(&sums[t], sum);
        });
      }
      std::copy_n(sums.data(), band.k, values + first);
    }
    return all_at_most((squares[0] + squares[1]) + (squares[2] + squares[3]), kSafeSquares);
  }

  const Grid<M, K>& weights_;
  Index k_;
  Index outputs_;
};

}  // namespace lstd::detail
