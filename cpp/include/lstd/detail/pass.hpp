// All the O(k²) work of a Sherman-Morrison step, in one pass over a padded matrix:
//
//     matrix += Σ left_s right_sᵀ,      p = matrix u,      q = matrixᵀ v.
#pragma once

#include <lstd/detail/vectors.hpp>

namespace lstd::detail {

// `left` and `right` each have two rows, of which `Changes` count. Of every kLanes rows of the
// matrix, those after the first `Group` are padding.
template <Index Changes, Index Group, Index N>
LSTD_INLINE void update_and_multiply(Width<N> width, double* matrix, const double* left,
                                     const double* right, const double* u, const double* v,
                                     double* p, double* q, bool backwards) {
  const Index stride = width.stride();
  width.each([&](Index turn) LSTD_INLINE_LAMBDA {
    const Index first = backwards ? width.size() - kLanes - turn : turn;
    // As many rows at once as leave room in the registers for their factors.
    constexpr Index kRows = std::min(Changes == 0 ? kLanes : kRegisters / 8, Group);
    Square row_sums{};
    LSTD_UNROLL
    for (Index top = 0; top < Group; top += kRows) {
      Array<Array<Vec, Changes + 1>, kRows> factors;
      LSTD_UNROLL
      for (Index i = 0; i < kRows; ++i) {
        for (Index s = 0; s < Changes; ++s)
          factors[i][s] = splat(left[s * stride + first + top + i]);
        factors[i][Changes] = splat(v[first + top + i]);
      }
      width.each([&](Index j) LSTD_INLINE_LAMBDA {
        const Vec u_part = load(u + j);
        const Array<Vec, 2> rights{{load(right + j), load(right + stride + j)}};
        Array<Vec, 2> q_parts{{turn + top == 0 ? splat(0) : load(q + j), splat(0)}};
        LSTD_UNROLL
        for (Index i = 0; i < kRows; ++i) {
          double* cell = matrix + (first + top + i) * stride + j;
          Vec entry = load_once(cell);
          for (Index s = 0; s < Changes; ++s) entry = fma(factors[i][s], rights[s], entry);
          if (Changes > 0) store(cell, entry);
          row_sums[top + i] = fma(entry, u_part, row_sums[top + i]);
          Vec& q_part = q_parts[N == 1 ? i % 2 : 0];
          q_part = fma(entry, factors[i][Changes], q_part);
        }
        store(q + j, N == 1 ? q_parts[0] + q_parts[1] : q_parts[0]);
      });
    }
    store(p + first, sums(row_sums));
  });
}

}  // namespace lstd::detail
