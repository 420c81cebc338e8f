// Rows that have left their trajectories and wait to be summed. Row t adds z dᵀ to A and z reward
// to b, where d = x - g next_x.
#pragma once

#include <lstd/detail/storage.hpp>

namespace lstd::detail {

// Narrow blocks stay in the first-level cache; wide ones repay a pass over A.
constexpr Index block_capacity(Index k) { return k <= 48 ? 64 : k <= 256 ? 128 : 256; }

template <Index K, Index M>
struct Block {
  static constexpr Index kCapacity = if_fixed(K, block_capacity(K));

  Block(Index k, Index outputs)
      : capacity(block_capacity(k)),
        z(capacity, k),
        d(capacity, k + outputs),
        x(capacity, k),
        ahead(capacity, k),
        slot(capacity) {}

  [[nodiscard]] bool is_full() const { return size == capacity; }

  Index capacity;
  Index size = 0;
  Grid<kCapacity, K> z;
  Grid<kCapacity, if_fixed(K, K + M)> d;  // followed by the rewards, so one product sums A and b
  // The rest is filled in only while the inverse follows the rows.
  Grid<kCapacity, K> x;
  Grid<kCapacity, K> ahead;       // c g next_x: the row's correction is z aheadᵀ
  Buffer<Index, kCapacity> slot;  // of the trajectory, or ~slot if the row leaves no correction
};

}  // namespace lstd::detail
