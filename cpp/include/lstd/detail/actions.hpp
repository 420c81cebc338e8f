// The sums of LSTD-Q(0) under a deterministic policy, kept up to date as the policy changes.
//
// Each action has its own block of k weights, so a row with action a and next action a' adds
//
//     x xᵀ to block (a, a) of A,      -γ x next_xᵀ to block (a, a'),      x reward to block a of b.
//
// Only the middle term depends on the policy, and a new policy moves it for few of the rows.
//
// Invariant: the sums are those of next_action_, or zero until the first call of follow().
#pragma once

#include <lstd/detail/solution.hpp>
#include <numeric>
#include <tuple>
#include <vector>

namespace lstd::detail {

// Row t has the features in row t of `table`, and its next features are in row successor[t].
struct ActionRows {
  const double* table;  // k numbers a row, not padded
  const std::int64_t* successor;
  const std::int32_t* action;
  const double* reward;
  Index count;
  Index k;
  Index actions;

  [[nodiscard]] const double* x(Index t) const { return table + t * k; }
  [[nodiscard]] const double* next_x(Index t) const { return table + successor[t] * k; }
};

// The rows are borrowed, and must outlive it.
class ActionSums {
 public:
  ActionSums(const ActionRows& rows, double gamma)
      : rows_(rows),
        gamma_(gamma),
        sums_(rows.actions * rows.k, 1),
        next_action_(static_cast<std::size_t>(rows.count), kNone),
        moved_(rows.count),
        half_sorted_(rows.count) {}

  [[nodiscard]] const ActionRows& rows() const { return rows_; }

  // Each row's best next action under `weights`, which are actions × k. A tie goes to the first.
  void write_greedy(Team& team, const double* weights, std::int32_t* best) const {
    const Index k = rows_.k;
    Grid<Dynamic, Dynamic> padded_weights(rows_.actions, k);
    for (Index a = 0; a < rows_.actions; ++a) std::copy_n(weights + a * k, k, padded_weights[a]);
    const double flops = flops_of(rows_.count, k, rows_.actions + kProductsInARead);
    team.split(rows_.count, kLanes, flops, [&](Index first, Index last) {
      with_width<Dynamic>(k, [&](auto width) {
        for (Index t = first; t < last; t += kLanes) {
          choose(width, padded_weights, t, std::min<Index>(kLanes, last - t), best + t);
        }
      });
    });
  }

  // Makes the sums those of these next actions, at a cost of 2k² for each one that changed.
  void follow(Team& team, const std::int32_t* next_action) {
    const bool first_time = next_action_.front() == kNone;
    const Index moved = sort_moves(next_action);
    const double flops = flops_of(rows_.k, rows_.k, first_time ? 2 * moved : moved);
    const Index parts = count_shares(flops, team.limit());
    while (static_cast<Index>(shares_.size()) < parts) shares_.emplace_back(rows_.k, size());
    team.split(parts, 1, flops, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) {
        sum_share(next_action, i * moved / parts, (i + 1) * moved / parts, shares_.data()[i]);
      }
    });
    for (Share& share : shares_) add_overlap(share);
    if (first_time) add_squares();
    std::copy_n(next_action, rows_.count, next_action_.data());
  }

  // weights = (A + R)⁻¹ b. Both arrays are actions × k.
  void solve(Team& team, const double* ridge, double* weights) const {
    const Index size = this->size();
    Prior<Dynamic, Dynamic> prior(size, 1);
    std::copy_n(ridge, size, prior.ridge.data());
    const Slots<Correction<Dynamic>> none(size);
    detail::solve<Dynamic, Dynamic>(team, {{size}, 1, sums_, none, prior, 1}, weights);
  }

 private:
  static constexpr std::int32_t kNone = -1;
  static constexpr Index kDepth = 64;          // rows gathered for one matrix product
  static constexpr Index kAhead = 24;          // rows by which prefetching leads
  static constexpr Index kStrip = 2 * kLanes;  // columns of the triangle that go together
  // Fetching a row from memory takes as long as about this many products with it.
  static constexpr Index kProductsInARead = 4;

  // Rows with the same action, old next action and new next action.
  struct Group {
    const Index* rows;
    Index size;
  };

  // The workspace of one thread, which sums a run of the sorted rows. It alone writes to their
  // actions' rows of [A b], except that its first action may have begun in the run before.
  struct Share {
    Share(Index k, Index size)
        : x(kDepth, k),
          next_x(kDepth, k),
          cross(k, k),
          gram(k, k),
          b(k),
          next_squares(k),
          squares(size) {}

    Grid<Dynamic, Dynamic> x;
    Grid<Dynamic, Dynamic> next_x;
    Grid<Dynamic, Dynamic> cross;  // Σ next_x xᵀ over one group
    Grid<Dynamic, Dynamic> gram;   // Σ x xᵀ over one group, on and below the diagonal
    Line<Dynamic> b;               // likewise
    Line<Dynamic> next_squares;
    Line<Dynamic> squares;  // of each action's features
    Index overlap_action = kNone;
    std::vector<double> overlap;  // that action's terms, as columns of k, until the threads meet
  };

  // Each has enough work to be worth a thread, and wide ones are few, to save memory.
  [[nodiscard]] Index count_shares(double flops, Index threads) const {
    constexpr double kLeastFlops = 2e7;
    constexpr Index kNumbers = Index{1} << 24;
    const Index most = std::max(rows_.actions, kNumbers / (rows_.k * (size() + 2 * rows_.k)));
    return std::clamp<Index>(static_cast<Index>(flops / kLeastFlops), 1, std::min(threads, most));
  }

  // Puts the rows with a new next action in moved_, group by group, and returns how many.
  Index sort_moves(const std::int32_t* next_action) {
    const std::int32_t* current = next_action_.data();
    Index* const moved = moved_.data();
    // Without a branch, since which rows moved is close to random.
    Index count = 0;
    for (Index t = 0; t < rows_.count; ++t) {
      moved[count] = t;
      count += next_action[t] != current[t] ? 1 : 0;
    }
    const Index m = rows_.actions;
    sort_by(moved, count, (m + 1) * m, half_sorted_.data(),
            [=](Index t) { return (current[t] - kNone) * m + next_action[t]; });
    sort_by(half_sorted_.data(), count, m, moved,
            [action = rows_.action](Index t) { return action[t]; });
    return count;
  }

  // A stable counting sort, by keys below `limit`.
  template <class Key>
  static void sort_by(const Index* from, Index count, Index limit, Index* to, Key key) {
    Buffer<Index, Dynamic> next(limit + 1);
    for (Index i = 0; i < count; ++i) ++next[key(from[i]) + 1];
    std::partial_sum(next.data(), next.data() + limit, next.data());
    for (Index i = 0; i < count; ++i) to[next[key(from[i])]++] = from[i];
  }

  // Moves the terms of the sorted rows from `first` to `last`.
  void sum_share(const std::int32_t* next_action, Index first, Index last, Share& share) {
    const Index* const moved = moved_.data();
    const auto kind = [&](Index t) {
      return std::tuple<Index, Index, Index>{rows_.action[t], next_action_.data()[t],
                                             next_action[t]};
    };
    if (first > 0) {
      share.overlap_action = rows_.action[moved[first - 1]];
      share.overlap.assign(static_cast<std::size_t>((size() + 1) * rows_.k), 0);
    }
    while (first < last) {
      const auto [a, before, after] = kind(moved[first]);
      const Index* const end = std::partition_point(
          moved + first, moved + last, [&](Index t) { return kind(t) == kind(moved[first]); });
      const Group group{moved + first, end - (moved + first)};
      const bool whole = before == kNone;
      with_width<Dynamic>(rows_.k, [&](auto width) { sum_group(width, group, whole, share); });
      add_block(share, a, after, -gamma_, share.cross);
      if (whole) {
        add_fixed_terms(share, a);
      } else {
        add_block(share, a, before, gamma_, share.cross);
      }
      first += group.size;
    }
  }

  // The best next actions of up to kLanes rows, one in each lane.
  template <Index N>
  LSTD_INLINE void choose(Width<N> width, const Grid<Dynamic, Dynamic>& weights, Index first,
                          Index count, std::int32_t* best) const {
    Array<const double*, kLanes> next_x;
    for (Index i = 0; i < kLanes; ++i) next_x[i] = rows_.next_x(first + std::min(i, count - 1));
    for (Index i = 0; i < kLanes && first + i + kAhead < rows_.count; ++i) {
      width.each([soon = rows_.next_x(first + i + kAhead)](Index j)
                     LSTD_INLINE_LAMBDA { prefetch(soon + j); });
    }
    Vec highest = splat(-std::numeric_limits<double>::infinity());
    Vec chosen = splat(0);
    for (Index a = 0; a < rows_.actions; ++a) {
      Square products{};
      width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
        LSTD_UNROLL
        for (Index i = 0; i < kLanes; ++i) {
          products[i] = fma(read(next_x[i]), load(weights[a] + j), products[i]);
        }
      });
      const Vec values = sums(products);
      const auto higher = packets::pcmp_lt(highest.lanes, values.lanes);
      highest = {packets::pselect(higher, values.lanes, highest.lanes)};
      chosen = {packets::pselect(higher, splat(static_cast<double>(a)).lanes, chosen.lanes)};
    }
    Array<double, kLanes> lanes;
    store(lanes.data(), chosen);
    for (Index i = 0; i < count; ++i) best[i] = static_cast<std::int32_t>(lanes[i]);
  }

  // Sets share.cross. With `whole`, also the terms that no policy changes.
  template <Index N>
  void sum_group(Width<N> width, const Group& group, bool whole, Share& share) const {
    const Index k = rows_.k;
    const Index stride = width.stride();
    const Index size = group.size;
    // Local copies, which the stores below cannot alias.
    const ActionRows rows = rows_;
    const Index* members = group.rows;
    double* const xs = share.x[0];
    double* const next_xs = share.next_x[0];
    double* const b = share.b.data();
    double* const squares = share.next_squares.data();
    std::fill_n(b, k, 0.0);
    for (Index first = 0; first < size; first += kDepth) {
      const Index depth = std::min(kDepth, size - first);
      for (Index i = 0; i < depth; ++i) {
        const Index t = members[first + i];
        const Index soon = members[std::min(first + i + kAhead, size - 1)];
        const double* next_x = rows.next_x(t);
        const double* soon_next_x = rows.next_x(soon);
        width.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
          prefetch(rows.x(soon) + j);
          prefetch(soon_next_x + j);
          const Vec here = read(rows.x(t));
          const Vec next = read(next_x);
          store(xs + i * stride + j, here);
          store(next_xs + i * stride + j, next);
          if (!whole) return;
          store(b + j, fma(splat(rows.reward[t]), here, load(b + j)));
          store(squares + j, fma(next, next, load(squares + j)));
        });
      }
      multiply({share.cross[0], stride, next_xs, 1, stride, xs, stride, depth, first > 0}, k, k);
      const Product gram{share.gram[0], stride, xs, 1, stride, xs, stride, depth, first > 0};
      for (Index j = 0; whole && j < k; j += kStrip) {
        multiply(gram.at(j, j), k - j, std::min(kStrip, k - j));
      }
    }
  }

  [[nodiscard]] Index size() const { return rows_.actions * rows_.k; }

  // Where `share` adds to action a's k entries in column j of [A b].
  double* column(Share& share, Index a, Index j) {
    if (a == share.overlap_action) return share.overlap.data() + j * rows_.k;
    return sums_.recent_column(j) + a * rows_.k;
  }

  // Block (a, next_a) of A += factor * the transpose of `terms`.
  void add_block(Share& share, Index a, Index next_a, double factor,
                 const Grid<Dynamic, Dynamic>& terms) {
    for (Index j = 0; j < rows_.k; ++j)
      add(factor, terms[j], column(share, a, next_a * rows_.k + j));
  }

  void add_fixed_terms(Share& share, Index a) {
    const Index k = rows_.k;
    for (Index j = 0; j < k; ++j) {
      for (Index i = 0; i < j; ++i) share.gram[i][j] = share.gram[j][i];
      share.squares[a * k + j] += share.gram[j][j];
    }
    add_block(share, a, a, 1, share.gram);
    add(1, share.b.data(), column(share, a, size()));
  }

  void add_overlap(Share& share) {
    const Index a = std::exchange(share.overlap_action, kNone);
    for (Index j = 0; a != kNone && j <= size(); ++j) {
      add(1, share.overlap.data() + j * rows_.k, column(share, a, j));
    }
  }

  // Any row may pass through any action's columns, and leave its rounding error behind.
  void add_squares() {
    for (const Share& share : shares_) {
      for (Index i = 0; i < size(); ++i) {
        const double own = share.squares[i];
        sums_.z_squares[i] += own;
        sums_.d_squares[i] += own + gamma_ * gamma_ * share.next_squares[i % rows_.k];
      }
    }
  }

  // to += factor * from, over k numbers that need not be padded.
  void add(double factor, const double* from, double* to) const {
    for (Index i = 0, k = rows_.k; i < k; ++i) to[i] += factor * from[i];
  }

  ActionRows rows_;
  double gamma_;
  Sums<Dynamic, Dynamic> sums_;
  std::vector<std::int32_t> next_action_;
  Buffer<Index, Dynamic> moved_;
  Buffer<Index, Dynamic> half_sorted_;
  std::vector<Share> shares_;
};

}  // namespace lstd::detail
