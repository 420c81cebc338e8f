// Finished trajectories, in which a row's next_x is the following row's x.
//
// The streaming estimator cannot assume that. Passes over finished data can, and so read each
// feature vector once.
#pragma once

#include <lstd/rows.hpp>

namespace lstd::batch {

// Consecutive rows, at least one. X is Sparse, or Dense with no gaps between rows.
template <class X>
struct Chunk {
  Index count;
  X x;
  const double* reward;
  const bool* terminated;
  const bool* truncated;
  X final_x;  // in order, the next_x of each row that has_final

  // Written without short circuits, so that loops over the rows vectorise.
  [[nodiscard]] bool ends(Index t) const { return (flag(terminated, t) | flag(truncated, t)) != 0; }
  [[nodiscard]] bool has_final(Index t) const {
    return t + 1 < count ? flag(truncated, t) > flag(terminated, t) : !terminated[t];
  }

  [[nodiscard]] Index n_finals() const {
    Index finals = has_final(count - 1) ? 1 : 0;
    for (Index t = 0; t + 1 < count; ++t) finals += has_final(t) ? 1 : 0;
    return finals;
  }

  [[nodiscard]] Index row_of_final(Index final) const {
    for (Index t = 0;; ++t) {
      if (has_final(t) && final-- == 0) return t;
    }
  }

  static unsigned char flag(const bool* flags, Index t) {
    return reinterpret_cast<const unsigned char*>(flags)[t];
  }
};

}  // namespace lstd::batch
