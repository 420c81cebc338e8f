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
#include <lstd/detail/strips.hpp>

namespace lstd::batch {

using Matrix = detail::Grid<Dynamic, Dynamic>;
using Vector = detail::Line<Dynamic>;

class Sums {
 public:
  Sums(Index k, double gamma, double lambda)
      : k_(k), gamma_(gamma), decay_(gamma * lambda), sums_(k, 1), z_(k) {}

  [[nodiscard]] Index n_features() const { return k_; }
  // Rows are never counted into the sums, so nothing is carried out of their recent part.
  [[nodiscard]] const double* column_of_A(Index j) const { return sums_.recent_column(j); }
  [[nodiscard]] const double* b() const { return sums_.recent_column(k_); }

  // Also adds Σ x xᵀ to the contiguous k × k `gram`, unless that is null. It then checks x too,
  // and after a refusal the sums are of no use.
  Status add(detail::Team& team, const Chunk<Dense>& chunk, double* gram) {
    using namespace detail;
    Matrix xs(kBand, k_);
    Matrix us(kBand, k_);
    Matrix final_us(kBand + 1, k_);
    Matrix upper(gram != nullptr ? k_ : 0, k_);
    Trace<Dense> trace(chunk, k_, decay_, z_.data());
    Dense final_x = chunk.final_x;
    for (Index first = 0; first < chunk.count; first += kBand) {
      const Index count = std::min(kBand, chunk.count - first);
      ForBand<double> lags;
      ForBand<double*> final_u;  // a row with no final_x is overwritten by the next that has one
      Index finals = 0;
      for (Index i = 0; i < count; ++i) {
        lags[i] = lag(chunk, first + i);
        final_u[i] = final_us[finals];
        finals += chunk.has_final(first + i) ? 1 : 0;
      }
      trace.advance(first, count, chunk.reward + first, sums_.recent_column(k_),
                    [&, x_rows = xs[0], u_rows = us[0], stride = xs.stride(), factor = -gamma_](
                        Index i, Index j, Vec x, Vec before, Vec z) LSTD_INLINE_LAMBDA {
                      store(x_rows + i * stride + j, x);
                      store(u_rows + i * stride + j, fma(splat(lags[i]), before, x));
                      store(final_u[i] + j, splat(factor) * z);
                    });
      const Dense x{xs[0], xs.stride()};
      multiply(team, outer_products(sums_.recent_column(0), x, us, count), k_, k_);
      if (finals > 0)
        multiply(team, outer_products(sums_.recent_column(0), final_x, final_us, finals), k_, k_);
      final_x = final_x.from(finals);
      if (gram != nullptr) multiply_upper(team, outer_products(upper[0], x, xs, count));
    }
    return gram != nullptr ? add_symmetric(chunk, upper, gram) : Status{};
  }

  // The same for sparse rows, which must have been checked.
  Status add(detail::Team& team, const Chunk<Sparse>& chunk, double* gram) {
    const Sparse& x = chunk.x;
    const Index most = detail::most_strip_rows(k_);
    std::vector<detail::StripStep> steps;
    Index final = 0;
    for (Index first = 0; first < chunk.count; first += most) {
      steps.clear();
      for (Index t = first; t < std::min(first + most, chunk.count); ++t) {
        const double decay = t > 0 && chunk.ends(t - 1) ? 0 : decay_;
        const bool has_final = chunk.has_final(t);
        steps.push_back(
            {z_.data(), final, decay, 1, lag(chunk, t) - decay, has_final ? -gamma_ : 0});
        final += has_final ? 1 : 0;
      }
      detail::sum_in_strips(team, {steps, x.from(first), chunk.final_x, {chunk.reward + first}},
                            sums_);
    }
    if (chunk.ends(chunk.count - 1)) std::fill_n(z_.data(), k_, 0.0);
    for (Index t = 0; gram != nullptr && t < chunk.count; ++t) {
      for (Index e = x.begin(t); e < x.end(t); ++e)
        x.add_to(t, x.values[e], gram + k_ * x.indices[e]);
    }
    return {};
  }

 private:
  // The factor of z' in u.
  template <class X>
  [[nodiscard]] double lag(const Chunk<X>& chunk, Index t) const {
    if (t == 0) return decay_;
    return chunk.ends(t - 1) ? 0 : decay_ - gamma_;
  }

  // The product that adds leftᵀ right, over their first `count` rows, to `sum`.
  static detail::Product outer_products(double* sum, const Dense& left, const Matrix& right,
                                        Index count) {
    return {sum, right.stride(), left.data, 1, left.stride, right[0], right.stride(), count};
  }

  void multiply_upper(detail::Team& team, const detail::Product& product) const {
    const Index strip = k_ <= 64 ? 8 : 32;
    const Index strips = (k_ + strip - 1) / strip;
    team.split(strips, 1, detail::flops_of(k_, k_ / 2, product.depth), [&](Index from, Index to) {
      for (Index i = from; i < to; ++i) {
        // Long and short strips of the triangle alternate, so that threads get equal shares.
        const Index j = strip * (i % 2 == 0 ? i / 2 : strips - 1 - i / 2);
        detail::multiply(product.at(j, j), std::min(strip, k_ - j), k_ - j);
      }
    });
  }

  // A bad entry of x shows on the diagonal, so good rows need no sweep of their own.
  Status add_symmetric(const Chunk<Dense>& chunk, const Matrix& upper, double* gram) const {
    bool suspect = false;
    for (Index j = 0; j < k_; ++j) suspect |= !detail::check_size("x", std::sqrt(upper[j][j])).ok();
    for (Index t = 0; suspect && t < chunk.count; ++t) {
      if (const Status status = chunk.x.check("x", t, k_); !status.ok()) return status;
    }
    for (Index i = 0; i < k_; ++i) {
      for (Index j = 0; j < k_; ++j) gram[i * k_ + j] += upper[std::min(i, j)][std::max(i, j)];
    }
    return {};
  }

  Index k_;
  double gamma_;
  double decay_;
  detail::Sums<Dynamic, Dynamic> sums_;
  Vector z_;
};

}  // namespace lstd::batch
