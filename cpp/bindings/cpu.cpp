// Which instruction sets the processor and the operating system support. Built for the baseline.
#include <pybind11/pybind11.h>

#include <array>

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#endif

namespace {

struct Support {
  bool avx2 = false;
  bool avx512 = false;
};

Support detect() {
  Support has;
#if defined(_MSC_VER) && defined(_M_X64)
  const auto all = [](auto bits, unsigned wanted) { return (unsigned(bits) & wanted) == wanted; };
  std::array<int, 4> basic{};
  std::array<int, 4> extended{};
  __cpuid(basic.data(), 1);
  __cpuidex(extended.data(), 7, 0);
  if (!all(basic[2], 1U << 12 | 1U << 27 | 1U << 28)) return has;  // FMA, OSXSAVE, AVX
  const auto saved_registers = _xgetbv(0);
  has.avx2 = all(saved_registers, 0x6) && all(extended[1], 1U << 5);
  has.avx512 = has.avx2 && all(saved_registers, 0xE6) &&
               all(extended[1], 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31);  // F, DQ, BW, VL
#elif defined(__x86_64__)
  has.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  has.avx512 = has.avx2 && __builtin_cpu_supports("avx512f") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl");
#endif
  return has;
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  const Support has = detect();
  module.attr("avx2") = has.avx2;
  module.attr("avx512") = has.avx512;
}
