// The passes of lstd.evaluate. Each object serves one pass on one thread.

#include <lstd/batch/scores.hpp>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

// In an unnamed namespace, so that objects cannot cross to another instruction set's module.
struct BoundSums : batch::Sums {
  using Sums::Sums;
};
struct BoundScorer : batch::Scorer {
  using Scorer::Scorer;
};

template <class T>
Contiguous<T> array_of(py::handle object, std::initializer_list<Index> shape) {
  if (!Contiguous<T>::check_(object)) throw py::type_error("an array has the wrong type or layout");
  auto array = py::reinterpret_borrow<Contiguous<T>>(object);
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw py::value_error("an array does not have the shape that the rows call for");
  }
  return array;
}

Dense rows_of(Dense /*layout*/, py::handle x, Index count, Index k) {
  return {array_of<double>(x, {count, k}).data(), k};
}

Sparse rows_of(Sparse /*layout*/, py::handle x, Index count, Index /*k*/) {
  return read_sparse(x.cast<py::tuple>(), count);
}

// Calls body(chunk) without the GIL. `parts` is (x, reward, terminated, truncated, final_x).
template <class Body>
void with_chunk(const py::tuple& parts, Index k, Body body) {
  const auto count = static_cast<Index>(py::len(parts[1]));
  if (count == 0) throw py::value_error("a chunk has no rows");
  const auto run = [&](auto layout) {
    using X = decltype(layout);
    batch::Chunk<X> chunk{count,
                          rows_of(layout, parts[0], count, k),
                          array_of<double>(parts[1], {count}).data(),
                          array_of<bool>(parts[2], {count}).data(),
                          array_of<bool>(parts[3], {count}).data(),
                          layout};
    const Index finals = chunk.n_finals();
    chunk.final_x = rows_of(layout, parts[4], finals, k);
    const py::gil_scoped_release release;
    // Dense x is checked along with Σ x xᵀ. Sparse indices must be sound before any use.
    if constexpr (std::is_same_v<X, Sparse>) {
      for (Index t = 0; t < count; ++t) detail::require(chunk.x.check("x", t, k));
    }
    for (Index final = 0; final < finals; ++final) {
      Status status = chunk.final_x.check("next_x", final, k);
      if (status.ok()) continue;
      status.row = chunk.row_of_final(final);
      detail::raise(status);
    }
    body(chunk);
  };
  if (PyTuple_Check(parts[0].ptr())) {
    run(Sparse{});
  } else {
    run(Dense{});
  }
}

void add_sums(BoundSums& sums, const py::tuple& parts, py::handle gram) {
  const Index k = sums.n_features();
  double* to = gram.is_none() ? nullptr : array_of<double>(gram, {k, k}).mutable_data();
  with_chunk(parts, k, [&](const auto& chunk) {
    // Narrow products are too short to share, and would compete with a feature map's own threads.
    detail::Team team(k < 128 ? 1 : thread_limit());
    detail::require(sums.add(team, chunk, to));
  });
}

py::array transposed_A(const BoundSums& sums) {
  const Index k = sums.n_features();
  Contiguous<double> columns({k, k});
  for (Index j = 0; j < k; ++j) std::copy_n(sums.column_of_A(j), k, columns.mutable_data(j));
  return std::move(columns);
}

BoundScorer make_scorer(double gamma, double lambda, py::handle weights, py::handle plain) {
  const auto k = static_cast<Index>(py::len(weights));
  return {k, gamma, lambda, array_of<double>(weights, {k}).data(),
          array_of<double>(plain, {k}).data()};
}

py::array add_scores(BoundScorer& scorer, const py::tuple& parts) {
  const Index k = scorer.n_features();
  Contiguous<double> score(k);
  double* to = score.mutable_data();
  with_chunk(parts, k, [&](const auto& chunk) { std::copy_n(scorer.add(chunk).data(), k, to); });
  return std::move(score);
}

py::array traces_at(const py::tuple& parts, const Contiguous<std::int64_t>& rows, double decay,
                    py::handle carried) {
  const auto k = static_cast<Index>(py::len(carried));
  const Index wanted = rows.size();
  Contiguous<double> traces({wanted, k});
  double* to = traces.mutable_data();
  double* carry = array_of<double>(carried, {k}).mutable_data();
  with_chunk(parts, k, [&, row = rows.data()](const auto& chunk) {
    if (!batch::traces_at(chunk, k, decay, carry, row, wanted, to)) {
      throw py::value_error("rows must ascend, and lie within the chunk");
    }
  });
  return std::move(traces);
}

}  // namespace

void bind_batch(py::module_& module) {
  py::class_<BoundSums>(module, "BatchSums", py::module_local())
      .def(py::init<Index, double, double>())
      .def("add", &add_sums)
      .def("transposed_A", &transposed_A)
      .def("b", [](const BoundSums& sums) { return py::array(sums.n_features(), sums.b()); });
  py::class_<BoundScorer>(module, "Scorer", py::module_local())
      .def(py::init(&make_scorer))
      .def("add", &add_scores)
      .def("largest_error", [](const BoundScorer& scorer) { return scorer.largest_error(); })
      .def("return_sums", [](const BoundScorer& scorer) {
        const batch::Returns& returns = scorer.returns();
        return std::tuple{returns.total, returns.squares, returns.squared_misses};
      });
  module.def("traces_at", &traces_at);
}

}  // namespace lstd::python
