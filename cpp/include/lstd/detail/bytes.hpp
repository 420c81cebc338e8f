// The checkpoint container: little-endian 8-byte words, between a header and a checksum.
// docs/formats.md gives the layout.
#pragma once

#include <cstdint>
#include <cstring>
#include <lstd/detail/trajectories.hpp>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "lstd supports little-endian processors only"
#endif

namespace lstd::detail {

inline constexpr std::int64_t kMagic = 0x54504b434454534c;  // "LSTDCKPT"
inline constexpr std::int64_t kCheckpointVersion = 1;
inline constexpr std::size_t kWord = 8;

// One step of a hash. It is a bijection in each argument, so any one changed word shows.
inline std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

inline std::uint64_t checksum(const unsigned char* bytes, std::size_t size) {
  std::uint64_t hash = 0;
  for (std::size_t at = 0; at + kWord <= size; at += kWord) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + at, kWord);
    hash = mix(hash, word);
  }
  return hash;
}

// Writes words, or only counts their bytes if the buffer is null.
class Writer {
 public:
  Writer(void* buffer, std::int64_t kind) : bytes_(static_cast<unsigned char*>(buffer)) {
    integers(kMagic, kCheckpointVersion, kind);
  }

  template <class... Values>
  void integers(Values... values) {
    (word(static_cast<std::int64_t>(values)), ...);
  }
  template <class... Values>
  void reals(Values... values) {
    (word<double>(values), ...);
  }
  void line(const double* values, Index count) { put(values, count); }
  [[nodiscard]] bool counting() const { return bytes_ == nullptr; }

  std::size_t finish() {
    word(bytes_ ? checksum(bytes_, size_) : 0);
    return size_;
  }

 private:
  template <class T>
  void word(T value) {
    put(&value, 1);
  }
  void put(const void* words, Index count) {
    const std::size_t size = static_cast<std::size_t>(count) * kWord;
    if (bytes_) std::memcpy(bytes_ + size_, words, size);
    size_ += size;
  }

  unsigned char* bytes_;
  std::size_t size_ = 0;
};

// Reads words. Past the end it gives zeros, and `finish` then reports the damage.
class Reader {
 public:
  Reader(const void* buffer, std::size_t size)
      : bytes_(static_cast<const unsigned char*>(buffer)), size_(size) {}

  // Checks the header and the checksum, and reads the kind.
  Status open(std::int64_t& kind) {
    if (integer() != kMagic) return damaged();
    const std::int64_t version = integer();
    if (version > kCheckpointVersion) {
      return {"the checkpoint's version", "it comes from a newer lstd; upgrade to read it",
              static_cast<double>(version)};
    }
    kind = integer();
    if (size_ < 4 * kWord || size_ % kWord != 0) return damaged();
    std::uint64_t stored = 0;
    std::memcpy(&stored, bytes_ + size_ - kWord, kWord);
    return stored == checksum(bytes_, size_ - kWord) ? Status{} : damaged();
  }

  std::int64_t integer() { return word<std::int64_t>(); }
  double real() { return word<double>(); }
  void line(double* values, Index count) { take(values, count); }

  // Whether the checkpoint is large enough for so many words. Asked before allocating.
  [[nodiscard]] bool holds(double words) const {
    return words >= 0 && words * kWord <= static_cast<double>(size_);
  }
  Status finish() const { return at_ + kWord == size_ ? Status{} : damaged(); }
  Status damaged() const {
    return {"the checkpoint's size", "it is damaged, or is not an lstd checkpoint",
            static_cast<double>(size_)};
  }

 private:
  template <class T>
  T word() {
    T value{};
    take(&value, 1);
    return value;
  }
  void take(void* words, Index count) {
    const std::size_t size = static_cast<std::size_t>(count) * kWord;
    if (at_ + size <= size_) std::memcpy(words, bytes_ + at_, size);
    at_ += size;
  }

  const unsigned char* bytes_;
  std::size_t size_;
  std::size_t at_ = 0;
};

// The counts and the open trajectories. extra(state) writes what a learner adds to each.
template <class Open, class Extra>
void write_trajectories(Writer& out, const Open& trajectories, Index k, Extra extra) {
  const Counts& counts = trajectories.counts;
  out.integers(counts.steps, counts.terminated, counts.truncated, counts.ended, counts.cut);
  out.integers(trajectories.count_open());
  for (Index slot = 0; slot < trajectories.slots(); ++slot) {
    const auto& state = trajectories[slot];
    if (!state.open) continue;
    out.integers(state.stream, slot == trajectories.latest, state.step, state.next_key);
    out.reals(state.discount);
    out.line(state.trace.data(), k);
    out.line(state.next_x.data(), k);
    extra(state);
  }
}

template <class Open, class Extra>
Status read_trajectories(Reader& in, Open& trajectories, Index k, Extra extra) {
  trajectories.counts = {in.integer(), in.integer(), in.integer(), in.integer(), in.integer()};
  const std::int64_t open = in.integer();
  if (!in.holds(static_cast<double>(open) * static_cast<double>(k))) return in.damaged();
  trajectories.latest = -1;
  for (std::int64_t i = 0; i < open; ++i) {
    const Index slot = trajectories.slot_of(in.integer());
    auto& state = trajectories[slot];
    if (in.integer() != 0) trajectories.latest = slot;
    state.step = in.integer();
    state.next_key = static_cast<std::uint64_t>(in.integer());
    state.discount = in.real();
    in.line(state.trace.data(), k);
    in.line(state.next_x.data(), k);
    state.open = true;
    extra(state);
  }
  return {};
}

}  // namespace lstd::detail
