// Checks many rows quickly. Only a row that fails a test of all its numbers at once is searched.
#pragma once

#include <lstd/detail/vectors.hpp>
#include <lstd/strided.hpp>

namespace lstd::detail {

// Numbers whose squares sum to no more than this are valid inputs.
inline constexpr double kSafeSquares = kLargestInput * kLargestInput / 2;

template <Index N>
LSTD_INLINE Vec plus_squares(Width<N> width, const double* unpadded, Vec squares) {
  width.each_unpadded([&](Index /*j*/, auto read) LSTD_INLINE_LAMBDA {
    const Vec part = read(unpadded);
    squares = fma(part, part, squares);
  });
  return squares;
}

// The first fault in any of the rows.
inline Status check_rows(const Rows<Sparse>& rows, Index k, Index outputs) {
  for (Index t = 0; t < rows.count; ++t) {
    if (const Status status = check_row(rows, t, k, outputs); !status.ok()) return status;
  }
  return {};
}

template <class Features>
Status check_rows(const Rows<Features>& all, Index k, Index outputs) {
  return each_dense_run(all, k, [&](Index /*first*/, const Rows<Dense>& rows) {
    for (Index t = 0; t < rows.count; ++t) {
      const Vec squares = plus_squares(Width<>{k}, rows.x.row(t), splat(1)) +
                          plus_squares(Width<>{k}, rows.next_x.row(t), splat(1));
      if (all_at_most(squares, kSafeSquares) && rows.plausible(t, outputs)) continue;
      if (const Status status = rows.check_row(t, k, outputs); !status.ok()) return status;
    }
    return Status{};
  });
}

}  // namespace lstd::detail
