// Keeps a Solution level with a History, for as long as someone keeps reading it.
//
// Every method takes Boyan's step, u = z and v = x - g next_x. The latest row's correction z aheadᵀ
// has the same u, so it is not added to the inverse but held aside and applied to the weights:
//
//     weights_method = weights - p (aheadᵀ weights) / (1 + vᵀp + aheadᵀp).
//
// The corrections of other open trajectories, and any that this formula would spoil, are included
// in the Solution as terms of their own, and taken out again when their trajectory moves on.
#pragma once

#include <lstd/detail/history.hpp>
#include <lstd/detail/solution.hpp>

namespace lstd::detail {

template <Index K, Index M>
class Follower {
 public:
  Follower(Index k, Index outputs)
      : width_{k},
        solution_(k, outputs),
        corrections_(k),
        corrected_(outputs, k),
        rebuild_cost_(128 + k / 2) {}

  std::int64_t rebuilds = 0;

  [[nodiscard]] bool active() const { return active_; }
  void stop() { active_ = false; }

  // Stops if, after `count` more unread rows, solving afresh will be cheaper than catching up.
  void expect_unread(Index count) {
    unread_ += count;
    if (unread_ > 48 + width_.k / 2 || (unread_ > kManyRows && unread_ > step_)) stop();
  }

  // The weights of the method, one row for each output. Valid after `read` or `follow`.
  [[nodiscard]] const Grid<M, K>& weights() const {
    return held_ < 0 ? solution_.weights : corrected_;
  }

  [[nodiscard]] bool is_level(const History<K, M>& history) const {
    return active_ && step_ == history.steps() && unread_ == 0;
  }

  // Brings the weights up to date.
  LSTD_NOINLINE void read(Team& team, History<K, M>& history) {
    if (active_) {
      catch_up(team, history);
      if (unread_ > kManyRows) {
        active_ = include_held(team, true);
        history.sum_through(team, history.block.size);
        solution_.refine(team, history.system(corrections_, step_));
      }
    }
    if (!active_) {
      step_ = history.steps();
      history.write_corrections(history.options.method, corrections_);
      history.sum_through(team, history.block.size);
      solution_.solve(team, history.system(corrections_, step_));
      note_rebuild(history);
      paid_until_ = step_ - kBurst * rebuild_cost_;
      active_ = true;
    }
    unread_ = 0;
  }

  LSTD_INLINE void catch_up(Team& team, History<K, M>& history, Tracked tracked = {}) {
    if (!active_ || step_ == history.steps()) return;
    with_width<K>(width_.k, [&](auto width) { this->follow(width, team, history, tracked); });
  }

  // Takes row t of the block, which is the next one, and writes out what is tracked. `member` is
  // its place in the prepared batch, or -1. False if the Solution had to be rebuilt.
  template <Index N>
  LSTD_INLINE bool follow_row(Width<N> width, Team& team, History<K, M>& history, Index t,
                              Tracked tracked, Index member = -1) {
    const Block<K, M>& block = history.block;
    const Index k = K == Dynamic ? width.k : K;
    const Index m = history.outputs();
    const bool corrects = history.correction != 0;
    if (tracked.values) dots(width, weights()[0], m, block.x[t], tracked.values);
    bool sound = !corrects || withdraw(team, block.slot[t] < 0 ? ~block.slot[t] : block.slot[t]);
    const Outcome outcome =
        LSTD_UNLIKELY(!sound)
            ? Outcome::failed
            : solution_.add(width, team, block.z[t], block.d[t], block.d[t] + k, member);
    ++step_;
    sound = outcome != Outcome::failed && !is_due();
    if (corrects && block.slot[t] >= 0) {
      held_ = block.slot[t];
      const bool holds = sound && outcome == Outcome::ordinary && hold(width, block.ahead[t], m);
      // If the next row is of the same trajectory, it takes this correction away unused.
      if (!holds || t + 1 == block.size || block.slot[t + 1] != held_) {
        copy(width, block.z[t], corrections_[held_].u.data());
        copy(width, block.ahead[t], corrections_[held_].v.data());
      }
      if (LSTD_UNLIKELY(!holds)) sound = include_held(team, sound);
    }
    if (LSTD_UNLIKELY(!sound)) rebuild(team, history, t + 1);
    if (tracked.weights) write_weights(weights(), k, m, tracked.weights);
    return sound;
  }

  // A trajectory was ended from outside, after a catch_up.
  void forget_trajectory(Team& team, Index slot) {
    if (!active_ || slot >= corrections_.size()) return;
    if (slot == held_) held_ = -1;
    if (corrections_[slot].included && !withdraw(team, slot)) stop();
  }

  // The tableau of the method's own matrix.
  Tableau<K>& complete_tableau(Team& team, History<K, M>& history) {
    read(team, history);
    active_ = include_held(team, true);
    read(team, history);
    solution_.tableau().settle(team);
    return solution_.tableau();
  }

  // k × m, row-major
  static void write_weights(const Grid<M, K>& weights, Index k, Index m, double* to) {
    if (m == 1) {
      std::copy_n(weights[0], k, to);
      return;
    }
    for (Index j = 0; j < k; ++j) {
      for (Index output = 0; output < m; ++output) to[j * m + output] = weights[output][j];
    }
  }

 private:
  static constexpr Index kManyRows = 16;

  // Rebuilds against drift are paid for in rows, so that they cost O(k²) a row at worst.
  static constexpr std::int64_t kBurst = 3;

  [[nodiscard]] std::int64_t credit() const { return step_ - paid_until_; }

  LSTD_INLINE bool is_due() {
    // The last may borrow, since drift tends to have spent the credit just before.
    return LSTD_UNLIKELY(step_ >= renewal_) ||
           (solution_.has_drifted() && credit() >= rebuild_cost_) ||
           (solution_.is_outdated() && credit() > -kBurst * rebuild_cost_);
  }

  // In the middle of a stream, from the block's first `through` rows.
  LSTD_NOINLINE void rebuild(Team& team, History<K, M>& history, Index through) {
    history.sum_through(team, through);
    solution_.rebuild(team, history.system(corrections_, step_));
    note_rebuild(history);
    const std::int64_t burst = kBurst * rebuild_cost_;
    paid_until_ = step_ - std::clamp(credit(), -burst, burst) + rebuild_cost_;
  }

  void note_rebuild(const History<K, M>& history) {
    renewal_ = history.forgetting.next_renewal(step_);
    held_ = -1;
    ++rebuilds;
  }

  // Takes the block's new rows.
  template <Index N>
  LSTD_NOINLINE void follow(Width<N> width, Team& team, History<K, M>& history, Tracked tracked) {
    const Index size = history.block.size;
    Index batch_first = 0;
    Index batch_end = 0;
    for (Index t = size - static_cast<Index>(history.steps() - step_); t < size; ++t) {
      if (N == Dynamic && t >= batch_end) batch_end = prepare(team, history.block, batch_first = t);
      const Index member = t < batch_end ? t - batch_first : -1;
      if (!follow_row(width, team, history, t, tracked, member)) batch_end = 0;
      tracked = tracked.from(1, width.k, history.outputs());
    }
    solution_.tableau().drop_batch();
  }

  // Prepares a batch that starts at row `first`, if that pays, and returns where it ends.
  Index prepare(Team& team, const Block<K, M>& block, Index first) {
    const Index count = solution_.tableau().worth_preparing(block.size - first);
    if (count == 0) {
      solution_.tableau().drop_batch();
      return first;
    }
    solution_.tableau().prepare(team, block.z[first], block.z.stride(), block.d[first],
                                block.d.stride(), count);
    return first + count;
  }

  template <Index N>
  LSTD_INLINE bool hold(Width<N> width, const double* ahead, Index m) {
    const double before = solution_.denominator();
    const double after = before + dot(width, ahead, solution_.gain());
    const double size = std::abs(before);
    if (LSTD_UNLIKELY(!(std::abs(after) > 1e-4 * size && std::abs(after) < 1e5 * size)))
      return false;
    for (Index output = 0; output < m; ++output) {
      const double* plain = solution_.weights[output];
      const Vec step = splat(-dot(width, ahead, plain) / after);
      width.each([&, gain = solution_.gain(), to = corrected_[output]](Index j) LSTD_INLINE_LAMBDA {
        store(to + j, fma(step, load(gain + j), load(plain + j)));
      });
    }
    return true;
  }

  // Moves the held correction into the System, and into the Solution if that is `sound`.
  LSTD_NOINLINE bool include_held(Team& team, bool sound) {
    if (held_ < 0) return sound;
    Correction<K>& correction = corrections_[std::exchange(held_, -1)];
    correction.included = true;
    return sound && add_term(team, correction);
  }

  // Removes a trajectory's correction. False if that leaves the Solution in need of a rebuild.
  LSTD_INLINE bool withdraw(Team& team, Index slot) {
    if (LSTD_UNLIKELY(slot != held_)) return withdraw_included(team, slot);
    held_ = -1;
    return true;
  }

  LSTD_NOINLINE bool withdraw_included(Team& team, Index slot) {
    corrections_.grow_to(slot + 1);
    const bool sound = include_held(team, true);
    Correction<K>& correction = corrections_[slot];
    if (!std::exchange(correction.included, false)) return sound;
    set_scaled(width_, -1, correction.u.data(), correction.u.data());
    return sound && add_term(team, correction);
  }

  LSTD_NOINLINE bool add_term(Team& team, const Correction<K>& term) {
    return solution_.add(width_, team, term.u.data(), term.v.data(), nullptr) != Outcome::failed;
  }

  Width<> width_;
  Solution<K, M> solution_;
  Slots<Correction<K>> corrections_;
  Grid<M, K> corrected_;  // the weights with the held correction applied
  Index held_ = -1;       // slot of the held correction
  Index unread_ = 0;
  std::int64_t step_ = 0;  // rows in the Solution
  std::int64_t renewal_ = 0;
  std::int64_t rebuild_cost_;    // in rows, and on the high side
  std::int64_t paid_until_ = 0;  // the step by which past rebuilds will have been paid for
  bool active_ = false;
};

}  // namespace lstd::detail
