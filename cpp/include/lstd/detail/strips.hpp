// Sums sparse rows that have a trace. Where a row's x is the previous row's next_x, the two terms
// in that vector go together, so that a row touches only the columns active in its x:
//
//     A += (z - g_previous z_previous) xᵀ,     and  A -= g z next_xᵀ  only where no row follows.
//
// Each entry of z decays by itself. So the features are taken a strip at a time, through all the
// rows: the strip of z stays in registers, the strip of A in the cache, and threads share nothing.
#pragma once

#include <limits>
#include <lstd/detail/sums.hpp>
#include <lstd/detail/trajectory.hpp>
#include <vector>

namespace lstd::detail {

// With z' the trace so far:  z = decay z' + x,  A += (weight z + lag z') xᵀ + ahead z next_xᵀ.
struct StripStep {
  double* trace;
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
};

// Enough rows to use each column several times, and few enough to stay in the cache beside a strip.
constexpr Index most_strip_rows(Index k) { return std::clamp<Index>(2 * k, 1024, 8192); }

// Takes the strips of one thread, from left to right.
template <Index M>
class StripWalker {
 public:
  StripWalker(const StripRows& rows, Sums<Dynamic, M>& sums, Index left)
      : rows_(rows),
        sums_(sums),
        left_(left),
        entries_(rows.steps.size()),
        features_(rows.steps.size()) {
    const Sparse& x = rows.x;
    for (Index t = 0; t < count(); ++t) {
      point_at(t, std::lower_bound(x.indices + x.begin(t), x.indices + x.end(t), left) - x.indices);
      one_trace_ = one_trace_ && rows.steps.data()[t].trace == rows.steps.front().trace;
    }
  }

  // Strips of N registers, for as long as they fit before `right`.
  template <Index N>
  void walk_to(Index right) {
    for (; left_ + N * kLanes <= right; left_ += N * kLanes) sum_strip<N>(left_);
  }

 private:
  [[nodiscard]] Index count() const { return static_cast<Index>(entries_.size()); }

  LSTD_INLINE void point_at(Index t, Index entry) {
    entries_.data()[t] = entry;
    features_.data()[t] =
        entry < rows_.x.end(t) ? rows_.x.indices[entry] : std::numeric_limits<std::int32_t>::max();
  }

  template <Index N>
  void sum_strip(Index left) {
    constexpr Width<N> strip{N * kLanes};
    const Index right = left + strip.size();
    // Local copies, which the stores below cannot alias.
    const StripRows rows = rows_;
    const StripStep* const steps = rows.steps.data();
    const std::int32_t* const features = features_.data();
    const Index last = count();
    const Index k = sums_.width().k;
    const Index outputs = sums_.outputs();
    const auto add_to_column = [strip, first = sums_.recent_column(0) + left,
                                stride = sums_.width().stride()](
                                   Index j, double factor, const Held<N>& part) LSTD_INLINE_LAMBDA {
      double* column = first + j * stride;
      strip.each([&](Index i) LSTD_INLINE_LAMBDA {
        store(column + i, fma(splat(factor), part[i], load(column + i)));
      });
    };
    const auto add_outer = [&](const Held<N>& part, double factor, const Sparse& x, Index t)
                               LSTD_INLINE_LAMBDA {
                                 for (Index e = x.begin(t), end = x.end(t); e < end; ++e) {
                                   add_to_column(x.indices[e], factor * x.values[e], part);
                                 }
                               };
    // A window on this is a unit vector, by which x enters z without leaving the registers.
    Array<double, 2 * N * kLanes> spike{};
    spike[N * kLanes] = 1;

    Held<N> z;
    Held<N> squares;
    double* trace = steps[0].trace;
    z.take(trace + left);
    squares.take(sums_.z_squares.data() + left);
    for (Index t = 0; t < last; ++t) {
      const StripStep step = steps[t];
      if (step.trace != trace) {
        z.release();
        z.take((trace = step.trace) + left);
      }
      Held<N> u;
      strip.each([&](Index i) LSTD_INLINE_LAMBDA {
        u.set(i, splat(step.lag) * z[i]);
        z.set(i, zero_below(splat(step.decay) * z[i], kSmallestTrace));
      });
      for (; features[t] < right; point_at(t, entries_.data()[t] + 1)) {
        const Vec value = splat(rows.x.values[entries_.data()[t]]);
        const double* unit = spike.data() + (right - features[t]);
        strip.each([&](Index i) LSTD_INLINE_LAMBDA { z.set(i, fma(value, load(unit + i), z[i])); });
      }
      Vec any = splat(0);
      strip.each([&](Index i) LSTD_INLINE_LAMBDA {
        const Vec weighted = splat(step.weight) * z[i];
        any = any | z[i] | u[i];
        u.set(i, u[i] + weighted);
        squares.set(i, fma(weighted, z[i], squares[i]));
      });
      if (all_at_most(abs(any), 0)) {
        while (one_trace_ && t + 1 < last && features[t + 1] >= right) ++t;
        continue;
      }
      add_outer(u, 1, rows.x, t);
      if (step.ahead != 0) add_outer(z, step.ahead, rows.next_x, step.next_row);
      for (Index i = 0; i < outputs; ++i)
        add_to_column(k + i, step.weight * (&rows.reward[t])[i], z);
    }
    z.release();
    squares.release();
  }

  const StripRows& rows_;
  Sums<Dynamic, M>& sums_;
  Index left_;
  bool one_trace_ = true;
  // For each row, the first entry of x that no strip has taken yet, and its feature.
  std::vector<Index> entries_;
  std::vector<std::int32_t> features_;
};

template <Index M>
void sum_in_strips(Team& team, const StripRows& rows, Sums<Dynamic, M>& sums) {
  constexpr Index kWide = kRegisters / 8;  // registers
  const auto count = static_cast<Index>(rows.steps.size());
  if (count == 0) return;
  double* d_squares = sums.d_squares.data();
  for (Index t = 0; t < count; ++t) {
    const StripStep& step = rows.steps.data()[t];
    rows.x.add_squares_to(t, step.weight + step.lag * (step.lag / step.weight), d_squares);
    if (step.ahead == 0) continue;
    rows.next_x.add_squares_to(step.next_row, step.ahead * (step.ahead / step.weight), d_squares);
  }
  const Index size = sums.width().size();
  // In time, since each addition goes through the cache.
  const double cost = 2 * flops_of(rows.x.begin(count) - rows.x.begin(0) + 2 * count, size, 1);
  team.split(size, kWide * kLanes, cost, [&](Index left, Index right) {
    StripWalker<M> walker(rows, sums, left);
    walker.template walk_to<kWide>(right);
    walker.template walk_to<1>(right);
  });
}

}  // namespace lstd::detail
