// Raw observations: the keys by which they are compared, and the built-in maps, which the core
// applies itself.
#pragma once

#include <pybind11/pybind11.h>

#include <cmath>
#include <lstd/detail/basis.hpp>
#include <lstd/detail/bytes.hpp>
#include <lstd/tiles.hpp>
#include <memory>
#include <optional>

namespace lstd::python {

// Equal observations get equal keys. Saved files hold keys, so this is part of their format.
inline std::uint64_t key_of(const double* observation, Index size) {
  std::uint64_t key = 1;
  for (Index i = 0; i < size; ++i) {
    const double value = observation[i] + 0.0;  // -0 becomes 0
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    key = detail::mix(detail::mix(key, bits), 0);
  }
  return key;
}

// A built-in feature map: sparse tiles, or else a dense basis.
struct Map {
  std::optional<TileCoder> tiles;
  detail::Basis basis;
  bool whole_numbers = false;  // states 0 to n - 1, which are not clipped

  [[nodiscard]] Index dimensions() const {
    return tiles ? tiles->dimensions() : basis.dimensions();
  }

  // Whether the observations are valid, apart from those of `skipped` rows.
  [[nodiscard]] bool accepts(Dense observations, Index count, Column<bool> skipped = {}) const {
    const auto states = static_cast<double>(tiles ? tiles->n_features() : 0);
    const auto is_valid = [&](double value) {
      if (!whole_numbers) return std::isfinite(value);
      return value >= 0 && value < states && value == std::floor(value);
    };
    for (Index t = 0, size = dimensions(); t < count; ++t) {
      const double* row = observations.row(t);
      if (!std::all_of(row, row + size, is_valid) && !skipped.get(t, false)) return false;
    }
    return true;
  }

  [[nodiscard]] bool accepts(const Rows<Dense>& rows) const {
    return accepts(rows.x, rows.count) && accepts(rows.next_x, rows.count, rows.terminated);
  }
};

// The Map inside a core.Map. Its bound type is private to the file that defines it.
const Map& map_of(pybind11::handle object);

// Turns observations into features, in memory of its own. The Map must outlive it.
class Encoder {
 public:
  explicit Encoder(const Map& map) : map_(map) {}

  // Calls use(features): Sparse, or BasisRows, or Dense for one observation.
  template <class Use>
  Status with_features(Dense observations, Index count, Use use) {
    if (map_.tiles) return use(encode_tiles({observations}, count));
    if (count == 1) return use(encode_basis(observations, 1));
    return use(detail::BasisRows{&map_.basis, observations});
  }

  // Calls use(rows) with the same rows as features, and with keys.
  template <class Use>
  Status with_rows(const Rows<Dense>& raw, Use use) {
    const Index count = raw.count;
    const Index size = map_.dimensions();
    const auto join = [&](const auto& x, const auto& next_x) {
      keys_.resize(static_cast<std::size_t>(2 * count));
      Rows<std::decay_t<decltype(x)>> rows{raw, count, x, next_x};
      std::uint64_t* keys = keys_.data();
      for (Index t = 0; t < count; ++t) {
        keys[t] = key_of(raw.x.row(t), size);
        keys[count + t] = key_of(raw.next_x.row(t), size);
      }
      rows.key = {keys};
      rows.next_key = {keys + count};
      return use(rows);
    };
    if (map_.tiles) {
      const Sparse both = encode_tiles({raw.x, raw.next_x}, count);
      return join(both, both.from(count));
    }
    if (count != 1) {
      return join(detail::BasisRows{&map_.basis, raw.x},
                  detail::BasisRows{&map_.basis, raw.next_x});
    }
    // Side by side, so that one pass computes both.
    pair_.assign(raw.x.data, raw.x.data + size);
    pair_.insert(pair_.end(), raw.next_x.data, raw.next_x.data + size);
    const Dense both = encode_basis({pair_.data(), size}, 2);
    return join(both, both.from(1));
  }

 private:
  // `count` rows of each part, one part after the other.
  Sparse encode_tiles(std::initializer_list<Dense> parts, Index count) {
    const Index active = map_.tiles->tilings();
    const std::size_t rows = parts.size() * static_cast<std::size_t>(count);
    while (offsets_.size() <= rows)
      offsets_.push_back(active * static_cast<Index>(offsets_.size()));
    indices_.resize(static_cast<std::size_t>(offsets_.back()));
    ones_.resize(indices_.size(), 1);
    std::int32_t* to = indices_.data();
    for (const Dense& part : parts) {
      for (Index t = 0; t < count; ++t, to += active) map_.tiles->encode(part.row(t), to);
    }
    return {offsets_.data(), indices_.data(), ones_.data()};
  }

  Dense encode_basis(Dense observations, Index count) {
    if (!writer_) writer_.emplace(map_.basis);
    features_.resize(static_cast<std::size_t>(2 * map_.basis.k));
    writer_->write(observations, count, features_.data());
    return {features_.data(), map_.basis.k};
  }

  const Map& map_;
  std::vector<std::uint64_t> keys_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::int32_t> indices_;
  std::vector<double> ones_;
  std::optional<detail::BasisWriter> writer_;
  std::vector<double> pair_;
  std::vector<double> features_;
};

}  // namespace lstd::python
