// The loops of the dense maps in lstd.features.
#include <pybind11/stl.h>

#include <lstd/detail/bases.hpp>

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

// Calls write(to) without the GIL, on the rows of a new array.
template <class Write>
Doubles new_features(Index count, Index k, Write write) {
  Doubles features({count, k});
  double* to = features.mutable_data();
  {
    const py::gil_scoped_release release;
    write(to);
  }
  return features;
}

Doubles monomials(const Doubles& scaled, Index k) {
  const detail::Coordinates s = read_coordinates(scaled);
  if (k < 1) throw py::value_error("k must be at least 1");
  return new_features(s.count, k, [&](double* to) { detail::write_monomials(s, k, to); });
}

template <auto Write>
Doubles on_grid(const Doubles& scaled, const std::vector<Index>& counts) {
  const detail::Coordinates s = read_coordinates(scaled);
  if (static_cast<Index>(counts.size()) != s.dimensions ||
      *std::min_element(counts.begin(), counts.end()) < 1) {
    throw py::value_error("each dimension needs a count of at least 1");
  }
  return new_features(s.count, detail::grid_size(counts),
                      [&](double* to) { Write(s, counts, to); });
}

}  // namespace

void bind_bases(py::module_& module) {
  module.def("coordinates", &coordinates);
  module.def("monomials", &monomials);
  module.def("cosines", &on_grid<detail::write_cosines>);
  module.def("bumps", &on_grid<detail::write_bumps>);
}

}  // namespace lstd::python
