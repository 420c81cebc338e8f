// Loops over feature vectors. Short ones get their length at compile time, and so unroll.
#pragma once

#include <lstd/detail/storage.hpp>

namespace lstd::detail {

// The length k of a vector that fills `Registers` registers.
template <Index Registers = Dynamic>
struct Width {
  Index k;

  [[nodiscard]] LSTD_INLINE Index size() const {
    return Registers == Dynamic ? padded(k) : Registers * kLanes;
  }
  [[nodiscard]] LSTD_INLINE Index stride() const {
    return Registers == Dynamic ? stride_for(k) : stride_for(Registers * kLanes);
  }

  // Calls body(j) at the start j of each register of a padded vector.
  template <class Body>
  LSTD_INLINE void each(Body body) const {
    const Index end = size();
    if constexpr (Registers == Dynamic) {
      for (Index j = 0; j < end; j += kLanes) body(j);
    } else {
      LSTD_UNROLL
      for (Index j = 0; j < end; j += kLanes) body(j);
    }
  }

  // The same for callers' vectors, which are not padded: body(j, read) loads with read(vector).
  template <class Body>
  LSTD_INLINE void each_unpadded(Body body) const {
    const Index last = size() - kLanes;
    const Index rest = k - last;
    Width<Registers == Dynamic ? Dynamic : Registers - 1>{last}.each(
        [&](Index j) LSTD_INLINE_LAMBDA {
          body(j, [j](const double* from) LSTD_INLINE_LAMBDA { return load_once(from + j); });
        });
    body(last,
         [=](const double* from) LSTD_INLINE_LAMBDA { return load_first(from + last, rest); });
  }
};

// Calls body(width) with the Width that suits k features, of which K are known at compile time.
template <Index K, class Body>
LSTD_INLINE decltype(auto) with_width(Index k, Body body) {
  constexpr Index kMostUnrolled = 4;
  if constexpr (K != Dynamic) {
    constexpr Index registers = padded(K) / kLanes;
    return body(Width<(registers <= kMostUnrolled ? registers : Dynamic)>{K});
  } else {
    switch (padded(k) / kLanes) {
      case 1:
        return body(Width<1>{k});
      case 2:
        return body(Width<2>{k});
      case 3:
        return body(Width<3>{k});
      case 4:
        return body(Width<4>{k});
      default:
        return body(Width<>{k});
    }
  }
}

// How far ahead to ask for a caller's rows. Some processors do not foresee masked loads.
template <Index N>
LSTD_INLINE Index numbers_ahead(Width<N> width, Index stride) {
  constexpr Index kNumbers = 512;
  return stride == width.k ? kNumbers : stride * (1 + kNumbers / width.size());
}

// A padded vector that a loop works on. A short one is held in registers until `release`.
template <Index N>
class Held {
 public:
  LSTD_INLINE void take(double* home) {
    home_ = home;
    Width<N>{}.each([&](Index j) LSTD_INLINE_LAMBDA { parts_[j / kLanes] = load(home + j); });
  }
  LSTD_INLINE void release() const {
    Width<N>{}.each([&](Index j) LSTD_INLINE_LAMBDA { store(home_ + j, parts_[j / kLanes]); });
  }
  LSTD_INLINE Vec operator[](Index j) const { return parts_[j / kLanes]; }
  LSTD_INLINE void set(Index j, Vec value) { parts_[j / kLanes] = value; }
  // Takes the other's numbers, by the cheapest way. The other's are then unspecified, and the two
  // may have swapped homes.
  LSTD_INLINE void trade(Held& other) { parts_ = other.parts_; }
  [[nodiscard]] const double* home() const { return home_; }

 private:
  double* home_;
  Array<Vec, N> parts_;
};

template <>
class Held<Dynamic> {
 public:
  LSTD_INLINE void take(double* home) { home_ = home; }
  LSTD_INLINE void release() const {}
  LSTD_INLINE Vec operator[](Index j) const { return load(home_ + j); }
  LSTD_INLINE void set(Index j, Vec value) { store(home_ + j, value); }
  LSTD_INLINE void trade(Held& other) { std::swap(home_, other.home_); }
  [[nodiscard]] const double* home() const { return home_; }

 private:
  double* home_;
};

// The sum over registers of term(j).
template <Index N, class Term>
LSTD_INLINE double total(Width<N> width, Term term) {
  // Several partial sums, so that the additions overlap.
  Vec even = term(0);
  if constexpr (N == 1) return sum(even);
  Vec odd = splat(0);
  Index j = kLanes;
  for (; j + kLanes < width.size(); j += 2 * kLanes) {
    odd = odd + term(j);
    even = even + term(j + kLanes);
  }
  if (j < width.size()) odd = odd + term(j);
  return sum(even + odd);
}

template <Index N>
LSTD_INLINE double dot(Width<N> width, const double* a, const double* b) {
  return total(width, [=](Index j) LSTD_INLINE_LAMBDA { return load(a + j) * load(b + j); });
}

// Where the lanes of term(j) are largest, or -1 if none is above zero.
template <class Term>
LSTD_INLINE Index position_of_largest(Width<> width, Term term) {
  Index position = -1;
  double largest = 0;
  width.each([&](Index j) LSTD_INLINE_LAMBDA {
    const Vec values = term(j);
    if (all_at_most(values, largest)) return;
    Array<double, kLanes> lanes;
    store(lanes.data(), values);
    for (Index i = 0; i < kLanes; ++i) {
      position = lanes[i] > largest ? j + i : position;
      largest = lanes[i] > largest ? lanes[i] : largest;
    }
  });
  return position;
}

// to += factor * from
template <Index N>
LSTD_INLINE void add_scaled(Width<N> width, double factor, const double* from, double* to) {
  width.each([=](Index j) LSTD_INLINE_LAMBDA {
    store(to + j, fma(splat(factor), load(from + j), load(to + j)));
  });
}

// to = factor * from
template <Index N>
LSTD_INLINE void set_scaled(Width<N> width, double factor, const double* from, double* to) {
  width.each([=](Index j) LSTD_INLINE_LAMBDA { store(to + j, splat(factor) * load(from + j)); });
}

template <Index N>
LSTD_INLINE void copy(Width<N> width, const double* from, double* to) {
  width.each([=](Index j) LSTD_INLINE_LAMBDA { store(to + j, load(from + j)); });
}

// to = a ∘ b
template <Index N>
LSTD_INLINE void multiply_each(Width<N> width, const double* a, const double* b, double* to) {
  width.each([=](Index j) LSTD_INLINE_LAMBDA { store(to + j, load(a + j) * load(b + j)); });
}

// to += from ∘ from
template <Index N>
LSTD_INLINE void add_squares(Width<N> width, const double* from, double* to) {
  width.each([=](Index j) LSTD_INLINE_LAMBDA {
    store(to + j, fma(load(from + j), load(from + j), load(to + j)));
  });
}

}  // namespace lstd::detail
