// What some rows can change in a TD, for going back to if one of them is refused. Its cost follows
// the streams of those rows, and its memory serves again.
#pragma once

#include <lstd/td.hpp>

namespace lstd::detail {

template <int K>
class TDSnapshot {
 public:
  void take(TD<K>& td, const Signals& rows, Index count) {
    auto& all = td.trajectories_;
    weights_ = td.weights_;
    largest_target_ = td.largest_target_;
    counts_ = all.counts;
    latest_ = all.latest >= 0 && all[all.latest].open ? std::optional(all[all.latest].stream)
                                                      : std::nullopt;
    streams_.clear();
    for (Index t = 0; t < (rows.stream ? count : 1); ++t) streams_.push_back(rows.stream.get(t, 0));
    std::sort(streams_.begin(), streams_.end());
    streams_.erase(std::unique(streams_.begin(), streams_.end()), streams_.end());
    while (states_.size() < streams_.size()) states_.emplace_back(td.n_features());
    for (std::size_t i = 0; i < streams_.size(); ++i) states_[i] = all[all.slot_of(streams_[i])];
  }

  void restore(TD<K>& td) const {
    auto& all = td.trajectories_;
    td.weights_ = *weights_;
    td.largest_target_ = largest_target_;
    all.counts = counts_;
    for (std::size_t i = 0; i < streams_.size(); ++i) all[all.slot_of(streams_[i])] = states_[i];
    all.latest = latest_ ? all.slot_of(*latest_) : -1;
  }

 private:
  std::optional<Grid<1, K>> weights_;
  double largest_target_ = 0;
  Counts counts_;
  std::optional<std::int64_t> latest_;  // its stream, if that is open
  std::vector<std::int64_t> streams_;
  std::vector<typename TD<K>::State> states_;
};

}  // namespace lstd::detail
