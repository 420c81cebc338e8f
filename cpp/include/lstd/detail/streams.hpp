// Gives each stream a slot for its trajectory. Stream 0 always has slot 0, and needs no heap.
//
// Invariant: an open trajectory keeps its slot. That of a closed one may go to any other stream.
#pragma once

#include <cstdint>
#include <lstd/detail/storage.hpp>
#include <optional>
#include <unordered_map>
#include <vector>

namespace lstd::detail {

template <class State>
class Streams {
 public:
  explicit Streams(Index k) : states_(k) {}

  [[nodiscard]] Index slots() const { return states_.size(); }
  State& operator[](Index slot) { return states_[slot]; }
  const State& operator[](Index slot) const { return states_[slot]; }

  [[nodiscard]] Index count_open() const {
    Index open = 0;
    for (Index slot = 0; slot < slots(); ++slot) open += states_[slot].open ? 1 : 0;
    return open;
  }

  // The slot of a stream, which is given one if it has none.
  LSTD_INLINE Index slot_of(std::int64_t stream) {
    if (stream == 0) return 0;
    if (!shortcuts_.empty()) {
      const Shortcut& shortcut = shortcuts_[shortcut_index(stream)];
      if (shortcut.stream == stream) return shortcut.slot;
    }
    return find_or_assign(stream);
  }

  // The open trajectory of a stream, or null.
  [[nodiscard]] const State* find_open(std::int64_t stream) const {
    Index slot = 0;
    if (stream != 0) {
      if (!slot_by_stream_) return nullptr;
      const auto found = slot_by_stream_->find(stream);
      if (found == slot_by_stream_->end()) return nullptr;
      slot = found->second;
    }
    return states_[slot].open ? &states_[slot] : nullptr;
  }

 private:
  struct Shortcut {
    std::int64_t stream = 0;
    Index slot = 0;
  };

  [[nodiscard]] std::size_t shortcut_index(std::int64_t stream) const {
    return static_cast<std::size_t>(stream) & shortcut_mask_;
  }

  LSTD_NOINLINE Index find_or_assign(std::int64_t stream) {
    if (!slot_by_stream_) slot_by_stream_.emplace();
    auto found = slot_by_stream_->find(stream);
    if (found == slot_by_stream_->end()) {
      if (free_.empty()) reclaim();
      found = slot_by_stream_->emplace(stream, free_.back()).first;
      free_.pop_back();
      states_[found->second].stream = stream;
    }
    shortcuts_[shortcut_index(stream)] = {stream, found->second};
    return found->second;
  }

  // Frees the slots of ended streams, and grows until a third of all are free. So memory follows
  // the number of open streams, and a stream that soon starts again usually keeps its slot.
  void reclaim() {
    const Index open = count_open();
    states_.grow_to(open + open / 2 + 2);
    for (Index slot = slots() - 1; slot > 0; --slot) {
      if (states_[slot].open) continue;
      slot_by_stream_->erase(states_[slot].stream);
      states_[slot].stream = 0;
      free_.push_back(slot);
    }
    while (shortcut_mask_ < 2 * static_cast<std::size_t>(slots())) {
      shortcut_mask_ = 2 * shortcut_mask_ + 1;
    }
    shortcuts_.assign(shortcut_mask_ + 1, {});
  }

  Slots<State> states_;
  // Made on first use, since an empty map allocates in MSVC's library.
  std::optional<std::unordered_map<std::int64_t, Index>> slot_by_stream_;
  std::vector<Shortcut> shortcuts_;  // a direct-mapped cache of slot_by_stream_
  std::size_t shortcut_mask_ = 0;
  std::vector<Index> free_;
};

}  // namespace lstd::detail
