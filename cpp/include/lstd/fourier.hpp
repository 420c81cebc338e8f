// The Fourier basis:  cos(π c·s) = Re Π exp(iπ s_d)^(c_d),  for each c from 0 to `orders`.
//
// As products, the features need no cosine of their own. Each lane of a register is one row.
#pragma once

#include <lstd/detail/product.hpp>
#include <vector>

namespace lstd {

inline Index fourier_size(const std::vector<Index>& orders) {
  Index k = 1;
  for (const Index order : orders) k *= order + 1;
  return k;
}

// `tangents` holds tan(π s_d / 2) as (dimensions, count), and `features` gets (count, k). The last
// entry of c varies fastest.
inline void fourier_rows(const std::vector<Index>& orders, const double* tangents, Index count,
                         double* features) {
  using namespace detail;
  const Index k = fourier_size(orders);
  Grid<Dynamic, kLanes> real(k, kLanes);
  Grid<Dynamic, kLanes> imaginary(k, kLanes);
  Grid<Dynamic, Dynamic> rows(kLanes, k);
  store(real[0], splat(1));
  for (Index first = 0; first < count; first += kLanes) {
    const Index lanes = std::min(kLanes, count - first);
    Index filled = 1;
    for (std::size_t d = orders.size(); d-- > 0;) {
      const Vec tangent = load_first(tangents + static_cast<Index>(d) * count + first, lanes);
      const Vec scale = splat(2) / fma(tangent, tangent, splat(1));
      const Vec cosine = scale - splat(1);
      const Vec sine = scale * tangent;
      for (Index i = 0; i < filled * orders[d]; ++i) {
        const Vec a = load(real[i]);
        const Vec b = load(imaginary[i]);
        store(real[filled + i], a * cosine - b * sine);
        store(imaginary[filled + i], a * sine + b * cosine);
      }
      filled *= orders[d] + 1;
    }
    transpose(real[0], kLanes, k, kLanes, rows[0], rows.stride());
    for (Index lane = 0; lane < lanes; ++lane) {
      std::copy_n(rows[lane], k, features + (first + lane) * k);
    }
  }
}

}  // namespace lstd
