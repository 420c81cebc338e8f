// The equations to solve:  (A + Σ corrections + R) weights = b + R initial_weights.
#pragma once

#include <lstd/detail/sums.hpp>

namespace lstd::detail {

// The term u vᵀ = c g z next_xᵀ that Uncorrected and Mixed LSTD add for one open trajectory.
template <Index K>
struct Correction {
  explicit Correction(Index k) : u(k), v(k) {}

  Line<K> u;
  Line<K> v;
  bool included = false;  // in the System
};

template <Index K, Index M>
struct Prior {
  Prior(Index k, Index outputs) : ridge(k), weights(outputs, k) {}

  Line<K> ridge;
  Grid<M, K> weights;  // one row for each output, as everywhere inside the library
};

// A view, in the units of the stored sums.
template <Index K, Index M>
struct System {
  Width<> width;
  Index outputs;
  const Sums<K, M>& sums;
  const Slots<Correction<K>>& corrections;
  const Prior<K, M>& prior;
  double ridge_weight;

  [[nodiscard]] double ridge(Index j) const { return ridge_weight * prior.ridge[j]; }

  template <class Visit>
  void each_correction(Visit visit) const {
    for (Index slot = 0; slot < corrections.size(); ++slot) {
      if (corrections[slot].included) visit(corrections[slot].u.data(), corrections[slot].v.data());
    }
  }

  // to += column j of the matrix
  void add_column(Index j, double* to) const {
    sums.add_column(j, 1, to);
    each_correction([&](const double* u, const double* v) {
      if (v[j] != 0) add_scaled(width, v[j], u, to);
    });
    to[j] += ridge(j);
  }

  // excess = left side - right side
  void write_excess(const Grid<M, K>& weights, bool all_zero, Grid<M, K>& excess) const {
    for (Index output = 0; output < outputs; ++output) {
      const double* w = weights[output];
      double* to = excess[output];
      std::fill_n(to, width.size(), 0.0);
      for (Index j = 0; j < width.k; ++j) to[j] = ridge(j) * (w[j] - prior.weights[output][j]);
      sums.add_column(width.k + output, -1, to);
      each_correction(
          [&](const double* u, const double* v) { add_scaled(width, dot(width, v, w), u, to); });
    }
    if (!all_zero) sums.add_products(weights[0], outputs, excess[0]);
  }
};

}  // namespace lstd::detail
