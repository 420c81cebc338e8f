// Vec: one SIMD register of doubles, on Eigen's packets. Instruction sets show in this file only.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <lstd/status.hpp>

// GCC 12 wrongly finds uninitialised values in its own AVX-512 intrinsics. The whole file is
// covered, since the user may have included those already.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <Eigen/Core>

#if !EIGEN_VERSION_AT_LEAST(3, 4, 0)
#error "lstd needs Eigen 3.4 or newer"
#endif

#if defined(__GNUC__)
#define LSTD_INLINE inline __attribute__((always_inline))
#define LSTD_INLINE_LAMBDA __attribute__((always_inline))
#define LSTD_NOINLINE_LAMBDA __attribute__((noinline))
#define LSTD_UNROLL _Pragma("GCC unroll 16")
#define LSTD_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
#else
#define LSTD_INLINE EIGEN_STRONG_INLINE
#define LSTD_INLINE_LAMBDA
#define LSTD_NOINLINE_LAMBDA
#define LSTD_UNROLL
#define LSTD_UNLIKELY(condition) (condition)
#endif
#define LSTD_NOINLINE EIGEN_DONT_INLINE

namespace lstd::detail {

namespace packets = Eigen::internal;
using Packet = packets::packet_traits<double>::type;

inline constexpr Index kLanes = packets::packet_traits<double>::size;
#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__) || defined(_M_ARM64)
inline constexpr Index kRegisters = 32;
#else
inline constexpr Index kRegisters = 16;
#endif

struct Vec {
  Packet lanes;
};

// A fixed array that takes the signed indices used everywhere else.
template <class T, Index Size>
struct Array : std::array<T, static_cast<std::size_t>(Size)> {
  LSTD_INLINE T& operator[](Index i) { return this->data()[i]; }
  LSTD_INLINE const T& operator[](Index i) const { return this->data()[i]; }
};

using Square = Array<Vec, kLanes>;

LSTD_INLINE Vec splat(double value) { return {packets::pset1<Packet>(value)}; }
LSTD_INLINE Vec load(const double* from) { return {packets::ploadu<Packet>(from)}; }
// For unaligned memory, which GCC would otherwise read again in each instruction that uses it.
LSTD_INLINE Vec load_once(const double* from) {
  Vec value = load(from);
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_AVX)
  __asm__("" : "+v"(value.lanes));
#endif
  return value;
}
LSTD_INLINE void store(double* to, Vec a) { packets::pstoreu(to, a.lanes); }
LSTD_INLINE Vec operator+(Vec a, Vec b) { return {packets::padd(a.lanes, b.lanes)}; }
LSTD_INLINE Vec operator-(Vec a, Vec b) { return {packets::psub(a.lanes, b.lanes)}; }
LSTD_INLINE Vec operator*(Vec a, Vec b) { return {packets::pmul(a.lanes, b.lanes)}; }
LSTD_INLINE Vec operator/(Vec a, Vec b) { return {packets::pdiv(a.lanes, b.lanes)}; }
LSTD_INLINE Vec abs(Vec a) { return {packets::pabs(a.lanes)}; }
// Bit by bit. A lane's size is zero only if it is in both.
LSTD_INLINE Vec operator|(Vec a, Vec b) { return {packets::por(a.lanes, b.lanes)}; }
// a b + c
LSTD_INLINE Vec fma(Vec a, Vec b, Vec c) { return {packets::pmadd(a.lanes, b.lanes, c.lanes)}; }

// Asks for the cache line `ahead` items on, which need not exist.
template <class T>
LSTD_INLINE void prefetch([[maybe_unused]] const T* from, [[maybe_unused]] Index ahead = 0) {
#if defined(__GNUC__)
  const auto address =
      reinterpret_cast<std::uintptr_t>(from) + static_cast<std::uintptr_t>(ahead) * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
#endif
}

// Eigen lacks the next six, or has slow versions:
//   load_first    the first `count` lanes and zeros, reading nothing beyond them
//   all_at_most   whether every lane is at most `limit`, which NaN is not
//   zero_below    zero where a lane's size is under `limit`
//   sum           of the lanes
//   transpose     of kLanes registers
//   sums          the sum of each of kLanes registers, as the lanes of one
#if defined(EIGEN_VECTORIZE_AVX512)

LSTD_INLINE Vec load_first(const double* from, Index count) {
  return {_mm512_maskz_loadu_pd(static_cast<__mmask8>((1U << count) - 1), from)};
}
LSTD_INLINE bool all_at_most(Vec a, double limit) {
  return _mm512_cmp_pd_mask(a.lanes, splat(limit).lanes, _CMP_NLE_UQ) == 0;
}
LSTD_INLINE Vec zero_below(Vec a, double limit) {
  const __mmask8 keep = _mm512_cmp_pd_mask(abs(a).lanes, splat(limit).lanes, _CMP_NLT_UQ);
  return {_mm512_maskz_mov_pd(keep, a.lanes)};
}
LSTD_INLINE double sum(Vec a) { return _mm512_reduce_add_pd(a.lanes); }
LSTD_INLINE void transpose(Square& s) {
  LSTD_UNROLL
  for (Index stage = 0; stage < 3; ++stage) {
    const Index apart = Index{1} << stage;
    LSTD_UNROLL
    for (Index i = 0; i < kLanes; ++i) {
      if ((i & apart) != 0) continue;
      const Packet a = s[i].lanes;
      const Packet b = s[i + apart].lanes;
      s[i] = {apart == 1 ? _mm512_unpacklo_pd(a, b) : _mm512_shuffle_f64x2(a, b, 0x88)};
      s[i + apart] = {apart == 1 ? _mm512_unpackhi_pd(a, b) : _mm512_shuffle_f64x2(a, b, 0xDD)};
    }
  }
}
LSTD_INLINE Vec sums(const Square& s) {
  const auto pairs = [](Vec a, Vec b) LSTD_INLINE_LAMBDA {
    return Vec{_mm512_unpacklo_pd(a.lanes, b.lanes)} + Vec{_mm512_unpackhi_pd(a.lanes, b.lanes)};
  };
  const auto blocks = [](Vec a, Vec b) LSTD_INLINE_LAMBDA {
    return Vec{_mm512_shuffle_f64x2(a.lanes, b.lanes, 0x88)} +
           Vec{_mm512_shuffle_f64x2(a.lanes, b.lanes, 0xDD)};
  };
  return blocks(blocks(pairs(s[0], s[1]), pairs(s[2], s[3])),
                blocks(pairs(s[4], s[5]), pairs(s[6], s[7])));
}

#else

LSTD_INLINE Vec load_first(const double* from, Index count) {
#if defined(EIGEN_VECTORIZE_AVX)
  const Vec wanted{packets::pcmp_lt(_mm256_set_pd(3, 2, 1, 0), splat(double(count)).lanes)};
  return {_mm256_maskload_pd(from, _mm256_castpd_si256(wanted.lanes))};
#else
  if (count == kLanes) return load(from);
  Array<double, kLanes> padded{};
  for (Index i = 0; i < kLanes - 1; ++i) padded[i] = i < count ? from[i] : 0;
  return load(padded.data());
#endif
}
LSTD_INLINE bool all_at_most(Vec a, double limit) {
#if defined(EIGEN_VECTORIZE_AVX)
  return _mm256_movemask_pd(_mm256_cmp_pd(a.lanes, splat(limit).lanes, _CMP_NLE_UQ)) == 0;
#else
  Array<double, kLanes> lanes;
  store(lanes.data(), a);
  return std::all_of(lanes.begin(), lanes.end(), [=](double lane) { return lane <= limit; });
#endif
}
LSTD_INLINE Vec zero_below(Vec a, double limit) {
  const Packet tiny = packets::pcmp_lt(abs(a).lanes, splat(limit).lanes);
  return {packets::pselect(tiny, splat(0).lanes, a.lanes)};
}
LSTD_INLINE double sum(Vec a) { return packets::predux(a.lanes); }

// Deduced, because GCC warns about a vector type that is spelled out as a template argument.
template <class P>
packets::PacketBlock<P, kLanes> block_of(const P&);

LSTD_INLINE void transpose(Square& square) {
  decltype(block_of(square[0].lanes)) block;
  LSTD_UNROLL
  for (Index i = 0; i < kLanes; ++i) block.packet[i] = square[i].lanes;
  packets::ptranspose(block);
  LSTD_UNROLL
  for (Index i = 0; i < kLanes; ++i) square[i].lanes = block.packet[i];
}
LSTD_INLINE Vec sums(Square s) {
  transpose(s);
  LSTD_UNROLL
  for (Index half = kLanes / 2; half > 0; half /= 2) {
    LSTD_UNROLL
    for (Index i = 0; i < half; ++i) s[i] = s[i] + s[i + half];
  }
  return s[0];
}

#endif

}  // namespace lstd::detail

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
