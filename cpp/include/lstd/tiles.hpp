// Tile coding: overlapping grids on a box, each with one active tile.
//
// Tiling i of n is shifted by (2 d + 1) i / n of a tile along dimension d, modulo one tile. Odd
// multiples avoid the diagonal streaks of equal shifts (Sutton and Barto 2018, section 9.5.4).
// A shifted grid needs one more tile along each dimension to cover the box; a lone one does not.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <lstd/status.hpp>
#include <vector>

namespace lstd {

class TileCoder {
 public:
  // What the constructor would throw.
  static Status check_settings(const std::vector<double>& low, const std::vector<double>& high,
                               const std::vector<std::int64_t>& tiles, Index tilings) {
    if (low.size() != high.size() || low.size() != tiles.size()) {
      return {"the size of low", "high and tiles must have the same",
              static_cast<double>(low.size())};
    }
    auto size = static_cast<double>(tilings);
    if (tilings < 1) return {"tilings", "it must be at least 1", size};
    for (std::size_t d = 0; d < low.size(); ++d) {
      const double span = high[d] - low[d];
      if (!(span > 0 && std::isfinite(span)))
        return {"high - low", "it must be finite and above 0", span};
      const auto count = static_cast<double>(tiles[d]);
      if (count < 1) return {"tiles", "it must be at least 1", count};
      size *= count + (tilings > 1 ? 1 : 0);
    }
    if (size <= std::numeric_limits<std::int32_t>::max()) return {};
    return {"the number of features", "the limit is 2,147,483,647", size};
  }

  TileCoder(const std::vector<double>& low, const std::vector<double>& high,
            const std::vector<std::int64_t>& tiles, Index tilings)
      : tilings_(tilings) {
    detail::require(check_settings(low, high, tiles, tilings));
    for (std::size_t d = 0; d < low.size(); ++d) {
      const auto count = static_cast<double>(tiles[d]);
      const auto cells = static_cast<std::int32_t>(tiles[d] + (tilings > 1 ? 1 : 0));
      axes_.push_back({low[d], count / (high[d] - low[d]), count, cells});
      tiling_size_ *= cells;
      for (Index i = 0; i < tilings; ++i) {
        const Index shift = (2 * static_cast<Index>(d) + 1) * i % tilings;
        shifts_.push_back(static_cast<double>(shift) / static_cast<double>(tilings));
      }
    }
  }

  [[nodiscard]] Index dimensions() const { return static_cast<Index>(axes_.size()); }
  [[nodiscard]] Index tilings() const { return tilings_; }
  [[nodiscard]] Index n_features() const { return tilings_ * tiling_size_; }

  // Writes the ascending indices of the tilings() active features. Clips to the box.
  void encode(const double* observation, std::int32_t* indices) const {
    for (Index i = 0; i < tilings_; ++i) indices[i] = static_cast<std::int32_t>(i);
    const double* shifts = shifts_.data();
    for (const Axis& axis : axes_) {
      const double offset = (*observation++ - axis.low) * axis.tiles_per_unit;
      const double position = offset > 0 ? std::min(offset, axis.tiles) : 0;
      for (Index i = 0; i < tilings_; ++i) {
        const auto cell = static_cast<std::int32_t>(position + shifts[i]);
        indices[i] = indices[i] * axis.cells + std::min(cell, axis.cells - 1);
      }
      shifts += tilings_;
    }
  }

 private:
  struct Axis {
    double low;
    double tiles_per_unit;
    double tiles;
    std::int32_t cells;
  };

  Index tilings_;
  Index tiling_size_ = 1;
  std::vector<Axis> axes_;
  std::vector<double> shifts_;
};

}  // namespace lstd
