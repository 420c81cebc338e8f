// Sums a long call on several threads. Traces make staging sequential, so the threads take turns
// at it, each into a block of its own. While one stages, the others multiply their blocks into
// sums of their own, and fetch their next rows from memory.
//
// Turns go round in a fixed order, so the result depends on nothing but the number of threads.
#pragma once

#include <lstd/detail/history.hpp>

namespace lstd::detail {

inline bool suits_relay(const Team& team, Index count, Index k, bool interleaved) {
  // Every turn moves the streams' traces to another core, which narrow rows do not repay.
  if (interleaved && k < 24) return false;
  // Beyond this width, sharing each product is as quick, and needs no second copy of the sums.
  constexpr Index kWidest = 640;
  return team.limit() > 1 && k <= kWidest && count >= 8 * k && count * (k + 8) * (k + 40) > 1 << 23;
}

// Brings rows into this core's cache.
inline void preload(const Rows<Dense>& rows, Index k) {
  for (const Dense& part : {rows.x, rows.next_x}) {
    const bool packed = part.stride == k;
    for (Index t = 0; t < (packed ? 1 : rows.count); ++t) {
      const volatile double* row = part.row(t);
      for (Index j = 0, size = packed ? rows.count * k : k; j < size; j += 8) (void)row[j];
    }
  }
}

inline void preload(const Rows<Sparse>& /*rows*/, Index /*k*/) {}

// The history's own block must be empty. stage(run, block) moves a run of rows into a block.
template <Index M, class Features, class Stage>
Status sum_by_relay(Team& team, History<Dynamic, M>& history, const Rows<Features>& rows,
                    Stage stage) {
  const Index k = history.width.k;
  const Index depth = block_capacity(k);
  // A turn's rows, as given and as staged, should fit in the second-level cache.
  const Index blocks = std::max<Index>(1, (1 << 13) / (depth * (padded(k) + 8)));
  const Index turn_rows = blocks * depth;
  const Index runners = team.gather(2 + k / 32);

  std::vector<Block<Dynamic, M>> own_blocks;
  std::vector<Sums<Dynamic, M>> own_sums;
  for (Index i = 0; i < runners; ++i) {
    own_blocks.emplace_back(k, history.outputs(), blocks);
    if (i > 0) own_sums.emplace_back(k, history.outputs());
  }
  constexpr Index kStopped = std::numeric_limits<Index>::max();
  alignas(kCacheLine) std::atomic<Index> next_row{0};
  Status failure;
  std::exception_ptr exception;

  team.together(runners, [&](Index runner) {
    Block<Dynamic, M> block = std::move(own_blocks.data()[runner]);
    Sums<Dynamic, M>& sums = runner == 0 ? history.sums : own_sums.data()[runner - 1];
    Team alone(1);
    for (Index first = runner * turn_rows; first < rows.count; first += runners * turn_rows) {
      const Rows<Features> run = rows.slice(first, std::min(turn_rows, rows.count - first));
      if (k <= 256) preload(run, k);
      wait_until([&] { return next_row.load(std::memory_order_acquire) >= first; });
      if (next_row.load() == kStopped) return;
      block.size = 0;
      Status status;
      exception = caught([&] { status = stage(run, block); });  // a new stream allocates
      const bool stop = exception || !status.ok();
      if (stop) failure = shifted(status, first);
      next_row.store(stop ? kStopped : first + turn_rows, std::memory_order_release);
      for (Index t = 0; t < block.size; t += depth) {
        sums.add(alone, block, t, std::min(block.size, t + depth));
      }
    }
  });
  for (const auto& sums : own_sums) history.sums.add(sums);
  if (exception) std::rethrow_exception(exception);
  return failure;
}

}  // namespace lstd::detail
