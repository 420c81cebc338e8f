// Views of transitions (x, reward, next_x) in the caller's memory, and what makes them valid.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <lstd/detail/simd.hpp>
#include <lstd/options.hpp>

namespace lstd {

// One value for each row. A stride of 0 repeats a value; a null column takes its default.
template <class T>
struct Column {
  const T* data = nullptr;
  Index stride = 1;

  explicit operator bool() const { return data != nullptr; }
  const T& operator[](Index row) const { return data[row * stride]; }
  [[nodiscard]] T get(Index row, T fallback) const { return data ? (*this)[row] : fallback; }
  [[nodiscard]] Column from(Index row) const { return {data ? &(*this)[row] : nullptr, stride}; }
};

// Feature vectors of k contiguous numbers, `stride` apart.
struct Dense {
  const double* data = nullptr;
  Index stride = 0;

  [[nodiscard]] const double* row(Index t) const { return data + t * stride; }
  [[nodiscard]] Dense from(Index t) const { return {row(t), stride}; }

  Status check(const char* name, Index t, Index k) const {
    for (Index j = 0; j < k; ++j) {
      if (const Status status = detail::check_size(name, row(t)[j], t); !status.ok()) return status;
    }
    return {};
  }
};

// Compressed sparse rows, with ascending indices in each.
struct Sparse {
  const std::int64_t* offsets = nullptr;
  const std::int32_t* indices = nullptr;
  const double* values = nullptr;

  [[nodiscard]] Index begin(Index t) const { return static_cast<Index>(offsets[t]); }
  [[nodiscard]] Index end(Index t) const { return begin(t + 1); }
  [[nodiscard]] Sparse from(Index t) const { return {offsets + t, indices, values}; }

  Status check(const char* name, Index t, Index k) const {
    Index previous = -1;
    for (Index e = begin(t); e < end(t); ++e) {
      if (indices[e] <= previous || indices[e] >= k) {
        return {name, "sparse indices must ascend, and be below the number of features",
                static_cast<double>(indices[e]), t};
      }
      if (const Status status = detail::check_size(name, values[e], t); !status.ok()) return status;
      previous = indices[e];
    }
    return {};
  }

  // A test without branches that passes just the valid rows.
  [[nodiscard]] LSTD_INLINE bool plausible(Index t, Index k) const {
    std::int32_t previous = -1;
    bool valid = true;
    for (Index e = begin(t), last = end(t); e < last; previous = indices[e++]) {
      valid &= indices[e] > previous;
      valid &= std::abs(values[e]) <= kLargestInput;
    }
    return valid && previous < k;
  }

  [[nodiscard]] double dot(Index t, const double* dense) const {
    double sum = 0;
    for (Index e = begin(t); e < end(t); ++e) sum += values[e] * dense[indices[e]];
    return sum;
  }

  // dense += factor * row t
  void add_to(Index t, double factor, double* dense) const {
    for (Index e = begin(t), last = end(t); e < last; ++e) dense[indices[e]] += factor * values[e];
  }

  // dense += weight * (factor * row t)², entry by entry
  void add_squares_to(Index t, double weight, double* dense, double factor = 1) const {
    for (Index e = begin(t), last = end(t); e < last; ++e) {
      const double entry = factor * values[e];
      dense[indices[e]] += weight * entry * entry;
    }
  }

  void expand(Index t, Index k, double* dense) const {
    std::fill_n(dense, k, 0.0);
    add_to(t, 1, dense);
  }

  // Whether row t equals row s of `other`. Stored zeros count as absent.
  [[nodiscard]] bool equals(Index t, const Sparse& other, Index s) const {
    for (Index a = begin(t), b = other.begin(s);; ++a, ++b) {
      while (a < end(t) && values[a] == 0) ++a;
      while (b < other.end(s) && other.values[b] == 0) ++b;
      if (a == end(t) || b == other.end(s)) return a == end(t) && b == other.end(s);
      if (indices[a] != other.indices[b] || values[a] != other.values[b]) return false;
    }
  }

  // A quick test that passes only equal rows.
  [[nodiscard]] LSTD_INLINE bool is_stored_as(Index t, const Sparse& other, Index s) const {
    const Index a = begin(t);
    const Index b = other.begin(s);
    const auto size = static_cast<std::size_t>(end(t) - a);
    return end(t) - a == other.end(s) - b && size > 0 &&
           std::memcmp(indices + a, other.indices + b, size * sizeof *indices) == 0 &&
           std::memcmp(values + a, other.values + b, size * sizeof *values) == 0;
  }

  // Whether valid row t equals k dense numbers.
  [[nodiscard]] bool equals(Index t, Index k, const double* dense) const {
    Index unmatched = k - std::count(dense, dense + k, 0.0);
    for (Index e = begin(t); e < end(t); ++e) {
      if (dense[indices[e]] != values[e]) return false;
      unmatched -= values[e] != 0 ? 1 : 0;
    }
    return unmatched == 0;
  }
};

// Everything about some rows but their features.
struct Signals {
  Column<double> reward;  // the first of a row's contiguous rewards
  Column<bool> terminated;
  Column<bool> truncated;
  Column<double> gamma;
  Column<double> rho;
  Column<double> step_size;  // TD only
  Column<std::int64_t> stream;
  // If given, these stand for the states when deciding whether a row continues a trajectory.
  Column<std::uint64_t> key;
  Column<std::uint64_t> next_key;

  [[nodiscard]] Signals from(Index t) const {
    return {reward.from(t),    terminated.from(t), truncated.from(t), gamma.from(t),   rho.from(t),
            step_size.from(t), stream.from(t),     key.from(t),       next_key.from(t)};
  }

  // Whether any column but the flags and the streams is given.
  [[nodiscard]] bool has_options() const { return gamma || rho || step_size || key; }

  // A test without branches that passes just the rows that `check` passes.
  [[nodiscard]] LSTD_INLINE bool plausible(Index t, Index outputs) const {
    const auto outside = [](double value, double least, double most) {
      return Index{!(value >= least)} + Index{!(value <= most)};
    };
    Index faults = outside(gamma.get(t, 0), 0, 1) + outside(rho.get(t, 0), 0, kLargestInput) +
                   outside(step_size.get(t, 0), 0, kLargestInput);
    const double* rewards = &reward[t];
    for (Index i = 0; i < outputs; ++i) faults += Index{!(std::abs(rewards[i]) <= kLargestInput)};
    return faults == 0;
  }

  Status check(Index t, Index outputs) const {
    return detail::first_failure(Dense{reward.data, reward.stride}.check("reward", t, outputs),
                                 detail::check_fraction("gamma", gamma.get(t, 0), t),
                                 detail::check_nonnegative("rho", rho.get(t, 0), t),
                                 detail::check_nonnegative("step_size", step_size.get(t, 0), t));
  }
};

// Transitions in time order. Features is Dense, Sparse or Strided.
template <class Features>
struct Rows : Signals {
  Index count = 0;
  Features x;
  Features next_x;  // ignored in terminated rows

  [[nodiscard]] Rows slice(Index first, Index size) const {
    return {Signals::from(first), size, x.from(first), next_x.from(first)};
  }

  // For a loop that is compiled apart for rows that have no options.
  [[nodiscard]] LSTD_INLINE Rows without_options() const {
    return {{reward, terminated, truncated, {}, {}, {}, stream, {}, {}}, count, x, next_x};
  }

  Status check_row(Index t, Index k, Index outputs) const {
    return detail::first_failure(
        x.check("x", t, k), Signals::check(t, outputs),
        terminated.get(t, false) ? Status{} : next_x.check("next_x", t, k));
  }
};

// Where a call writes what it tracks: for each row, `outputs` values or k × `outputs` weights.
struct Tracked {
  double* values = nullptr;   // predicted for x just before learning from its row
  double* weights = nullptr;  // just after the row; row-major

  explicit operator bool() const { return values != nullptr || weights != nullptr; }

  [[nodiscard]] Tracked from(Index t, Index k, Index outputs) const {
    return {values ? values + t * outputs : nullptr, weights ? weights + t * k * outputs : nullptr};
  }
};

namespace detail {

// The status of a slice that began at row `first`, as seen from the whole.
inline Status shifted(Status status, Index first) {
  if (status.row >= 0) status.row += first;
  return status;
}

// Rows::check_row, quickly. `x_is_valid` says that x needs no check.
LSTD_INLINE Status check_row(const Rows<Sparse>& rows, Index t, Index k, Index outputs,
                             bool x_is_valid = false) {
  const bool plausible = (x_is_valid || rows.x.plausible(t, k)) && rows.next_x.plausible(t, k) &&
                         rows.plausible(t, outputs);
  return LSTD_UNLIKELY(!plausible) ? rows.check_row(t, k, outputs) : Status{};
}

// Calls learn(t, row) on each sparse row as a dense one, in k numbers each of `x` and `next_x`.
template <class Learn>
Status each_expanded(const Rows<Sparse>& rows, Index k, Index outputs, double* x, double* next_x,
                     Learn learn) {
  for (Index t = 0; t < rows.count; ++t) {
    if (const Status status = check_row(rows, t, k, outputs); !status.ok()) return status;
    rows.x.expand(t, k, x);
    if (!rows.terminated.get(t, false)) rows.next_x.expand(t, k, next_x);
    const Status status = learn(t, Rows<Dense>{rows.from(t), 1, {x}, {next_x}});
    if (!status.ok()) return shifted(status, t);
  }
  return {};
}

}  // namespace detail
}  // namespace lstd
