// Feature vectors of any real type and layout, such as floats or the rows of a column-major matrix.
// They become Dense a few rows at a time, on the thread that goes on to use them.
#pragma once

#include <lstd/detail/storage.hpp>
#include <lstd/rows.hpp>
#include <type_traits>

namespace lstd {

class Strided {
 public:
  Strided() = default;
  // Feature j of row t is data[t * row_stride + j * column_stride].
  template <class T>
  Strided(const T* data, Index row_stride, Index column_stride)
      : data_(reinterpret_cast<const char*>(data)),
        item_size_(sizeof(T)),
        row_stride_(row_stride),
        column_stride_(column_stride),
        convert_(std::is_same_v<T, double> && column_stride == 1 ? nullptr : &convert<T>) {}

  [[nodiscard]] Strided from(Index t) const {
    Strided rest = *this;
    rest.data_ += t * row_stride_ * item_size_;
    return rest;
  }

  [[nodiscard]] bool is_dense() const { return convert_ == nullptr; }

  // The transpose, if that is dense. Otherwise null.
  [[nodiscard]] Dense columns() const {
    if (convert_ != &convert<double> || row_stride_ != 1) return {};
    return {reinterpret_cast<const double*>(data_), column_stride_};
  }

  static constexpr Index spare_for(Index k) { return k == 1 ? 1 : detail::padded(k); }

  // The first `count` rows: in place if they are dense, else in count * spare_for(k) numbers.
  Dense to_dense(Index count, Index k, double* spare) const {
    if (is_dense()) return {reinterpret_cast<const double*>(data_), row_stride_};
    return convert_(*this, count, k, spare);
  }

 private:
  template <class T>
  static Dense convert(const Strided& rows, Index count, Index k, double* to) {
    const auto* from = reinterpret_cast<const T*>(rows.data_);
    const Index down = rows.row_stride_;
    const Index across = rows.column_stride_;
    if ((across == 1 || k == 1) && down == k) {
      std::copy_n(from, count * k, to);
      return {to, k};
    }
    const Index stride = spare_for(k);
    const Index turned = down == 1 ? count / detail::kLanes * detail::kLanes : 0;
    turn_columns(from, across, turned, k, to);
    for (Index t = turned; t < count; ++t) {
      const T* row = from + t * down;
      if (across == 1) {
        std::copy_n(row, k, to + t * stride);
        continue;
      }
      for (Index j = 0; j < k; ++j) to[t * stride + j] = static_cast<double>(row[j * across]);
    }
    return {to, stride};
  }

  // Contiguous columns, `apart` from each other, to padded rows.
  template <class T>
  static void turn_columns(const T* from, Index apart, Index count, Index k, double* to) {
    using namespace detail;
    for (Index j = 0; j < k; j += kLanes) {
      for (Index t = 0; t < count; t += kLanes) {
        Square square;
        LSTD_UNROLL
        for (Index i = 0; i < kLanes; ++i) {
          const T* column = from + std::min(j + i, k - 1) * apart + t;
          prefetch(column, count);  // there are too many columns for the processor to foresee
          Array<double, kLanes> numbers;
          for (Index s = 0; s < kLanes; ++s) numbers[s] = static_cast<double>(column[s]);
          square[i] = load(numbers.data());
        }
        transpose(square);
        LSTD_UNROLL
        for (Index i = 0; i < kLanes; ++i) store(to + (t + i) * padded(k) + j, square[i]);
      }
    }
  }

  const char* data_ = nullptr;
  Index item_size_ = 0;
  Index row_stride_ = 0;
  Index column_stride_ = 0;
  Dense (*convert_)(const Strided&, Index, Index, double*) = nullptr;
};

namespace detail {

// Calls visit(first, count, dense...) on runs of rows of each of `features`, until one fails.
template <class Visit, class... Features>
Status each_dense_run(Index count, Index k, Visit visit, const Features&... features) {
  if constexpr ((std::is_same_v<Features, Dense> && ...)) {
    return visit(Index{0}, count, features...);
  } else {
    const bool in_place = (features.is_dense() && ...);
    const Index most = in_place ? count : std::min(count, std::clamp<Index>((1 << 18) / k, 1, 128));
    const Index each = in_place ? 0 : most * Strided::spare_for(k);
    Line<Dynamic> spare(each * Index{sizeof...(features)});
    for (Index first = 0; first < count; first += most) {
      const Index size = std::min(most, count - first);
      Index used = 0;
      const auto dense = [&](const auto& x) {
        return x.from(first).to_dense(size, k, spare.data() + each * used++);
      };
      const Status status = visit(first, size, dense(features)...);
      if (!status.ok()) return shifted(status, first);
    }
    return {};
  }
}

// The same for transitions, with visit(first, run). Features is Dense, or has the members
// `from`, `is_dense` and `to_dense` of Strided.
template <class Features, class Visit>
Status each_dense_run(const Rows<Features>& rows, Index k, Visit visit) {
  const auto join = [&](Index first, Index count, Dense x, Dense next_x) {
    return visit(first, Rows<Dense>{rows.from(first), count, x, next_x});
  };
  return each_dense_run(rows.count, k, join, rows.x, rows.next_x);
}

}  // namespace detail
}  // namespace lstd
