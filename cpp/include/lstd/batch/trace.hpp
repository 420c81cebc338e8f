// The eligibility trace along a chunk:  z <- decay z + x,  and zero after a trajectory ends.
//
// A Trace works in place on a padded vector, which so carries z from chunk to chunk. Its `advance`
// takes in consecutive rows, and adds Σ weight z to `total`.
#pragma once

#include <lstd/batch/chunk.hpp>
#include <lstd/detail/trajectories.hpp>
#include <lstd/detail/vectors.hpp>

namespace lstd::batch {

using detail::kLanes;
using detail::Vec;

// The most rows that one call of `advance` takes.
inline constexpr Index kBand = 128;

template <class T>
using ForBand = detail::Array<T, kBand + 1>;

template <class X>
class Trace;

template <>
class Trace<Dense> {
 public:
  Trace(const Chunk<Dense>& chunk, Index k, double decay, double* z)
      : chunk_(chunk), k_(k), decay_(decay), z_(z) {}

  // Calls visit(i, j, x, z', z) for row first + i and the register at j. z' is the previous row's
  // trace, even if its trajectory has ended. Going down the rows keeps z out of memory.
  template <class Visit = detail::Ignore>
  LSTD_INLINE void advance(Index first, Index count, const double* weights, double* total,
                           Visit visit = {}) {
    using namespace detail;
    ForBand<double> decays;
    decays[0] = decay_;
    for (Index i = 0; i < count; ++i) decays[i + 1] = chunk_.ends(first + i) ? 0 : decay_;
    const Dense rows = chunk_.x.from(first);
    // The processor does not foresee this order of reading, so ask for later rows now.
    const Index ahead = std::max(count, kNumbersAhead / k_);
    const Dense coming = rows.from(std::min(ahead, chunk_.count - first - count));
    for (Index j = 0; j < k_; j += kLanes) {
      const Index lanes = std::min(kLanes, k_ - j);
      Vec z = load(z_ + j);
      Vec weighted = load(total + j);
      for (Index i = 0; i < count; ++i) {
        prefetch(coming.data, j * count + i * lanes);
        const Vec x = load_first(rows.row(i) + j, lanes);
        const Vec before = std::exchange(z, fma(splat(decays[i]), z, x));
        weighted = fma(splat(weights[i]), z, weighted);
        visit(i, j, x, before, z);
      }
      store(total + j, weighted);
      store(z_ + j, chunk_.ends(first + count - 1) ? splat(0) : zero_below(z, kSmallestTrace));
    }
  }

 private:
  static constexpr Index kNumbersAhead = 4096;

  Chunk<Dense> chunk_;
  Index k_;
  double decay_;
  double* z_;
};

// Going backwards gives each row's whole part in `total` and in the last z, so that a row's cost
// does not grow with k.
template <>
class Trace<Sparse> {
 public:
  Trace(const Chunk<Sparse>& chunk, Index k, double decay, double* z)
      : chunk_(chunk), width_{k}, decay_(decay), z_(z) {}

  void advance(Index first, Index count, const double* weights, double* total) {
    using namespace detail;
    ForBand<double> in_last;
    double in_total = 0;
    for (Index i = count - 1; i >= 0; --i) {
      const double goes_on = chunk_.ends(first + i) ? 0 : 1;
      in_total = weights[i] + goes_on * decay_ * in_total;
      in_last[i] = i == count - 1 ? goes_on : goes_on * decay_ * in_last[i + 1];
      chunk_.x.add_to(first + i, in_total, total);
    }
    add_scaled(width_, decay_ * in_total, z_, total);
    width_.each([&, left = splat(decay_ * in_last[0])](Index j) {
      store(z_ + j, zero_below(left * load(z_ + j), kSmallestTrace));
    });
    for (Index i = 0; i < count; ++i) chunk_.x.add_to(first + i, in_last[i], z_);
  }

 private:
  Chunk<Sparse> chunk_;
  detail::Width<> width_;
  double decay_;
  double* z_;
};

// Writes the traces at the ascending `rows` to `to`, k numbers each, and updates the `carried` one.
// Returns whether it met every row.
template <class X>
bool traces_at(const Chunk<X>& chunk, Index k, double decay, double* carried,
               const std::int64_t* rows, Index wanted, double* to) {
  detail::Line<Dynamic> z(k);
  detail::Line<Dynamic> picked(k);
  std::copy_n(carried, k, z.data());
  Trace<X> trace(chunk, k, decay, z.data());
  ForBand<double> weights{};
  Index found = 0;
  for (Index first = 0, count = 0; first < chunk.count; first += count) {
    count = std::min(kBand, chunk.count - first);
    const bool picking = found < wanted && rows[found] >= first && rows[found] < first + count;
    if (picking) count = static_cast<Index>(rows[found]) - first + 1;
    weights[count - 1] = picking ? 1 : 0;
    trace.advance(first, count, weights.data(), picked.data());
    weights[count - 1] = 0;
    if (!picking) continue;
    std::copy_n(picked.data(), k, to + k * found++);
    std::fill_n(picked.data(), k, 0.0);
  }
  std::copy_n(z.data(), k, carried);
  return found == wanted;
}

}  // namespace lstd::batch
