// Finished trajectories, in which a row's next_x is the following row's x.
//
// The streaming estimator cannot assume that. Passes over finished data can, and so read each
// feature vector once.
#pragma once

#include <lstd/rows.hpp>

namespace lstd::batch {

// Consecutive rows, at least one. X is Dense or Sparse.
template <class X>
struct Chunk {
  Index count;
  X x;
  const double* reward;
  const bool* terminated;
  const bool* truncated;
  X final_x;  // in order, the next_x of each row that has_final

  [[nodiscard]] bool ends(Index t) const { return terminated[t] || truncated[t]; }
  [[nodiscard]] bool has_final(Index t) const {
    return !terminated[t] && (truncated[t] || t + 1 == count);
  }
};

}  // namespace lstd::batch
