// Estimates what a recursive inverse has lost to rounding, and so when to rebuild it from the sums.
#pragma once

#include <algorithm>
#include <lstd/detail/simd.hpp>

namespace lstd::detail {

class Wear {
 public:
  // After a rebuild.
  void reset(double condition) {
    drift_ = worst_condition_ = 0;
    note_pivot(condition);
  }

  // After the active set has changed.
  void note_pivot(double condition) {
    note_condition(condition);
    pivoted_condition_ = condition;
  }

  // After a Sherman-Morrison step. A denominator far from 1, either way, cancels digits.
  LSTD_INLINE void note_step(double denominator, double reciprocal) {
    drift_ += denominator * denominator + reciprocal * reciprocal + drift_of_any_step_;
  }

  [[nodiscard]] LSTD_INLINE bool has_drifted() const { return LSTD_UNLIKELY(drift_ > kMostDrift); }

  // Whether a rebuild would now gain many digits. Either the matrix is much better conditioned
  // than it has been, and what was lost then does not come back by itself; or the data have so
  // outgrown a tiny ridge that the features it held apart should become inactive.
  // Asked once a step, and calls condition() only now and then.
  template <class Condition>
  LSTD_INLINE bool is_outdated(Condition condition) {
    if (!LSTD_UNLIKELY(--steps_to_next_look_ <= 0)) return false;
    const double now = condition();
    note_condition(now);
    const bool recovered = worst_condition_ > kFragile && now * kMuch < worst_condition_;
    return now < kWorthRebuilding ? recovered
                                  : now > 3 * std::max(pivoted_condition_, kWorthRebuilding);
  }

 private:
  static constexpr double kMostDrift = 1e12;
  // Condition numbers.
  static constexpr double kFragile = 1e8;
  static constexpr double kWorthRebuilding = 1e11;
  static constexpr double kMuch = 30;

  void note_condition(double condition) {
    worst_condition_ = std::max(worst_condition_, condition);
    // Any step errs by the condition number, but only in how the weights move from here on.
    drift_of_any_step_ = 1e7 + 1e-8 * condition * condition;
    steps_to_next_look_ = worst_condition_ > kFragile ? 1 : 64;
  }

  double drift_ = 0;  // the squared error since the last rebuild, in units of the precision
  double drift_of_any_step_ = 0;
  double worst_condition_ = 0;    // since the last rebuild
  double pivoted_condition_ = 0;  // when the active set last changed
  int steps_to_next_look_ = 0;
};

}  // namespace lstd::detail
