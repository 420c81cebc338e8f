// Putting a log's rows in order: dealing them out by episode, sorting one share, and gathering it.
//
// A record is a row of 64-bit words. The first is its episode's id, scrambled so that ids spread
// evenly over all unsigned values. Records sort by their first kKeyWords words, as unsigned
// numbers.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <lstd/detail/simd.hpp>
#include <numeric>
#include <string_view>
#include <vector>

namespace lstd::batch {

using Word = std::uint64_t;
inline constexpr Index kKeyWords = 3;

template <class W>
struct Records {
  W* words;
  Index count;
  Index width;

  W* operator[](Index row) const { return words + row * width; }
};

// Two words that stand for an id. A whole number, as "7" or "7.0" but not "007", is itself and 0,
// as in a column of integers. Any other id is two hashes, which no library upgrade can change.
inline std::array<Word, 2> episode_key(std::string_view id) {
  std::int64_t number = 0;
  const auto [rest, error] = std::from_chars(id.data(), id.data() + id.size(), number);
  if (error == std::errc{}) {
    const std::string_view digits = id.substr(0, static_cast<std::size_t>(rest - id.data()));
    const bool padded = digits != "0" && digits[digits[0] == '-' ? 1 : 0] == '0';
    if (!padded && (digits == id || id.substr(digits.size()) == ".0")) {
      return {static_cast<Word>(number), 0};
    }
  }
  const auto hash = [id](Word multiplier) {
    Word state = multiplier;
    for (const char byte : id) {
      state = (state ^ static_cast<unsigned char>(byte)) * multiplier;
      state ^= state >> 32;
    }
    return state;
  };
  return {hash(0xBF58476D1CE4E5B9), hash(0x94D049BB133111EB) | 1};
}

inline constexpr Index kWordsInALine = 8;

LSTD_INLINE void prefetch_words(const Word* first, Index count) {
  for (Index j = 0; j < count; j += kWordsInALine) detail::prefetch(first, j);
  detail::prefetch(first, count - 1);
}

// Whether no value exceeds `limit` in size, or is NaN.
inline bool all_within(const double* values, Index count, double limit) {
  using namespace detail;
  bool within = true;
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) within &= all_at_most(abs(load(values + i)), limit);
  return within && all_at_most(abs(load_first(values + i, count - i)), limit);
}

// Which of `parts` equal ranges of all words holds `word`. There are fewer than 2³² parts.
inline Index range_of(Word word, Index parts) {
  return static_cast<Index>(((word >> 32) * static_cast<Word>(parts)) >> 32);
}

// Appends rows `start` to `stop` of the columns to the hand of their episode's range, until a hand
// is full. `hands` holds equally many records for each entry of `held`. Returns the next row.
inline Index deal(const std::vector<const Word*>& columns, Index start, Index stop,
                  Records<Word> hands, std::int64_t* held, Index n_hands) {
  const Index capacity = hands.count / n_hands;
  // A few rows go a column at a time, since the columns may all fall in the same cache sets.
  constexpr Index kRun = 32;
  detail::Array<Word*, kRun> places;
  for (Index row = start; row < stop; row += kRun) {
    Index count = 0;
    for (; count < std::min(kRun, stop - row); ++count) {
      const Index hand = range_of(columns[0][row + count], n_hands);
      if (held[hand] == capacity) break;
      places[count] = hands[hand * capacity + held[hand]++];
      prefetch_words(places[count] + hands.width, hands.width);
    }
    for (Index j = 0; j < hands.width; ++j) {
      const Word* from = columns.data()[j] + row;
      for (Index i = 0; i < kRun; i += kWordsInALine) detail::prefetch(from, kRun + i);
      for (Index i = 0; i < count; ++i) places[i][j] = from[i];
    }
    if (count < kRun) return row + count;
  }
  return stop;
}

// Writes the records' positions in order of their keys. Evenly spread ids let one counting pass
// leave only a few episodes in each bucket, so this is O(n log(rows of an episode)).
inline void sort_positions(Records<const Word> records, std::int64_t* order) {
  struct Entry {
    std::array<Word, kKeyWords> key;
    std::int64_t position;
  };
  const auto count = static_cast<std::size_t>(records.count);
  std::vector<Word> ids(count);
  for (std::size_t i = 0; i < count; ++i) ids[i] = *records[static_cast<Index>(i)];
  if (ids.empty()) return;

  const auto [lowest, highest] = std::minmax_element(ids.begin(), ids.end());
  int shift = 0;
  while ((*highest - *lowest) >> shift > count / 8 + 1) ++shift;
  const auto bucket_of = [low = *lowest, shift](Word id) { return (id - low) >> shift; };
  std::vector<std::ptrdiff_t> next(bucket_of(*highest) + 2);
  for (const Word id : ids) ++next[bucket_of(id) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());

  std::vector<Entry> entries(count);
  for (Index i = 0; i < records.count; ++i) {
    const Word* words = records[i];
    entries.begin()[next[bucket_of(words[0])]++] = {{words[0], words[1], words[2]}, i};
  }
  const auto before = [](const Entry& a, const Entry& b) { return a.key < b.key; };
  auto first = entries.begin();
  for (const std::ptrdiff_t stop : next) {
    const auto last = entries.begin() + stop;
    if (!std::is_sorted(first, last, before)) std::sort(first, last, before);
    first = last;
  }
  for (const Entry& entry : entries) *order++ = entry.position;
}

// Copies `to.width` words from each of the records at `positions`, starting with word `first`.
inline void gather(Records<const Word> records, const std::int64_t* positions, Index first,
                   Records<Word> to) {
  constexpr Index kRowsAhead = 16;
  for (Index i = 0; i < to.count; ++i) {
    prefetch_words(records[positions[std::min(i + kRowsAhead, to.count - 1)]] + first, to.width);
    std::copy_n(records[positions[i]] + first, to.width, to[i]);
  }
}

}  // namespace lstd::batch
