// The eligibility trace along a chunk:  z <- decay z + x,  and zero after a trajectory ends.
//
// A Trace works in place on a padded vector, which so carries z from chunk to chunk. Its `advance`
// takes in consecutive rows, adds Σ weight z to `total`, and shows each step to a visitor.
#pragma once

#include <cmath>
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

// Invariant: z is zero outside the active registers, those that recent rows have touched. So a
// row's cost does not grow with k.
template <>
class Trace<Sparse> {
 public:
  Trace(const Chunk<Sparse>& chunk, Index k, double decay, double* z)
      : chunk_(chunk),
        decay_(decay),
        lifetime_(decay < 1 ? 1 + static_cast<Index>(std::log(kNegligible) / std::log(decay))
                            : chunk.count),
        z_(z),
        before_(k),
        active_(detail::padded(k) / kLanes),
        expiry_(detail::padded(k) / kLanes) {
    for (Index j = 0; j < k; ++j) {
      if (z[j] != 0) touch(j, -1);
    }
  }

  // Calls visit(t, z') after row t is taken in. The visitor may overwrite z', the trace before it.
  template <class Visit = detail::Ignore>
  void advance(Index first, Index count, const double* weights, double* total, Visit visit = {}) {
    for (Index t = first; t < first + count; ++t) {
      step(t);
      add_scaled(weights[t - first], z_, total);
      visit(t, before_.data());
      if (chunk_.ends(t)) clear();
    }
  }

  // Calls body(j) at the start j of each active register.
  template <class Body>
  LSTD_INLINE void each(Body body) const {
    const Index* active = active_.data();
    for (Index i = 0, count = n_active_; i < count; ++i) body(active[i]);
  }

  // to += factor * from, in the active registers.
  LSTD_INLINE void add_scaled(double factor, const double* from, double* to) const {
    using namespace detail;
    each([=](Index j) LSTD_INLINE_LAMBDA {
      store(to + j, fma(splat(factor), load(from + j), load(to + j)));
    });
  }

 private:
  static constexpr double kNegligible = 1e-20;

  LSTD_INLINE void step(Index t) {
    using namespace detail;
    const Sparse& x = chunk_.x;
    for (Index e = x.begin(t); e < x.end(t); ++e) touch(x.indices[e], t);
    Index kept = 0;
    each([&, z = z_, before = before_.data(), decay = decay_](Index j) LSTD_INLINE_LAMBDA {
      if (expiry_[j / kLanes] <= t + 1) return drop(j);
      const Vec old = load(z + j);
      store(before + j, old);
      store(z + j, zero_below(splat(decay) * old, kSmallestTrace));
      active_[kept++] = j;
    });
    n_active_ = kept;
    x.add_to(t, 1, z_);
  }

  // A register lives for `lifetime_` rows after the one that touched it.
  void touch(Index feature, Index t) {
    Index& expiry = expiry_[feature / kLanes];
    if (expiry == 0) active_[n_active_++] = feature / kLanes * kLanes;
    expiry = t + 2 + lifetime_;
  }

  void drop(Index j) {
    detail::store(z_ + j, detail::splat(0));
    expiry_[j / kLanes] = 0;
  }

  void clear() {
    each([&](Index j) { drop(j); });
    n_active_ = 0;
  }

  Chunk<Sparse> chunk_;
  double decay_;
  Index lifetime_;
  double* z_;
  detail::Line<Dynamic> before_;
  detail::Buffer<Index, Dynamic> active_;
  Index n_active_ = 0;
  detail::Buffer<Index, Dynamic> expiry_;  // 0 for a register that is not active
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
