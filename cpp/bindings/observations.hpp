// Raw observations: the keys by which they are compared, and the maps that are applied natively.
#pragma once

#include <pybind11/pybind11.h>

#include <cmath>
#include <lstd/detail/bytes.hpp>
#include <lstd/tiles.hpp>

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

struct Coder {
  TileCoder tiles;
  bool whole_numbers;  // states 0 to n - 1, which are not clipped

  [[nodiscard]] bool accepts(const double* observation) const {
    return std::all_of(observation, observation + tiles.dimensions(), [&](double value) {
      if (!whole_numbers) return std::isfinite(value);
      return value >= 0 && value < static_cast<double>(tiles.n_features()) &&
             value == std::floor(value);
    });
  }
};

// The Coder inside a Python TileCoder. Its bound type is private to the file that defines it.
const Coder& coder_of(pybind11::handle object);

}  // namespace lstd::python
