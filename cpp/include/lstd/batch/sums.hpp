// The first pass over finished trajectories: A, b and Σ x xᵀ.
//
// With z' the trace before the row, regrouping Σ z (x - γ next_x)ᵀ by feature vector gives
//
//     A = Σ u xᵀ - γ Σ z final_xᵀ,      u = z - γ z' = x + (γ λ - γ) z',
//
// where the second sum is over the few rows that have a final_x. The last row of a chunk is one of
// them, so the next chunk's first row has u = z.
#pragma once

#include <lstd/batch/chunk.hpp>
#include <lstd/batch/trace.hpp>
#include <lstd/detail/product.hpp>

namespace lstd::batch {

using Matrix = detail::Grid<Dynamic, Dynamic>;
using Vector = detail::Line<Dynamic>;

// Dense rows are copied out in bands of this many, and each band is one matrix product.
inline Index band_rows(Index k) { return k <= 64 ? 64 : 256; }

LSTD_INLINE void copy_row(Index k, const double* row, double* padded) {
  detail::Width<>{k}.each_unpadded(
      [=](Index j, auto read) LSTD_INLINE_LAMBDA { detail::store(padded + j, read(row)); });
}

// The product that adds leftᵀ right, over their first `count` rows, to `sum`.
inline detail::Product outer_products(Matrix& sum, const Matrix& left, const Matrix& right,
                                      Index count) {
  return {sum[0], sum.stride(), left[0], 1, left.stride(), right[0], right.stride(), count};
}

class Sums {
 public:
  Sums(Index k, double gamma, double lambda)
      : k_(k), gamma_(gamma), decay_(gamma * lambda), columns_(k, k), b_(k), z_(k) {}

  [[nodiscard]] Index n_features() const { return k_; }
  [[nodiscard]] const double* column_of_A(Index j) const { return columns_[j]; }
  [[nodiscard]] const double* b() const { return b_.data(); }

  void add(detail::Team& team, const Chunk<Dense>& chunk) {
    const Index band = band_rows(k_);
    Matrix xs(band + 1, k_);
    Matrix us(band + 1, k_);
    Index held = 0;
    const auto flush = [&] {
      detail::multiply(team, outer_products(columns_, xs, us, held), k_, k_);
      held = 0;
    };
    Trace<Dense> trace(k_, decay_, z_.data());
    for (Index t = 0, final = 0; t < chunk.count; ++t) {
      trace.step(chunk.x, t, lag(t), us[held]);
      copy_row(k_, chunk.x.row(t), xs[held++]);
      add_trace(trace, chunk.reward[t], z_.data(), b_.data());
      if (chunk.has_final(t)) {
        detail::set_scaled(detail::Width<>{k_}, -gamma_, z_.data(), us[held]);
        copy_row(k_, chunk.final_x.row(final++), xs[held++]);
      }
      if (chunk.ends(t)) trace.clear();
      if (held >= band) flush();
    }
    flush();
  }

  void add(detail::Team& /*team*/, const Chunk<Sparse>& chunk) {
    Vector u(k_);
    Trace<Sparse> trace(k_, decay_, z_.data());
    const auto add_outer = [&](double factor, const Vector& left, const Sparse& right, Index t) {
      for (Index e = right.begin(t); e < right.end(t); ++e) {
        add_trace(trace, factor * right.values[e], left.data(), columns_[right.indices[e]]);
      }
    };
    for (Index t = 0, final = 0; t < chunk.count; ++t) {
      trace.step(chunk.x, t, lag(t), u.data());
      add_outer(1, u, chunk.x, t);
      add_trace(trace, chunk.reward[t], z_.data(), b_.data());
      if (chunk.has_final(t)) add_outer(-gamma_, z_, chunk.final_x, final++);
      if (chunk.ends(t)) trace.clear();
    }
  }

 private:
  [[nodiscard]] double lag(Index t) const { return t == 0 ? decay_ : decay_ - gamma_; }

  Index k_;
  double gamma_;
  double decay_;
  Matrix columns_;
  Vector b_;
  Vector z_;
};

// gram += Σ x xᵀ, for a contiguous k × k gram. Refuses rows that are not finite or are too large.
inline Status add_gram(detail::Team& team, Index k, const Dense& x, Index count, double* gram) {
  const Index band = band_rows(k);
  const Index strip = k <= 64 ? 8 : 32;
  const Index strips = (k + strip - 1) / strip;
  Matrix xs(band, k);
  Matrix upper(k, k);
  for (Index first = 0; first < count; first += band) {
    const Index held = std::min(band, count - first);
    for (Index t = 0; t < held; ++t) copy_row(k, x.row(first + t), xs[t]);
    const detail::Product product = outer_products(upper, xs, xs, held);
    team.split(strips, 1, detail::flops_of(k, k / 2, held), [&](Index from, Index to) {
      for (Index i = from; i < to; ++i) {
        // Long and short strips of the triangle alternate, so that threads get equal shares.
        const Index j = strip * (i % 2 == 0 ? i / 2 : strips - 1 - i / 2);
        detail::multiply(product.at(j, j), std::min(strip, k - j), k - j);
      }
    });
  }
  // A bad entry shows on the diagonal, so good rows need no sweep of their own.
  bool suspect = false;
  for (Index j = 0; j < k; ++j) suspect |= !detail::check_size("x", std::sqrt(upper[j][j])).ok();
  for (Index t = 0; suspect && t < count; ++t) {
    if (const Status status = x.check("x", t, k); !status.ok()) return status;
  }
  for (Index i = 0; i < k; ++i) {
    for (Index j = 0; j < k; ++j) gram[i * k + j] += upper[std::min(i, j)][std::max(i, j)];
  }
  return {};
}

// The same for sparse rows, which must have been checked.
inline Status add_gram(detail::Team& /*team*/, Index k, const Sparse& x, Index count,
                       double* gram) {
  for (Index t = 0; t < count; ++t) {
    for (Index e = x.begin(t); e < x.end(t); ++e) x.add_to(t, x.values[e], gram + k * x.indices[e]);
  }
  return {};
}

}  // namespace lstd::batch
