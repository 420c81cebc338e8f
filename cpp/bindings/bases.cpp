// The loops of the dense maps in lstd.features.
#include <pybind11/stl.h>

#include <functional>
#include <lstd/detail/bases.hpp>
#include <numeric>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

using Doubles = Contiguous<double>;

Doubles coordinates(const Doubles& points, const Doubles& low, const Doubles& high, double length) {
  if (points.ndim() != 2 || points.shape(1) != low.size() || low.size() != high.size()) {
    throw py::value_error("points must have one column for each bound");
  }
  Doubles result({low.size(), points.shape(0)});
  detail::write_coordinates(points.data(), points.shape(0), low.size(), low.data(), high.data(),
                            length, result.mutable_data());
  return result;
}

detail::Coordinates read_coordinates(const Doubles& s) {
  if (s.ndim() != 2 || s.shape(0) == 0) throw py::value_error("each dimension needs a row");
  return {s.data(), s.shape(0), s.shape(1)};
}

Doubles monomials(const Doubles& scaled, Index k) {
  const detail::Coordinates s = read_coordinates(scaled);
  if (k < 1) throw py::value_error("k must be at least 1");
  Doubles features({s.count, k});
  detail::write_monomials(s, k, features.mutable_data());
  return features;
}

Doubles bumps(const Doubles& scaled, const std::vector<Index>& centers) {
  const detail::Coordinates s = read_coordinates(scaled);
  if (static_cast<Index>(centers.size()) != s.dimensions ||
      *std::min_element(centers.begin(), centers.end()) < 1) {
    throw py::value_error("each dimension needs at least one center");
  }
  const Index k = std::accumulate(centers.begin(), centers.end(), Index{1}, std::multiplies<>());
  Doubles features({s.count, k});
  detail::write_bumps(s, centers, k, features.mutable_data());
  return features;
}

}  // namespace

void bind_bases(py::module_& module) {
  module.def("coordinates", &coordinates);
  module.def("monomials", &monomials);
  module.def("bumps", &bumps);
}

}  // namespace lstd::python
