// Chooses the weights that the equations leave free, as a vanishing ridge would: dependent features
// share their weight, which is what lets overlapping tiles generalise. No value that the data
// determine changes.
//
// The columns of L = [-T_JIᵀ; I] (see tableau.hpp) span the directions that no trace has a part in,
// and conjugate gradients find the L c nearest to weights - initial_weights.
#pragma once

#include <cmath>
#include <lstd/detail/system.hpp>
#include <lstd/detail/tableau.hpp>

namespace lstd::detail {

inline constexpr Index kScratchRows = 6;
inline constexpr Index kZeroRow = kScratchRows - 1;  // is never written

// `row_squares` are the sizes of the equations. Returns whether any weight moved.
template <Index K, Index M>
bool spread_free_weights(Team& team, const System<K, M>& system, Tableau<K>& tableau,
                         const Line<K>& row_squares, Grid<kScratchRows, K>& scratch,
                         Grid<M, K>& weights) {
  const Width<> width = system.width;
  const Index k = width.k;
  double* metric = scratch[0];
  double* residual = scratch[1];
  double* direction = scratch[2];
  double* lifted = scratch[3];
  double* work = scratch[4];
  for (Index i = 0; i < k; ++i) {
    const double ridge = system.ridge(tableau.equation(i));
    metric[i] = ridge > 0 ? ridge : row_squares[i];
  }
  // -p_J = Lᵀ (metric ∘ vector)
  const auto lower = [&](const double* vector) {
    multiply_each(width, metric, vector, work);
    tableau.multiply(width, team, work, scratch[kZeroRow]);
    multiply_each(width, tableau.p.data(), tableau.inactive(), work);
  };
  bool moved = false;
  for (Index output = 0; output < system.outputs; ++output) {
    double* w = weights[output];
    for (Index i = 0; i < k; ++i) {
      const Index j = tableau.equation(i);
      lifted[i] = w[j] - system.prior.weights[output][j];
    }
    lower(lifted);
    set_scaled(width, -1, work, residual);
    std::fill_n(direction, width.size(), 0.0);
    double target = 0;
    for (Index i = 0; i < k; ++i) target += 1e-16 * metric[i] * lifted[i] * lifted[i];
    double previous = 1;
    for (int iteration = 0; iteration < 30; ++iteration) {
      double norm = 0;
      for (Index i = 0; i < k; ++i) norm += residual[i] / metric[i] * residual[i];
      if (!(norm > target)) break;
      for (Index i = 0; i < k; ++i) {
        direction[i] = residual[i] / metric[i] + norm / previous * direction[i];
      }
      previous = norm;
      tableau.multiply_transposed(team, direction, work);
      for (Index i = 0; i < k; ++i) lifted[i] = direction[i] - tableau.active()[i] * work[i];
      lower(lifted);
      const double step = -norm / dot(width, direction, work);
      if (!std::isfinite(step)) break;
      add_scaled(width, step, work, residual);
      for (Index i = 0; i < k; ++i) w[tableau.equation(i)] -= step * lifted[i];
      moved = true;
    }
  }
  return moved;
}

}  // namespace lstd::detail
