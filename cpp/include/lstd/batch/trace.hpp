// The eligibility trace along a chunk:  z <- decay z + x.
//
// Invariant: z is zero outside the registers that `each` visits. With sparse rows those are only
// the registers that recent rows have touched, so a row's cost does not grow with k.
#pragma once

#include <cmath>
#include <lstd/detail/trajectories.hpp>
#include <lstd/detail/vectors.hpp>
#include <lstd/rows.hpp>

namespace lstd::batch {

// Works in place on a padded vector, which so carries the trace from chunk to chunk.
template <class X>
class Trace;

template <>
class Trace<Dense> {
 public:
  Trace(Index k, double decay, double* z) : width_{k}, decay_(decay), z_(z) {}

  // Calls body(j) at the start j of each register that may be nonzero.
  template <class Body>
  LSTD_INLINE void each(Body body) const {
    width_.each(body);
  }

  // Takes in row t. Also sets u = x + lag * (z before the row), in the registers of `each`.
  LSTD_INLINE void step(const Dense& x, Index t, double lag, double* u) {
    using namespace detail;
    width_.each_unpadded([=, z = z_, decay = decay_](Index j, auto read) LSTD_INLINE_LAMBDA {
      const Vec before = load(z + j);
      const Vec row = read(x.row(t));
      store(u + j, fma(splat(lag), before, row));
      store(z + j, zero_below(fma(splat(decay), before, row), kSmallestTrace));
    });
  }

  void clear() { std::fill_n(z_, width_.size(), 0.0); }

 private:
  detail::Width<> width_;
  double decay_;
  double* z_;
};

template <>
class Trace<Sparse> {
 public:
  Trace(Index k, double decay, double* z)
      : decay_(decay),
        lifetime_(decay < 1 ? 1 + static_cast<Index>(std::log(kNegligible) / std::log(decay))
                            : kForever),
        z_(z),
        active_(detail::padded(k) / kLanes),
        expiry_(detail::padded(k) / kLanes) {
    for (Index j = 0; j < k; ++j) {
      if (z[j] != 0) touch(j, -1);
    }
  }

  template <class Body>
  LSTD_INLINE void each(Body body) const {
    const Index* active = active_.data();
    for (Index i = 0, count = n_active_; i < count; ++i) body(active[i]);
  }

  LSTD_INLINE void step(const Sparse& x, Index t, double lag, double* u) {
    using namespace detail;
    for (Index e = x.begin(t); e < x.end(t); ++e) touch(x.indices[e], t);
    Index kept = 0;
    each([&, z = z_, decay = decay_](Index j) LSTD_INLINE_LAMBDA {
      const Vec before = load(z + j);
      store(u + j, splat(lag) * before);
      if (expiry_[j / kLanes] > t + 1) {
        store(z + j, zero_below(splat(decay) * before, kSmallestTrace));
        active_[kept++] = j;
      } else {
        store(z + j, splat(0));
        expiry_[j / kLanes] = 0;
      }
    });
    n_active_ = kept;
    x.add_to(t, 1, z_);
    x.add_to(t, 1, u);
  }

  void clear() {
    each([&](Index j) {
      detail::store(z_ + j, detail::splat(0));
      expiry_[j / kLanes] = 0;
    });
    n_active_ = 0;
  }

 private:
  static constexpr Index kLanes = detail::kLanes;
  static constexpr double kNegligible = 1e-20;
  static constexpr Index kForever = Index{1} << 30;

  // A register lives for `lifetime_` rows after the one that touched it.
  void touch(Index feature, Index t) {
    Index& expiry = expiry_[feature / kLanes];
    if (expiry == 0) active_[n_active_++] = feature / kLanes * kLanes;
    expiry = t + 2 + lifetime_;
  }

  double decay_;
  Index lifetime_;
  double* z_;
  detail::Buffer<Index, Dynamic> active_;
  Index n_active_ = 0;
  detail::Buffer<Index, Dynamic> expiry_;  // 0 for a register that is not active
};

// to += factor z
template <class X>
LSTD_INLINE void add_trace(const Trace<X>& trace, double factor, const double* z, double* to) {
  using namespace detail;
  trace.each([=](Index j) LSTD_INLINE_LAMBDA {
    store(to + j, fma(splat(factor), load(z + j), load(to + j)));
  });
}

}  // namespace lstd::batch
