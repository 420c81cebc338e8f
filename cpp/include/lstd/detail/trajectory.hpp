// One trajectory, and what a row does to it:  z <- rho (g_previous λ z + x).
//
// Invariant: `discount` is zero whenever a trajectory is not open, so its old trace counts for
// nothing and need not be cleared.
#pragma once

#include <cstdint>
#include <lstd/detail/vectors.hpp>
#include <lstd/rows.hpp>

namespace lstd::detail {

// Trace entries below this become zero, since subnormal numbers are slow.
inline constexpr double kSmallestTrace = 1e-150;
// Products of importance ratios can grow a trace without bound. Sums of squares hold up to here.
inline constexpr double kLargestTrace = 1e130;

// What a trajectory's last row left behind, apart from vectors.
struct Progress {
  void close() {
    open = false;
    discount = 0;
  }

  double discount = 0;
  std::int64_t step = 0;  // rows of all streams up to and including it
  std::uint64_t next_key = 0;
  bool open = false;
};

template <Index K>
struct Trajectory : Progress {
  explicit Trajectory(Index k) : trace(k), next_x(k) {}

  Line<K> trace;
  Line<K> next_x;  // of the last row
  std::int64_t stream = 0;
  // During a call on sparse rows: the row that still holds next_x, and another slot that has one.
  Index sparse_row = -1;
  Index next_sparse_slot = -1;
};

// The numbers of one row, as a learner needs them.
struct Step {
  Index slot;
  double decay;     // of the trace: g_previous λ, or 0 in a trajectory's first row
  double discount;  // g
  double rho;
  bool has_rho;
  bool ends;  // terminated or truncated
  bool cuts;  // an open trajectory, since x is not its next_x
};

// When a trace decays, and when it ends.
struct Rules {
  double gamma;
  double lambda;

  // `continues` says that x is the previous next_x.
  [[nodiscard]] LSTD_INLINE Step step(const Signals& rows, Index t, Index slot,
                                      const Progress& before, bool continues) const {
    const bool terminated = LSTD_UNLIKELY(rows.terminated.get(t, false));
    return {slot,
            LSTD_UNLIKELY(!continues) ? 0 : before.discount * lambda,
            terminated ? 0 : rows.gamma.get(t, gamma),
            rows.rho.get(t, 1),
            bool(rows.rho),
            terminated || rows.truncated.get(t, false),
            !continues && before.open};
  }
};

template <Index N>
LSTD_INLINE void drop_tiny_entries(Width<N> width, Held<N>& trace) {
  width.each([&](Index j)
                 LSTD_INLINE_LAMBDA { trace.set(j, zero_below(trace[j], kSmallestTrace)); });
}

inline Status trace_overflow(double rho) {
  return {"rho", "the ratios so far have grown the trace past 1e130; lower lambda or clip them",
          rho, 0};
}

// Refuses a row that would take a trace past its limit. Only importance ratios can.
template <Index N>
LSTD_INLINE Status check_trace(Width<N> width, const Step& step, const Held<N>& trace,
                               const double* x) {
  if (!step.has_rho) return {};
  bool within = true;
  width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
    const Vec z = splat(step.rho) * fma(splat(step.decay), trace[j], read(x));
    within &= all_at_most(abs(z), kLargestTrace);
  });
  return within ? Status{} : trace_overflow(step.rho);
}

}  // namespace lstd::detail
