// The loops with which lstd.tables puts a log in order. No array is converted or copied.
#include <pybind11/stl.h>

#include <lstd/batch/records.hpp>

#include "arrays.hpp"
#include "module.hpp"

namespace lstd::python {
namespace {

using Words = Contiguous<batch::Word>;
using Positions = Contiguous<std::int64_t>;

void require(bool holds, const char* problem) {
  if (!holds) throw py::value_error(problem);
}

bool all_below(const Positions& values, Index limit) {
  return std::all_of(values.data(), values.data() + values.size(),
                     [=](std::int64_t value) { return 0 <= value && value < limit; });
}

batch::Records<const batch::Word> records_of(const Words& words) {
  require(words.ndim() == 2 && words.shape(1) >= batch::kKeyWords, "records must hold their keys");
  return {words.data(), words.shape(0), words.shape(1)};
}

// Id i is the bytes from offsets[i] to offsets[i + 1], as in an Arrow column of strings.
Words episode_keys(const Positions& offsets, const Contiguous<std::uint8_t>& bytes) {
  const Index count = offsets.size() - 1;
  const std::int64_t* edge = offsets.data();
  require(
      count >= 0 && all_below(offsets, bytes.size() + 1) && std::is_sorted(edge, edge + count + 1),
      "offsets must rise, and lie within the bytes");
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()),
                              static_cast<std::size_t>(bytes.size()));
  Words keys({Index{2}, count});
  batch::Word* to = keys.mutable_data();
  for (Index i = 0; i < count; ++i) {
    const auto key = batch::episode_key(text.substr(
        static_cast<std::size_t>(edge[i]), static_cast<std::size_t>(edge[i + 1] - edge[i])));
    to[i] = key[0];
    to[count + i] = key[1];
  }
  return keys;
}

bool all_within(const std::vector<Contiguous<double>>& columns, double limit) {
  return std::all_of(columns.begin(), columns.end(), [=](const Contiguous<double>& column) {
    return batch::all_within(column.data(), column.size(), limit);
  });
}

Index deal(const std::vector<Words>& columns, Index start, Words& hands, Positions& held) {
  require(hands.ndim() == 3 && hands.size() > 0 && hands.shape(0) == held.size() &&
              hands.shape(2) == static_cast<Index>(columns.size()),
          "hands must have the shape (partitions, capacity, columns)");
  require(start >= 0 && all_below(held, hands.shape(1) + 1), "a count is out of range");
  const Index stop = columns.front().size();
  std::vector<const batch::Word*> from;
  for (const Words& column : columns) {
    require(column.size() == stop, "columns must be equally long");
    from.push_back(column.data());
  }
  const Index n_hands = hands.shape(0);
  const batch::Records<batch::Word> to{hands.mutable_data(), n_hands * hands.shape(1),
                                       hands.shape(2)};
  std::int64_t* counts = held.mutable_data();
  const py::gil_scoped_release release;
  return batch::deal(from, start, stop, to, counts, n_hands);
}

Positions sort_positions(const Words& words) {
  const auto records = records_of(words);
  Positions order(records.count);
  std::int64_t* to = order.mutable_data();
  {
    const py::gil_scoped_release release;
    batch::sort_positions(records, to);
  }
  return order;
}

Words gather(const Words& words, const Positions& positions, Index first, Index stop) {
  const auto records = records_of(words);
  require(0 <= first && first < stop && stop <= records.width, "no such words in a record");
  require(all_below(positions, records.count), "a position is out of range");
  Words gathered({positions.size(), stop - first});
  const batch::Records<batch::Word> to{gathered.mutable_data(), positions.size(), stop - first};
  {
    const py::gil_scoped_release release;
    batch::gather(records, positions.data(), first, to);
  }
  return gathered;
}

}  // namespace

void bind_records(py::module_& module) {
  const auto as_given = [](const char* name) { return py::arg(name).noconvert(); };
  module.def("episode_keys", &episode_keys, as_given("offsets"), as_given("bytes"));
  module.def("all_within", &all_within, as_given("columns"), py::arg("limit"));
  module.def("deal", &deal, as_given("columns"), py::arg("start"), as_given("hands"),
             as_given("held"));
  module.def("sort_positions", &sort_positions, as_given("records"));
  module.def("gather", &gather, as_given("records"), as_given("positions"), py::arg("first"),
             py::arg("stop"));
}

}  // namespace lstd::python
