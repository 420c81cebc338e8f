// The weights that solve a System, kept up to date as terms u vᵀ and u reward are added to it:
//
//     weights += p (reward - vᵀ weights) / (1 + vᵀ p),      p = M⁻¹ u  (see tableau.hpp)
//
// Invariant: the active equations hold. A feature is active while the data tell it apart from the
// other active ones; the weights of the rest are free, and stay where they are. So a singular or
// nearly singular matrix needs no ridge, and no denominator is ever allowed to vanish.
#pragma once

#include <cmath>
#include <lstd/detail/free_weights.hpp>
#include <lstd/detail/wear.hpp>

namespace lstd::detail {

enum class Outcome : std::uint8_t {
  ordinary,      // one Sherman-Morrison step; gain() and denominator() describe it
  restructured,  // u lay outside the active equations, or the active set changed
  failed,        // the solution must be rebuilt
};

template <Index K, Index M>
class Solution {
 public:
  Solution(Index k, Index outputs)
      : weights(outputs, k),
        width_{k},
        outputs_(outputs),
        tableau_(k),
        excess_(outputs, k),
        row_squares_(k),
        column_squares_(k),
        gain_(k),
        explained_(outputs),
        scratch_(kScratchRows, k) {}

  Grid<M, K> weights;

  [[nodiscard]] LSTD_INLINE bool has_drifted() const { return wear_.has_drifted(); }
  LSTD_INLINE bool is_outdated() {
    return wear_.is_outdated([this] { return condition(); });
  }

  Tableau<K>& tableau() { return tableau_; }
  [[nodiscard]] const double* gain() const {
    return tableau_.full() ? tableau_.p.data() : gain_.data();
  }
  [[nodiscard]] double denominator() const { return denominator_; }

  // Adds u vᵀ to the matrix, and u rewards to the right side unless `rewards` is null.
  template <Index N>
  LSTD_INLINE Outcome add(Width<N> width, Team& team, const double* u, const double* v,
                          const double* rewards, Index member = -1) {
    u = tableau_.ordered(u);
    add_squares(width, u, row_squares_.data());
    add_squares(width, v, column_squares_.data());
    if (LSTD_UNLIKELY(!find_gain(width, team, u, v, member))) {
      return add_after_release(team, u, v, rewards);
    }
    apply(width, v, rewards);
    return !LSTD_UNLIKELY(!tableau_.full()) || !is_new(width, tableau_.p, u, row_squares_)
               ? Outcome::ordinary
               : admit(team, v);
  }

  // Solves from the sums, by Gauss-Jordan elimination and iterative refinement.
  void rebuild(Team& team, const System<K, M>& system) {
    const Index k = width_.k;
    tableau_.reset([&](Index j, double* to) { system.add_column(j, to); });
    copy(width_, system.sums.z_squares.data(), row_squares_.data());
    copy(width_, system.sums.d_squares.data(), column_squares_.data());
    system.each_correction([&](const double* u, const double* v) {
      add_squares(width_, u, row_squares_.data());
      add_squares(width_, v, column_squares_.data());
    });
    scratch_.clear();
    double* candidates = scratch_[0];
    for (Index j = 0; j < k; ++j) {
      const bool isolated = row_squares_[j] == 0 && column_squares_[j] == 0;
      if (isolated && system.ridge(j) > kFaintest) tableau_.activate_isolated(j);
      candidates[j] = column_squares_[j] == 0 && (isolated || system.ridge(j) == 0) ? 0 : 1;
      row_squares_[j] += system.ridge(j) + kFaintest;
      column_squares_[j] += system.ridge(j) + kFaintest;
    }
    std::fill(row_squares_.data() + k, row_squares_.data() + width_.size(), 1.0);
    std::fill(column_squares_.data() + k, column_squares_.data() + width_.size(), 1.0);
    eliminate(team, candidates, false);
    tableau_.settle(team);

    bool all_zero = true;
    for (Index output = 0; output < outputs_; ++output) {
      copy(width_, system.prior.weights[output], weights[output]);
      all_zero = all_zero && std::count(weights[output], weights[output] + k, 0.0) == k;
    }
    refine(team, system, all_zero);
    wear_.reset(condition());
  }

  // Removes the rounding error of the weights, by solving for what the equations still lack.
  void refine(Team& team, const System<K, M>& system, bool all_zero = false) {
    constexpr int kMostPasses = 4;
    for (int pass = 0; pass < kMostPasses; ++pass) {
      system.write_excess(weights, all_zero && pass == 0, excess_);
      bool converged = true;
      for (Index output = 0; output < outputs_; ++output) {
        tableau_.multiply(width_, team, tableau_.ordered(excess_[output]), scratch_[kZeroRow]);
        double* step = gain_.data();
        multiply_each(width_, tableau_.p.data(), tableau_.active(), step);
        add_scaled(width_, -1, step, weights[output]);
        multiply_each(width_, tableau_.p.data(), tableau_.inactive(), excess_[output]);
        set_scaled(width_, -1, excess_[output], excess_[output]);
        // Each pass squares the relative error, until the rounding of the sums is reached.
        converged = converged && size_of(step) <= 1e-14 * size_of(weights[output]);
      }
      if (converged) return;
    }
  }

  // A rebuild that also chooses the free weights.
  void solve(Team& team, const System<K, M>& system) {
    rebuild(team, system);
    if (!tableau_.full() &&
        spread_free_weights(team, system, tableau_, row_squares_, scratch_, weights)) {
      refine(team, system);
    }
  }

 private:
  // A floor under the sizes, so that what forgetting has all but erased counts as unseen.
  static constexpr double kFaintest = 1e-260;
  // A pivot this small, against the sizes of its row and column, is rounding noise.
  static constexpr double kRankTolerance = 1e-12;
  // A diagonal pivot is preferred until another is this many times larger.
  static constexpr double kDiagonalPreference = 10;

  // Estimates the condition number as the size of the scaled inverse's diagonal.
  LSTD_NOINLINE double condition() {
    double* diagonal = scratch_[0];
    tableau_.write_diagonal(diagonal);
    return std::sqrt(total(width_, [&](Index j) {
      const Vec entry = load(diagonal + j) * load(tableau_.active() + j);
      return (entry * load(row_squares_.data() + j)) * (entry * load(column_squares_.data() + j));
    }));
  }

  [[nodiscard]] double size_of(const double* w) const {
    return total(width_, [&](Index j) {
      return load(w + j) * load(column_squares_.data() + j) * load(w + j);
    });
  }

  [[nodiscard]] double scale(Index i, Index j) const {
    return std::sqrt(row_squares_[i]) * std::sqrt(column_squares_[j]);
  }

  // False if the denominator is so small or so large that the step would lose most digits.
  template <Index N>
  LSTD_INLINE bool find_gain(Width<N> width, Team& team, const double* u, const double* v,
                             Index member) {
    denominator_ = 1 + tableau_.multiply(width, team, u, v, member);
    if (LSTD_UNLIKELY(!tableau_.full()))
      multiply_each(width, tableau_.p.data(), tableau_.active(), gain_.data());
    return !LSTD_UNLIKELY(!(std::abs(denominator_) > 1e-4) || !(std::abs(denominator_) < 1e10));
  }

  template <Index N>
  LSTD_INLINE void apply(Width<N> width, const double* v, const double* rewards) {
    const double reciprocal = 1 / denominator_;
    tableau_.add(width, -reciprocal);
    wear_.note_step(denominator_, reciprocal);
    const Index m = M == Dynamic ? outputs_ : M;
    // Backwards and in groups, so that weights are still in the cache from their last use.
    for (Index output = m - 1; output >= 0; --output) {
      if (m > 1 && (output == m - 1 || output % kLanes == kLanes - 1)) {
        const Index first = output / kLanes * kLanes;
        dots(width, weights[first], output + 1 - first, v, &explained_[first]);
      }
      const double explained = m > 1 ? explained_[output] : dot(width, v, weights[0]);
      const double step = ((rewards ? rewards[output] : 0) - explained) * reciprocal;
      add_scaled(width, step, gain(), weights[output]);
      if (!LSTD_UNLIKELY(!tableau_.full())) continue;
      width.each([&, excess = excess_[output]](Index j) LSTD_INLINE_LAMBDA {
        const Vec outside = load(tableau_.p.data() + j) * load(tableau_.inactive() + j);
        store(excess + j, fma(splat(step), outside, load(excess + j)));
      });
    }
  }

  // Whether the inactive part of `product`, which is what the active features cannot explain of
  // `vector`, stands above the rounding error.
  template <Index N>
  LSTD_INLINE bool is_new(Width<N> width, const Line<K>& product, const double* vector,
                          const Line<K>& squares) const {
    constexpr double kNoiseSquared = 1e-16;
    return 0 < total(width, [&](Index j) LSTD_INLINE_LAMBDA {
             const Vec inactive = load(tableau_.inactive() + j);
             const Vec outside = load(product.data() + j) * inactive;
             const Vec whole = load(vector + j) * (inactive + load(tableau_.active() + j));
             return (outside * outside - splat(kNoiseSquared) * whole * whole) /
                    load(squares.data() + j);
           });
  }

  // After a step whose u was new: if v was too, the rank may have grown by one.
  LSTD_NOINLINE Outcome admit(Team& team, const double* v) {
    if (!is_new(width_, tableau_.q, v, column_squares_)) return Outcome::restructured;
    Index row = 0;
    Index column = 0;
    Index diagonal = 0;
    Array<double, 3> best{};
    for (Index j = 0; j < width_.k; ++j) {
      if (tableau_.active()[j] != 0) continue;
      const double p = tableau_.p[j] / row_squares_[j] * tableau_.p[j];
      const double q = tableau_.q[j] / column_squares_[j] * tableau_.q[j];
      if (p > best[0]) best[0] = p, row = j;
      if (q > best[1]) best[1] = q, column = j;
      if (p * q > best[2]) best[2] = p * q, diagonal = j;
    }
    if (best[2] * kDiagonalPreference * kDiagonalPreference > best[0] * best[1]) {
      row = column = diagonal;
    }
    if (std::abs(tableau_.entry(row, column)) > kRankTolerance * scale(row, column)) {
      tableau_.load_column(team, column);
      activate(row, column, true);
      wear_.note_pivot(condition());
    }
    return Outcome::restructured;
  }

  // A bad denominator means that the active block is about to become singular, or that it nearly
  // was. Taking the features at fault out first, and back in afterwards, costs O(k²) for each.
  LSTD_NOINLINE Outcome add_after_release(Team& team, const double* u, const double* v,
                                          const double* rewards) {
    const double original = std::abs(denominator_);
    do {
      if (!std::isfinite(denominator_) || !release_one(team)) return Outcome::failed;
    } while (!find_gain(width_, team, u, v, -1));
    apply(width_, v, rewards);
    wear_.note_step(original, 0);
    // A denominator within rounding of zero leaves only noise to pivot on.
    if (original > 1e-9) {
      copy(width_, tableau_.inactive(), scratch_[0]);
      eliminate(team, scratch_[0], true);
      wear_.note_pivot(condition());
    }
    return Outcome::restructured;
  }

  bool release_one(Team& team) {
    Index worst = -1;
    double most = 0;
    for (Index j = 0; j < width_.k; ++j) {
      const double blame = std::abs(gain()[j] * std::sqrt(column_squares_[j]) *
                                    (tableau_.q[j] * std::sqrt(row_squares_[j])));
      if (blame > most) most = blame, worst = j;
    }
    if (worst < 0) return false;
    tableau_.load_column(team, worst);
    if (!(std::abs(tableau_.p[worst]) * scale(worst, worst) > 1e-6)) return false;
    tableau_.exchange(worst);
    for (Index output = 0; output < outputs_; ++output) excess_[output][worst] = 0;
    return true;
  }

  // Activates each of the candidates (1 in `candidates`) that has a pivot above the noise, those
  // with the largest diagonal first. That order leaves the best-conditioned subset active.
  void eliminate(Team& team, double* candidates, bool move_weights) {
    const Index k = width_.k;
    double* diagonal = scratch_[1];
    double* row_scales = scratch_[2];  // reciprocals
    double* column_scales = scratch_[3];
    tableau_.write_diagonal(diagonal);
    for (Index j = 0; j < k; ++j) {
      row_scales[j] = tableau_.inactive()[j] / std::sqrt(row_squares_[j]);
      column_scales[j] = candidates[j] / std::sqrt(column_squares_[j]);
    }
    for (;;) {
      const Index j = position_of_largest(width_, [&](Index i) {
        // The small constant lets a candidate with a zero diagonal beat the others.
        const Vec size = abs(load(diagonal + i)) * load(row_scales + i) * load(column_scales + i);
        return (size + splat(1e-30)) * load(candidates + i);
      });
      if (j < 0 || j >= k) return;
      candidates[j] = 0;
      tableau_.load_column(team, j);
      const double* column = tableau_.p.data();
      Index i = position_of_largest(
          width_, [&](Index at) { return abs(load(column + at)) * load(row_scales + at); });
      if (i < 0) continue;
      const double largest = std::abs(column[i]) * row_scales[i];
      if (!(largest * column_scales[j] > kRankTolerance)) continue;
      if (std::abs(column[j]) * row_scales[j] * kDiagonalPreference > largest) i = j;
      const double pivot = column[i];
      activate(i, j, move_weights);
      width_.each([&](Index at) {
        const Vec change = load(column + at) * splat(1 / pivot) * load(tableau_.q.data() + at);
        store(diagonal + at, load(diagonal + at) - change);
      });
      row_scales[i] = row_scales[j];
      row_scales[j] = 0;
      if (i != j) diagonal[i] = tableau_.entry(i, i);
    }
  }

  // Lets inactive equation i determine feature j, whose column the tableau has loaded.
  void activate(Index i, Index j, bool move_weights) {
    if (i != j) {
      tableau_.swap_equations(i, j);
      std::swap(row_squares_[i], row_squares_[j]);
    }
    for (Index output = 0; move_weights && output < outputs_; ++output) {
      double* excess = excess_[output];
      std::swap(excess[i], excess[j]);
      const double step = -excess[j] / tableau_.p[j];
      width_.each([&, w = weights[output]](Index at) {
        const Vec change = splat(step) * load(tableau_.p.data() + at);
        store(w + at, fma(change, load(tableau_.active() + at), load(w + at)));
        store(excess + at, fma(change, load(tableau_.inactive() + at), load(excess + at)));
      });
      weights[output][j] += step;
      excess[j] = 0;
    }
    tableau_.exchange(j);
  }

  Width<> width_;
  Index outputs_;
  Tableau<K> tableau_;
  Grid<M, K> excess_;    // left side - right side of the inactive equations
  Line<K> row_squares_;  // Σ u² and Σ v², the sizes that make every test free of units
  Line<K> column_squares_;
  Line<K> gain_;       // the active part of p, while the rank is not full
  Line<M> explained_;  // vᵀ weights
  Grid<kScratchRows, K> scratch_;
  double denominator_ = 1;
  Wear wear_;
};

// weights = (A + corrections + R)⁻¹ (b + R initial_weights), as k contiguous numbers an output.
template <Index K, Index M>
void solve(Team& team, const System<K, M>& system, double* weights) {
  const Index k = system.width.k;
  Solution<K, M> solution(k, system.outputs);
  solution.solve(team, system);
  for (Index i = 0; i < system.outputs; ++i) std::copy_n(solution.weights[i], k, weights + i * k);
}

}  // namespace lstd::detail
