// The source of truth:  A = Σ z dᵀ  and  b = Σ z reward,  with the sizes Σ z² and Σ d² against
// which an entry of A counts as rounding noise.
//
// Row j of the storage is column j of [A b], so that a sparse d touches few rows. Each sum is held
// as total + recent, and `recent` is carried over without loss from time to time. So the rounding
// error does not grow with the number of rows.
#pragma once

#include <cstdint>
#include <lstd/detail/block.hpp>
#include <lstd/detail/product.hpp>

namespace lstd::detail {

template <Index K, Index M>
class Sums {
 public:
  Sums(Index k, Index outputs)
      : z_squares(k),
        d_squares(k),
        width_{k},
        height_(k + outputs),
        recent_(height_, k),
        total_(height_, k),
        rows_using_(k * kWords) {}

  Line<K> z_squares;
  Line<K> d_squares;

  // Adds rows [first, last) of a block.
  void add(Team& team, const Block<K, M>& block, Index first, Index last) {
    const Index k = width_.k;
    const Index count = last - first;
    if (count == 0) return;
    Product product{recent_[0],       recent_.stride(), block.d[first],   1,
                    block.d.stride(), block.z[first],   block.z.stride(), count};
    if (mostly_zero(block.d[first], block.d.stride(), count, k)) {
      add_nonzeros(team, block, first, count);
      multiply(product.at(k, 0), height_ - k, k);
    } else {
      multiply(team, product, height_, k);
    }
    add_column_squares(block.z[first], block.z.stride(), count, z_squares.data());
    add_column_squares(block.d[first], block.d.stride(), count, d_squares.data());
    std::fill(d_squares.data() + k, d_squares.data() + width_.size(), 0.0);
    count_rows(count);
  }

  void add(const Sums& other) {
    for (Index j = 0; j < height_; ++j) other.add_column(j, 1, recent_[j]);
    add_scaled(width_, 1, other.z_squares.data(), z_squares.data());
    add_scaled(width_, 1, other.d_squares.data(), d_squares.data());
    other.carried_ ? carry() : count_rows(other.recent_rows_);
  }

  void scale(double factor) {
    const auto scale_line = [&](double* line) {
      width_.each([&](Index j) {
        store(line + j, zero_below(splat(factor) * load(line + j), kSmallestSum));
      });
    };
    for (Index j = 0; j < height_; ++j) {
      scale_line(recent_[j]);
      if (carried_) scale_line(total_[j]);
    }
    scale_line(z_squares.data());
    scale_line(d_squares.data());
  }

  // to += factor * column j of [A b]
  void add_column(Index j, double factor, double* to) const {
    add_scaled(width_, factor, recent_[j], to);
    if (carried_) add_scaled(width_, factor, total_[j], to);
  }

  // Row i of `to` += A (row i of `vectors`), for `count` rows that are a Grid's stride apart.
  void add_products(const double* vectors, Index count, double* to) const {
    const Index stride = width_.stride();
    for (const auto* part : {&total_, &recent_}) {
      if (part == &total_ && !carried_) continue;
      // A few rows at a time, so that the sums are read in the order they are stored.
      constexpr Index kDepth = 32;
      for (Index j = 0; j < width_.k; j += kDepth) {
        const Index depth = std::min(kDepth, width_.k - j);
        multiply({to, stride, vectors + j, stride, 1, (*part)[j], stride, depth}, count, width_.k);
      }
    }
  }

  // For those who add to [A b] themselves: where column j takes its terms.
  double* recent_column(Index j) { return recent_[j]; }
  [[nodiscard]] const double* recent_column(Index j) const { return recent_[j]; }

  void count_rows(Index count) {
    recent_rows_ += count;
    if (recent_rows_ >= std::max<Index>(1 << 13, width_.k * width_.k / 8)) carry();
  }

  [[nodiscard]] Width<> width() const { return width_; }
  [[nodiscard]] Index outputs() const { return height_ - width_.k; }

  // Smaller sums count as zero. They are what forgetting leaves of a long-silent feature.
  static constexpr double kSmallestSum = 1e-290;

 private:
  static constexpr Index kWords = 4;  // enough bits for the largest block
  static constexpr Index kHeight = if_fixed(K, K + M);

  void add_column_squares(const double* rows, Index stride, Index count, double* to) const {
    // Four sums at once, so that the additions overlap: of four registers, or of four rows.
    const auto add_fours = [&](const double* from, Index steps, Index step, Index apart)
                               LSTD_INLINE_LAMBDA {
                                 Array<Vec, 4> squares{};
                                 for (Index t = 0; t < steps; ++t) {
                                   LSTD_UNROLL
                                   for (Index i = 0; i < 4; ++i) {
                                     const Vec entry = load(from + t * step + i * apart);
                                     squares[i] = fma(entry, entry, squares[i]);
                                   }
                                 }
                                 return squares;
                               };
    Index j = 0;
    for (; j + 4 * kLanes <= width_.size(); j += 4 * kLanes) {
      const Array<Vec, 4> squares = add_fours(rows + j, count, stride, kLanes);
      Width<4>{}.each([&](Index i) LSTD_INLINE_LAMBDA {
        store(to + j + i, load(to + j + i) + squares[i / kLanes]);
      });
    }
    for (; j < width_.size(); j += kLanes) {
      const Array<Vec, 4> squares = add_fours(rows + j, count / 4, 4 * stride, stride);
      store(to + j, load(to + j) + ((squares[0] + squares[1]) + (squares[2] + squares[3])));
      for (Index t = count / 4 * 4; t < count; ++t)
        add_squares(Width<1>{}, rows + t * stride + j, to + j);
    }
  }

  // The product Zᵀ D over the nonzeros of D, visiting each column of A once.
  void add_nonzeros(Team& team, const Block<K, M>& block, Index first, Index count) {
    const Index k = width_.k;
    std::fill_n(rows_using_.data(), k * kWords, 0);
    Index nonzeros = 0;
    for (Index t = 0; t < count; ++t) {
      each_nonzero(k, block.d[first + t], [&](Index j) {
        rows_using_[j * kWords + t / 64] |= std::uint64_t{1} << (t % 64);
        ++nonzeros;
      });
    }
    constexpr Index kStrip = 256;  // of Z, to stay in the second-level cache
    constexpr Index kAhead = 2;    // columns
    const auto is_used = [&](Index j) {
      return std::any_of(&rows_using_[j * kWords], &rows_using_[j * kWords] + kWords,
                         [](std::uint64_t bits) { return bits != 0; });
    };
    team.split(k, kStrip, 4 * flops_of(nonzeros, k, 1), [&](Index left, Index right) {
      Array<Index, 64 * kWords> rows;
      Array<double, 64 * kWords> factors;
      for (Index strip = left; strip < right; strip += kStrip) {
        const Index size = std::min(kStrip, right - strip);
        for (Index j = 0; j < k; ++j) {
          if (j + kAhead < k && is_used(j + kAhead)) {
            for (Index i = 0; i < size; i += 8) prefetch(recent_[j + kAhead] + strip + i);
          }
          Index found = 0;
          for (Index word = 0; word < kWords; ++word) {
            for (auto bits = rows_using_[j * kWords + word]; bits != 0; bits &= bits - 1) {
              rows[found] = first + 64 * word + lowest_bit(bits);
              factors[found] = block.d[rows[found]][j];
              ++found;
            }
          }
          if (found == 0) continue;
          add_rows(block.z[0] + strip, block.z.stride(), rows.data(), factors.data(), found, size,
                   recent_[j] + strip);
        }
      }
    });
  }

  static Index lowest_bit(std::uint64_t bits) {
#if defined(__GNUC__)
    return __builtin_ctzll(bits);
#else
    Index position = 0;
    while ((bits >> position & 1) == 0) ++position;
    return position;
#endif
  }

  // Knuth's two-sum: `recent` keeps exactly what `total` has no digits for.
  void carry() {
    for (Index j = 0; j < height_; ++j) {
      width_.each([total = total_[j], recent = recent_[j]](Index i) {
        const Vec a = load(total + i);
        const Vec b = load(recent + i);
        const Vec both = a + b;
        const Vec b_kept = both - a;
        store(total + i, both);
        store(recent + i, (a - (both - b_kept)) + (b - b_kept));
      });
    }
    carried_ = true;
    recent_rows_ = 0;
  }

  Width<> width_;
  Index height_;
  Grid<kHeight, K> recent_;
  Grid<kHeight, K> total_;
  Buffer<std::uint64_t, if_fixed(K, K* kWords)> rows_using_;  // a bit set for each column
  Index recent_rows_ = 0;
  bool carried_ = false;
};

}  // namespace lstd::detail
