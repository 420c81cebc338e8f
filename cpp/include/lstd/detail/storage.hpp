// Memory for the kernels: aligned, zeroed, sized once, and inside its owner if the size is fixed.
#pragma once

#include <cstdlib>
#include <cstring>
#include <lstd/detail/simd.hpp>
#include <memory>
#include <utility>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace lstd {

inline constexpr int Dynamic = Eigen::Dynamic;

namespace detail {

inline constexpr std::size_t kCacheLine = 64;

constexpr Index padded(Index size) { return (size + kLanes - 1) / kLanes * kLanes; }

// Rows a multiple of 256 bytes apart would crowd into a few cache sets.
constexpr Index stride_for(Index size) {
  return padded(size) + (size > 96 && padded(size) % 32 == 0 ? 8 : 0);
}

// `size` if K is fixed, else Dynamic.
constexpr Index if_fixed(Index K, Index size) { return K == Dynamic ? Dynamic : size; }

template <class T, Index Size>
class Buffer {
 public:
  explicit Buffer(Index /*size*/) {}
  T* data() { return items_.data(); }
  [[nodiscard]] const T* data() const { return items_.data(); }
  T& operator[](Index i) { return items_[i]; }
  const T& operator[](Index i) const { return items_[i]; }

 private:
  alignas(kCacheLine) Array<T, Size> items_{};
};

template <class T>
class Buffer<T, Dynamic> {
 public:
  // calloc leaves large blocks unmapped until they are used.
  explicit Buffer(Index size) : bytes_(static_cast<std::size_t>(size) * sizeof(T)) {
    const std::size_t alignment = bytes_ >= kHugePage ? kHugePage : kCacheLine;
    std::size_t space = bytes_ + alignment;
    block_.reset(std::calloc(space, 1));
    if (!block_) Eigen::internal::throw_std_bad_alloc();
    void* start = block_.get();
    items_ = static_cast<T*>(std::align(alignment, bytes_, start, space));
#if defined(MADV_HUGEPAGE)
    if (alignment == kHugePage) madvise(start, bytes_, MADV_HUGEPAGE);
#endif
  }
  Buffer(const Buffer& other) : Buffer(static_cast<Index>(other.bytes_ / sizeof(T))) {
    std::memcpy(items_, other.items_, bytes_);
  }
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(const Buffer& other) {
    if (this == &other) return *this;
    if (!block_ || bytes_ != other.bytes_) return *this = Buffer(other);
    std::memcpy(items_, other.items_, bytes_);
    return *this;
  }
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() = default;

  T* data() { return items_; }
  [[nodiscard]] const T* data() const { return items_; }
  T& operator[](Index i) { return items_[i]; }
  const T& operator[](Index i) const { return items_[i]; }

 private:
  static constexpr std::size_t kHugePage = std::size_t{1} << 21;
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  std::size_t bytes_;
  std::unique_ptr<void, Free> block_;
  T* items_;
};

// A vector of doubles. Invariant, as for each row of a Grid: the padding is finite.
template <Index Size>
class Line : public Buffer<double, if_fixed(Size, padded(Size))> {
 public:
  explicit Line(Index size) : Buffer<double, if_fixed(Size, padded(Size))>(padded(size)) {}
};

// A row-major matrix of doubles; grid[i] points at row i.
template <Index Height, Index Size>
class Grid {
 public:
  Grid(Index height, Index size)
      : height_(height), stride_(stride_for(size)), cells_(height * stride_) {}

  [[nodiscard]] Index stride() const { return Size == Dynamic ? stride_ : stride_for(Size); }
  double* operator[](Index row) { return cells_.data() + row * stride(); }
  const double* operator[](Index row) const { return cells_.data() + row * stride(); }
  void clear() { std::fill_n(cells_.data(), height_ * stride(), 0.0); }

 private:
  Index height_;
  Index stride_;
  Buffer<double, if_fixed(Height, if_fixed(Size, Height* stride_for(Size)))> cells_;
};

// One item for each stream. The first lives inline, so a single stream needs no heap.
template <class Item>
class Slots {
 public:
  explicit Slots(Index k) : k_(k), first_(k) {}

  [[nodiscard]] Index size() const { return 1 + static_cast<Index>(others_.size()); }
  Item& operator[](Index slot) { return slot == 0 ? first_ : others_.data()[slot - 1]; }
  const Item& operator[](Index slot) const { return slot == 0 ? first_ : others_.data()[slot - 1]; }

  void grow_to(Index slots) {
    while (size() < slots) others_.emplace_back(k_);
  }

 private:
  Index k_;
  Item first_;
  std::vector<Item> others_;
};

}  // namespace detail
}  // namespace lstd
