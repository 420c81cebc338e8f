// Sparse rows with λ = 0 add multiples of x to single columns of [A b]. When A is far larger than
// the cache, it pays to sort those terms by column, and so fetch each column once for many rows.
#pragma once

#include <cstdint>
#include <lstd/detail/team.hpp>
#include <lstd/rows.hpp>
#include <numeric>
#include <vector>

namespace lstd::detail {

class Terms {
 public:
  // Enough rows to use each column many times, and few enough to stay in the cache.
  static Index most_rows(Index k) { return k > kWide ? 1 << 14 : 1 << 10; }

  static bool worth_sorting(const Rows<Sparse>& rows, Index k) {
    const Index nonzeros = rows.x.begin(rows.count) - rows.x.begin(0);
    const Index least_a_row = k > kWide ? 4 : 20;  // a small A is cheap to update in any order
    return k > 256 && nonzeros > 4 * k && nonzeros > least_a_row * rows.count;
  }

  // Column j is to gain factor * (row t of x).
  void note(Index j, Index t, double factor) {
    noted_.push_back({static_cast<std::int32_t>(j), static_cast<std::int32_t>(t), factor});
  }

  // Adds and forgets the noted terms. column(j) is where column j lies.
  template <class ColumnAt>
  void apply(Team& team, const Sparse& x, Index columns, ColumnAt column) {
    if (noted_.empty()) return;
    starts_.assign(static_cast<std::size_t>(columns) + 2, 0);
    Index* starts = starts_.data();
    for (const Term& term : noted_) ++starts[term.column + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    sorted_.resize(noted_.size());
    Term* sorted = sorted_.data();
    for (const Term& term : noted_) sorted[starts[term.column + 1]++] = term;

    constexpr Index kAhead = 6;
    constexpr double kFlopsOfATerm = 1000;  // in time, since its additions are scattered
    const double cost = kFlopsOfATerm * static_cast<double>(noted_.size());
    team.split(columns, 8, cost, [&](Index left, Index right) {
      for (Index i = starts[left], end = starts[right]; i < end; ++i) {
        const Index soon = sorted[std::min(i + kAhead, end - 1)].row;
        for (Index e = x.begin(soon); e < x.end(soon); e += 8) {
          prefetch(x.values + e);
          prefetch(x.indices + e);
        }
        x.add_to(sorted[i].row, sorted[i].factor, column(sorted[i].column));
      }
    });
    noted_.clear();
  }

 private:
  static constexpr Index kWide = 700;

  struct Term {
    std::int32_t column;
    std::int32_t row;
    double factor;
  };

  std::vector<Term> noted_;
  std::vector<Term> sorted_;
  std::vector<Index> starts_;
};

}  // namespace lstd::detail
