// Matrix products on padded rows. Unlike Eigen's, they never allocate, and stay near the
// processor's peak on the thin shapes that blocks of rows produce.
#pragma once

#include <lstd/detail/team.hpp>
#include <lstd/detail/vectors.hpp>
#include <utility>

namespace lstd::detail {

// C += A B, or C = A B. A may have any strides; the rows of B and C are padded.
struct Product {
  double* c;
  Index c_stride;
  const double* a;
  Index a_row_stride;
  Index a_column_stride;
  const double* b;
  Index b_stride;
  Index depth;  // columns of A, rows of B
  bool accumulate = true;

  [[nodiscard]] Product at(Index row, Index column) const {
    Product part = *this;
    part.c += row * c_stride + column;
    part.a += row * a_row_stride;
    part.b += column;
    return part;
  }
};

// A tile of C that stays in registers for the whole depth.
template <Index Height, Index Registers>
void multiply_tile(const Product& product) {
  const Product p = product;
  Array<Array<Vec, Registers>, Height> tile;
  const auto each_cell = [](auto body) LSTD_INLINE_LAMBDA {
    LSTD_UNROLL
    for (Index i = 0; i < Height; ++i) {
      LSTD_UNROLL
      for (Index j = 0; j < Registers; ++j) body(i, j);
    }
  };
  each_cell([&](Index i, Index j) LSTD_INLINE_LAMBDA {
    tile[i][j] = splat(0);
    prefetch(p.c + i * p.c_stride + j * kLanes);
  });
  for (Index s = 0; s < p.depth; ++s) {
    const double* a = p.a + s * p.a_column_stride;
    const double* b = p.b + s * p.b_stride;
    each_cell([&](Index i, Index j) LSTD_INLINE_LAMBDA {
      tile[i][j] = fma(splat(a[i * p.a_row_stride]), load(b + j * kLanes), tile[i][j]);
    });
  }
  each_cell([&](Index i, Index j) LSTD_INLINE_LAMBDA {
    double* c = p.c + i * p.c_stride + j * kLanes;
    store(c, p.accumulate ? load(c) + tile[i][j] : tile[i][j]);
  });
}

inline constexpr Index kTileRegisters = kRegisters == 32 ? 4 : 3;

template <Index Registers, Index... Heights>
void multiply_strip(const Product& product, Index height,
                    std::integer_sequence<Index, Heights...> /*heights*/) {
  using Kernel = void (*)(const Product&);
  static constexpr Array<Kernel, sizeof...(Heights)> kKernels{
      {multiply_tile<Heights + 1, Registers>...}};
  constexpr Index kTallest = sizeof...(Heights);
  for (Index row = 0; row < height;) {
    // The last two tiles share their rows evenly, since a short tile is slow.
    const Index left = height - row;
    const Index rows = left <= kTallest ? left : std::min(kTallest, (left + 1) / 2);
    kKernels[rows - 1](product.at(row, 0));
    row += rows;
  }
}

template <Index Registers = kTileRegisters>
void multiply_strip(const Product& product, Index height, Index registers) {
  if constexpr (Registers > 1) {
    if (registers < Registers) return multiply_strip<Registers - 1>(product, height, registers);
  }
  constexpr Index kTallest = std::min<Index>(12, kRegisters * 3 / 4 / Registers);
  multiply_strip<Registers>(product, height, std::make_integer_sequence<Index, kTallest>{});
}

// `height` rows of C, each of `size` numbers.
inline void multiply(const Product& product, Index height, Index size) {
  constexpr Index kBand = 96;  // rows of A that stay in the second-level cache
  const Index registers = padded(size) / kLanes;
  for (Index row = 0; row < height;) {
    const Index rows = height - row < kBand * 3 / 2 ? height - row : kBand;
    for (Index done = 0; done < registers;) {
      const Index left = registers - done;
      const Index strip = left <= kTileRegisters ? left : std::min(kTileRegisters, (left + 1) / 2);
      multiply_strip(product.at(row, done * kLanes), rows, strip);
      done += strip;
    }
    row += rows;
  }
}

inline double flops_of(Index height, Index size, Index depth) {
  return 2 * static_cast<double>(height) * static_cast<double>(size) * static_cast<double>(depth);
}

// The same, with the rows of C shared among threads.
inline void multiply(Team& team, const Product& product, Index height, Index size) {
  team.split(height, 8, flops_of(height, size, product.depth),
             [&](Index first, Index last) { multiply(product.at(first, 0), last - first, size); });
}

// to = fromᵀ, where `from` has `height` rows of `size` numbers. Both are rounded up to whole
// registers: rows of `from` that are missing count as zero, and `to` must have room.
inline void transpose(const double* from, Index from_stride, Index height, Index size, double* to,
                      Index to_stride) {
  for (Index row = 0; row < height; row += kLanes) {
    for (Index column = 0; column < size; column += kLanes) {
      Square square;
      LSTD_UNROLL
      for (Index i = 0; i < kLanes; ++i) {
        square[i] = row + i < height ? load(from + (row + i) * from_stride + column) : splat(0);
      }
      transpose(square);
      LSTD_UNROLL
      for (Index i = 0; i < kLanes; ++i) store(to + (column + i) * to_stride + row, square[i]);
    }
  }
}

// to += Σ factors[e] * (row `rows[e]` of `from`), over `size` numbers.
inline void add_rows(const double* from, Index stride, const Index* rows, const double* factors,
                     Index count, Index size, double* to) {
  const auto add_span = [&](Index first, auto span) LSTD_INLINE_LAMBDA {
    Array<Vec, 8> sums;
    span.each([&](Index j) LSTD_INLINE_LAMBDA { sums[j / kLanes] = load(to + first + j); });
    for (Index e = 0; e < count; ++e) {
      const double* row = from + rows[e] * stride + first;
      span.each([&](Index j) LSTD_INLINE_LAMBDA {
        sums[j / kLanes] = fma(splat(factors[e]), load(row + j), sums[j / kLanes]);
      });
    }
    span.each([&](Index j) LSTD_INLINE_LAMBDA { store(to + first + j, sums[j / kLanes]); });
  };
  Index first = 0;
  for (; first + 8 * kLanes <= size; first += 8 * kLanes) add_span(first, Width<8>{});
  for (; first < size; first += kLanes) add_span(first, Width<1>{});
}

// to[t * step] = (row t)ᵀ vector, for rows that are not padded. Returns Σ |entries| of the rows.
template <Index N>
LSTD_INLINE double dot_rows(Width<N> width, const double* rows, Index stride, Index count,
                            const double* vector, double* to, Index step) {
  Array<Vec, 2> sizes{};
  const Index ahead = std::max(stride * kLanes, numbers_ahead(width, stride));
  const auto multiply_group = [&](Index first, auto& products) LSTD_INLINE_LAMBDA {
    width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
      LSTD_UNROLL
      for (Index i = 0; i < static_cast<Index>(products.size()); ++i) {
        prefetch(rows + (first + i) * stride + j, ahead);
        const Vec entries = read(rows + (first + i) * stride);
        products[i] = fma(entries, load(vector + j), products[i]);
        sizes[i % 2] = sizes[i % 2] + abs(entries);
      }
    });
  };
  Index t = 0;
  for (; step == 1 && t + kLanes <= count; t += kLanes) {
    Square products{};
    multiply_group(t, products);
    store(to + t, sums(products));
  }
  for (; t < count; ++t) {
    Array<Vec, 1> product{};
    multiply_group(t, product);
    to[t * step] = sum(product[0]);
  }
  return sum(sizes[0] + sizes[1]);
}

// to[i] = (row i)ᵀ vector, for padded rows.
template <Index N>
LSTD_INLINE void dots(Width<N> width, const double* rows, Index count, const double* vector,
                      double* to) {
  Index first = 0;
  for (; first + kLanes <= count; first += kLanes) {
    Square products{};
    width.each([&, group = rows + first * width.stride()](Index j) LSTD_INLINE_LAMBDA {
      LSTD_UNROLL
      for (Index i = 0; i < kLanes; ++i) {
        products[i] = fma(load(group + i * width.stride() + j), load(vector + j), products[i]);
      }
    });
    store(to + first, sums(products));
  }
  for (; first < count; ++first) to[first] = dot(width, rows + first * width.stride(), vector);
}

// Calls visit(j) for each nonzero among the first k numbers of a padded vector.
template <class Visit>
LSTD_INLINE void each_nonzero(Index k, const double* vector, Visit visit) {
  for (Index first = 0; first < k; first += kLanes) {
    if (all_at_most(abs(load(vector + first)), 0)) continue;
    for (Index j = first; j < std::min(k, first + kLanes); ++j) {
      if (vector[j] != 0) visit(j);
    }
  }
}

// Whether a product with these rows is faster done over their nonzeros. Judged on a few of them.
inline bool mostly_zero(const double* rows, Index stride, Index count, Index k) {
  constexpr Index kNarrowest = 64;
  if (k < kNarrowest) return false;
  for (const Index t : {Index{0}, count / 2, count - 1}) {
    const double* row = rows + t * stride;
    if (std::count(row, row + k, 0.0) < k - k / 8) return false;
  }
  return true;
}

}  // namespace lstd::detail
