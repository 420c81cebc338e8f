#include "observations.hpp"

#include <pybind11/stl.h>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

// In an unnamed namespace, so that objects cannot cross to another instruction set's module.
struct BoundMap : Map {};

BoundMap make_tiles(const std::vector<double>& low, const std::vector<double>& high,
                    const std::vector<std::int64_t>& tiles, Index tilings) {
  return {{TileCoder(low, high, tiles, tilings), {}}};
}

BoundMap make_one_hot(std::int64_t n) {
  BoundMap map = make_tiles({0}, {static_cast<double>(n)}, {n}, 1);
  map.whole_numbers = true;
  return map;
}

// Monomials have no sizes, and the other kinds have as many features as their product.
BoundMap make_basis(int kind, const std::vector<double>& low, const std::vector<double>& high,
                    const std::vector<Index>& sizes, Index k) {
  detail::Basis basis{static_cast<detail::Basis::Kind>(kind), {}, k};
  double product = 1;
  for (std::size_t d = 0; d < low.size(); ++d) {
    basis.axes.push_back({low[d], high.at(d) - low[d], sizes.empty() ? 1 : sizes.at(d)});
    product *= static_cast<double>(std::max<Index>(basis.axes.back().size, 0));
  }
  const bool monomials = basis.kind == detail::Basis::Kind::monomials;
  if (low.empty() || k < 1 || (!monomials && product != static_cast<double>(k))) {
    throw py::value_error("the sizes of a basis do not give its number of features");
  }
  return {{{}, std::move(basis)}};
}

// The indices of the active tiles, or the features of a basis.
py::array encode(const BoundMap& map, const Contiguous<double>& observations) {
  if (observations.ndim() != 2 || observations.shape(1) != map.dimensions()) {
    throw py::value_error("observations must have one column for each dimension");
  }
  const Index count = observations.shape(0);
  const Dense rows{observations.data(), map.dimensions()};
  const auto filled = [&](auto result, auto fill) {
    auto* to = result.mutable_data();
    std::optional<py::gil_scoped_release> release;
    if (result.size() > 1 << 12) release.emplace();
    fill(to);
    return result;
  };
  if (!map.tiles) {
    return filled(Contiguous<double>({count, map.basis.k}),
                  [&](double* to) { detail::BasisWriter(map.basis).write(rows, count, to); });
  }
  const TileCoder& tiles = *map.tiles;
  return filled(Contiguous<std::int32_t>({count, tiles.tilings()}), [&](std::int32_t* to) {
    for (Index t = 0; t < count; ++t) tiles.encode(rows.row(t), to + t * tiles.tilings());
  });
}

py::array keys(const Contiguous<double>& observations) {
  const Index count = observations.shape(0);
  const Index size = count == 0 ? 0 : observations.size() / count;
  Contiguous<std::uint64_t> result(count);
  std::uint64_t* to = result.mutable_data();
  for (Index t = 0; t < count; ++t) to[t] = key_of(observations.data() + t * size, size);
  return std::move(result);
}

}  // namespace

const Map& map_of(pybind11::handle object) { return object.cast<const BoundMap&>(); }

void bind_observations(py::module_& module) {
  py::class_<BoundMap>(module, "Map", py::module_local())
      .def_static("tiles", &make_tiles)
      .def_static("one_hot", &make_one_hot)
      .def_static("basis", &make_basis)
      .def_property_readonly("sparse", [](const BoundMap& map) { return map.tiles.has_value(); })
      .def_property_readonly(
          "n_features",
          [](const BoundMap& map) { return map.tiles ? map.tiles->n_features() : map.basis.k; })
      .def("encode", &encode);
  module.def("keys", &keys);
}

}  // namespace lstd::python
