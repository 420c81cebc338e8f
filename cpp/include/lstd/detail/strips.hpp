// Sums sparse rows that have a trace. Where a row's x is the previous row's next_x, the two terms
// in that vector go together, so that a row touches only the columns active in its x:
//
//     A += (z - g_previous z_previous) xᵀ,     and  A -= g z next_xᵀ  only where no row follows.
//
// Each entry of z decays by itself. So the features are taken a strip at a time, through all the
// rows: the strip of z stays in registers, the strip of A in the cache, and threads share nothing.
#pragma once

#include <lstd/detail/sums.hpp>
#include <lstd/detail/trajectories.hpp>
#include <vector>

namespace lstd::detail {

// With z' the trace in `slot`:  z = decay z' + x,  and  A += (weight z + lag z') xᵀ + ahead z
// next_xᵀ.
struct StripStep {
  Index slot;
  Index next_row;  // of next_x
  double decay;
  double weight;
  double lag;
  double ahead;
};

struct StripRows {
  const std::vector<StripStep>& steps;
  Sparse x;
  Sparse next_x;
  Column<double> reward;
  Index outputs;
};

inline constexpr Index kFewestStripRows = 16;

// Enough to use each column several times, and few enough to stay in the cache beside a strip.
constexpr Index most_strip_rows(Index k) { return std::clamp<Index>(2 * k, 1024, 8192); }

// The N registers from feature `left`. cursors[t] is row t's first entry from there on.
template <Index N, Index M, class TraceIn>
void sum_strip(const StripRows rows, Index left, Index* cursors, Sums<Dynamic, M>& sums,
               TraceIn trace_in) {
  const Index k = sums.width().k;
  const Index stride = sums.width().stride();
  double* const columns = sums.recent_column(0);
  constexpr Width<N> strip{N * kLanes};
  // A window on this is a unit vector, by which x enters z without leaving the registers.
  Array<double, 2 * N * kLanes> spike{};
  spike[N * kLanes] = 1;
  const StripStep* steps = rows.steps.data();
  const auto count = static_cast<Index>(rows.steps.size());
  const Sparse x = rows.x;
  Held<N> z;
  Held<N> squares;
  Index slot = steps[0].slot;
  z.take(trace_in(slot) + left);
  squares.take(sums.z_squares.data() + left);
  const auto add_to_column = [&](Index j, double factor, const auto& part) LSTD_INLINE_LAMBDA {
    double* column = columns + j * stride + left;
    strip.each([&](Index i) LSTD_INLINE_LAMBDA {
      store(column + i, fma(splat(factor), part[i], load(column + i)));
    });
  };
  for (Index t = 0; t < count; ++t) {
    const StripStep step = steps[t];
    if (step.slot != slot) {
      z.release();
      z.take(trace_in(slot = step.slot) + left);
    }
    Held<N> u;
    strip.each([&](Index i) LSTD_INLINE_LAMBDA {
      u.set(i, splat(step.lag) * z[i]);
      z.set(i, zero_below(splat(step.decay) * z[i], kSmallestTrace));
    });
    const Index end = x.end(t);
    Index& cursor = cursors[t];
    for (; cursor < end && x.indices[cursor] < left + strip.size(); ++cursor) {
      const double* unit = spike.data() + strip.size() - (x.indices[cursor] - left);
      strip.each([&](Index i) LSTD_INLINE_LAMBDA {
        z.set(i, fma(splat(x.values[cursor]), load(unit + i), z[i]));
      });
    }
    Vec size = splat(0);
    strip.each([&](Index i) LSTD_INLINE_LAMBDA {
      const Vec weighted = splat(step.weight) * z[i];
      size = size + (abs(z[i]) + abs(u[i]));
      u.set(i, u[i] + weighted);
      squares.set(i, fma(weighted, z[i], squares[i]));
    });
    if (all_at_most(size, 0)) continue;
    for (Index e = x.begin(t); e < end; ++e) add_to_column(x.indices[e], x.values[e], u);
    for (Index i = 0; i < rows.outputs; ++i) {
      add_to_column(k + i, step.weight * (&rows.reward[t])[i], z);
    }
    if (step.ahead == 0) continue;
    for (Index e = rows.next_x.begin(step.next_row); e < rows.next_x.end(step.next_row); ++e) {
      add_to_column(rows.next_x.indices[e], step.ahead * rows.next_x.values[e], z);
    }
  }
  z.release();
  squares.release();
}

// trace_in(slot) is where that trace lies.
template <Index M, class TraceIn>
void sum_in_strips(Team& team, const StripRows& rows, Sums<Dynamic, M>& sums, TraceIn trace_in) {
  constexpr Index kWide = kRegisters / 8;  // registers
  const auto count = static_cast<Index>(rows.steps.size());
  if (count == 0) return;
  const Sparse& x = rows.x;
  const Index size = sums.width().size();
  for (Index t = 0; t < count; ++t) {
    const StripStep& step = rows.steps.data()[t];
    x.add_squares_to(t, step.weight + step.lag * (step.lag / step.weight), sums.d_squares.data());
    if (step.ahead == 0) continue;
    rows.next_x.add_squares_to(step.next_row, step.ahead * (step.ahead / step.weight),
                               sums.d_squares.data());
  }
  // In time, since each addition goes through the cache.
  const double cost = 2 * flops_of(x.begin(count) - x.begin(0) + 2 * count, size, 1);
  team.split(size, kWide * kLanes, cost, [&](Index left, Index right) {
    std::vector<Index> cursors(rows.steps.size());
    for (Index t = 0; t < count; ++t) {
      cursors.data()[t] =
          std::lower_bound(x.indices + x.begin(t), x.indices + x.end(t), left) - x.indices;
    }
    for (; left + kWide * kLanes <= right; left += kWide * kLanes) {
      sum_strip<kWide>(rows, left, cursors.data(), sums, trace_in);
    }
    for (; left < right; left += kLanes) {
      sum_strip<1>(rows, left, cursors.data(), sums, trace_in);
    }
  });
}

}  // namespace lstd::detail
