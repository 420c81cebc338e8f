// Dense features of points in a box, which is scaled so that each coordinate s_d runs from 0 to 1.
// Each lane of a register is one point. In products over the dimensions, the last varies fastest.
#pragma once

#include <lstd/detail/product.hpp>
#include <lstd/rows.hpp>
#include <vector>

namespace lstd::detail {

struct Basis {
  enum class Kind : std::uint8_t {
    fourier,    // cos(π c·s), for each c with c_d below sizes[d]
    monomials,  // the first k of 2 s - 1, by rising degree:  1, a, b, a², ab, b², a³ and so on
    bumps,      // Π exp(-(s_d (sizes[d] - 1) - c_d)² / 2) for the same c, scaled to sum to 1
  };
  struct Axis {
    double low;
    double span;
    Index size;
  };

  Kind kind;
  std::vector<Axis> axes;
  Index k;

  [[nodiscard]] Index dimensions() const { return static_cast<Index>(axes.size()); }
};

// Computes a Basis, on one thread. The Basis must outlive it.
class BasisWriter {
 public:
  explicit BasisWriter(const Basis& basis)
      : basis_(basis),
        coordinates_(basis.dimensions(), kLanes),
        terms_(basis.k, kLanes),
        spare_(basis.k, kLanes),
        rows_(kLanes, basis.k),
        starts_(basis.dimensions()) {}

  // `count` rows of k features, with no gaps. Points outside the box are clipped.
  void write(Dense points, Index count, double* features) {
    const Index k = basis_.k;
    for (Index first = 0; first < count; first += kLanes) {
      const Index lanes = std::min(kLanes, count - first);
      scale(points.from(first), lanes);
      store(terms_[0], splat(1));
      if (basis_.kind == Basis::Kind::fourier) fill_fourier();
      if (basis_.kind == Basis::Kind::monomials) fill_monomials();
      if (basis_.kind == Basis::Kind::bumps) fill_bumps();
      transpose(terms_[0], kLanes, k, kLanes, rows_[0], rows_.stride());
      for (Index lane = 0; lane < lanes; ++lane) {
        std::copy_n(rows_[lane], k, features + (first + lane) * k);
      }
    }
  }

 private:
  [[nodiscard]] const Basis::Axis& axis(Index d) const { return basis_.axes.data()[d]; }

  void scale(Dense points, Index lanes) {
    for (Index d = 0; d < basis_.dimensions(); ++d) {
      const Basis::Axis along = axis(d);
      for (Index lane = 0; lane < lanes; ++lane) {
        const double offset = points.row(lane)[d] - along.low;
        coordinates_[d][lane] = std::min(std::max(offset, 0.0), along.span) / along.span;
      }
    }
  }

  // cos(π s) and sin(π s), by Taylor series about s = 1/2. Eigen 3.4 has no packets for these.
  static std::pair<Vec, Vec> half_turn(Vec s) {
    constexpr double kPi = 3.14159265358979323846;
    const Vec angle = splat(kPi) * (splat(0.5) - s);
    const Vec square = angle * angle;
    Vec odd = splat(1);
    Vec even = splat(1);
    LSTD_UNROLL
    for (int n = 22; n > 0; n -= 2) {
      odd = fma(splat(-1.0 / (n * (n + 1))) * square, odd, splat(1));
      even = fma(splat(-1.0 / (n * (n - 1))) * square, even, splat(1));
    }
    return {angle * odd, even};
  }

  // As the real part of Π exp(iπ s_d)^(c_d), so that the features need no cosine of their own.
  void fill_fourier() {
    auto& imaginary = spare_;
    for (Index d = basis_.dimensions() - 1, filled = 1; d >= 0; filled *= axis(d--).size) {
      const auto [cosine, sine] = half_turn(load(coordinates_[d]));
      for (Index i = 0, end = filled * (axis(d).size - 1); i < end; ++i) {
        const Vec a = load(terms_[i]);
        const Vec b = load(imaginary[i]);
        store(terms_[filled + i], a * cosine - b * sine);
        store(imaginary[filled + i], a * sine + b * cosine);
      }
    }
  }

  void fill_monomials() {
    const Index k = basis_.k;
    // In the latest degree, the monomials from starts_[d] on hold no coordinate before d.
    std::fill_n(starts_.data(), basis_.dimensions(), 0);
    for (Index filled = 1; filled < k;) {
      for (Index d = 0, stop = filled; d < basis_.dimensions(); ++d) {
        const Vec factor = fma(splat(2), load(coordinates_[d]), splat(-1));
        for (Index i = std::exchange(starts_[d], filled); i < stop && filled < k; ++i) {
          store(terms_[filled++], load(terms_[i]) * factor);
        }
      }
    }
  }

  void fill_bumps() {
    constexpr double kSmallest = 1e-150;  // whose square is still a normal number
    auto& bumps = spare_;
    for (Index d = basis_.dimensions() - 1, filled = 1; d >= 0; filled *= axis(d--).size) {
      const Index n = axis(d).size;
      const Vec position = load(coordinates_[d]) * splat(static_cast<double>(n - 1));
      Vec total = splat(0);
      for (Index c = 0; c < n; ++c) {
        const Vec distance = position - splat(static_cast<double>(c));
        const Vec exponent = splat(-0.5) * distance * distance;
        store(bumps[c], zero_below({packets::pexp(exponent.lanes)}, kSmallest));
        total = total + load(bumps[c]);
      }
      const Vec scale = splat(1) / total;
      for (Index c = n - 1; c >= 0; --c) {  // the first copy last, since it is the source
        const Vec bump = load(bumps[c]) * scale;
        for (Index i = 0; i < filled; ++i) store(terms_[c * filled + i], load(terms_[i]) * bump);
      }
    }
  }

  const Basis& basis_;
  Grid<Dynamic, kLanes> coordinates_;
  Grid<Dynamic, kLanes> terms_;
  Grid<Dynamic, kLanes> spare_;
  Grid<Dynamic, Dynamic> rows_;
  Buffer<Index, Dynamic> starts_;
};

// The features of points, which like Strided rows are computed a few rows at a time.
struct BasisRows {
  const Basis* basis;
  Dense points;

  [[nodiscard]] BasisRows from(Index t) const { return {basis, points.from(t)}; }
  [[nodiscard]] static bool is_dense() { return false; }

  Dense to_dense(Index count, Index k, double* spare) const {
    BasisWriter(*basis).write(points, count, spare);
    return {spare, k};
  }
};

}  // namespace lstd::detail
