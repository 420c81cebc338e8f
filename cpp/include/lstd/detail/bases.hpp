// Dense features of points in a box. Each lane of a register is one point.
//
// Coordinates are stored as (dimensions, count), and features as (count, k).
#pragma once

#include <lstd/detail/product.hpp>
#include <vector>

namespace lstd::detail {

struct Coordinates {
  const double* values;
  Index dimensions;
  Index count;

  // Those of the points from `first` on, with zeros after the last.
  [[nodiscard]] LSTD_INLINE Vec at(Index dimension, Index first) const {
    return load_first(values + dimension * count + first, std::min(kLanes, count - first));
  }
};

// Clips (count, dimensions) points to the box, and scales it to run from 0 to `length`.
inline void write_coordinates(const double* points, Index count, Index dimensions,
                              const double* low, const double* high, double length, double* to) {
  for (Index d = 0; d < dimensions; ++d) {
    const double least = low[d];
    const double span = high[d] - least;
    for (Index t = 0; t < count; ++t) {
      const double offset = std::min(std::max(points[t * dimensions + d] - least, 0.0), span);
      to[d * count + t] = offset / span * length;
    }
  }
}

// Calls fill(first, terms) for each register of points. It finds terms[0] at 1, and sets the rest.
template <class Fill>
void write_features(Index count, Index k, double* features, Fill fill) {
  Grid<Dynamic, kLanes> terms(k, kLanes);
  Grid<Dynamic, Dynamic> rows(kLanes, k);
  for (Index first = 0; first < count; first += kLanes) {
    store(terms[0], splat(1));
    fill(first, terms);
    transpose(terms[0], kLanes, k, kLanes, rows[0], rows.stride());
    for (Index lane = 0; lane < std::min(kLanes, count - first); ++lane) {
      std::copy_n(rows[lane], k, features + (first + lane) * k);
    }
  }
}

// The first k monomials of s - 1, by rising degree:  1, a, b, a², ab, b², a³ and so on.
inline void write_monomials(const Coordinates& s, Index k, double* features) {
  // In the latest degree, the monomials from starts[d] on hold no coordinate before d.
  Buffer<Index, Dynamic> starts(s.dimensions);
  write_features(s.count, k, features, [&](Index first, auto& terms) {
    std::fill_n(starts.data(), s.dimensions, 0);
    for (Index filled = 1; filled < k;) {
      for (Index d = 0, stop = filled; d < s.dimensions; ++d) {
        const Vec factor = s.at(d, first) - splat(1);
        for (Index i = std::exchange(starts[d], filled); i < stop && filled < k; ++i) {
          store(terms[filled++], load(terms[i]) * factor);
        }
      }
    }
  });
}

// Π_d exp(-(s_d (n_d - 1) - c_d)² / 2) for each c with c_d below n_d = centers[d], scaled to sum to
// 1. The last entry of c varies fastest, and k is the product of the n_d.
inline void write_bumps(const Coordinates& s, const std::vector<Index>& centers, Index k,
                        double* features) {
  constexpr double kSmallest = 1e-150;  // whose square is still a normal number
  Buffer<Vec, Dynamic> bumps(*std::max_element(centers.begin(), centers.end()));
  write_features(s.count, k, features, [&](Index first, auto& terms) {
    for (Index d = s.dimensions - 1, filled = 1; d >= 0; filled *= centers.data()[d--]) {
      const Index n = centers.data()[d];
      const Vec position = s.at(d, first) * splat(static_cast<double>(n - 1));
      Vec total = splat(0);
      for (Index c = 0; c < n; ++c) {
        const Vec distance = position - splat(static_cast<double>(c));
        const Vec exponent = splat(-0.5) * distance * distance;
        bumps[c] = zero_below({packets::pexp(exponent.lanes)}, kSmallest);
        total = total + bumps[c];
      }
      const Vec scale = splat(1) / total;
      for (Index c = n - 1; c >= 0; --c) {  // the first copy last, since it is the source
        const Vec bump = bumps[c] * scale;
        for (Index i = 0; i < filled; ++i) store(terms[c * filled + i], load(terms[i]) * bump);
      }
    }
  });
}

}  // namespace lstd::detail
