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
#include <unordered_map>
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
        shares_(static_cast<std::size_t>(rows.actions), Share(rows.k)) {}

  [[nodiscard]] const ActionRows& rows() const { return rows_; }

  // Each row's best next action under `weights`, which are actions × k. A tie goes to the first.
  void write_greedy(Team& team, const double* weights, std::int32_t* best) const {
    const Index k = rows_.k;
    Grid<Dynamic, Dynamic> padded_weights(rows_.actions, k);
    for (Index a = 0; a < rows_.actions; ++a) std::copy_n(weights + a * k, k, padded_weights[a]);
    const double flops = flops_of(rows_.count, k, rows_.actions);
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
    const Index moved = group_moves(next_action);
    const double flops = flops_of(rows_.k, rows_.k, first_time ? 2 * moved : moved);
    team.split(rows_.actions, 1, flops, [&](Index first, Index last) {
      for (Index a = first; a < last; ++a) {
        Share& share = shares_.data()[a];
        for (const auto& move : share.moves) {
          const Index t = move.second.front();
          with_width<Dynamic>(
              rows_.k, [&](auto width) { sum_group(width, move.second, first_time, share); });
          add_block(a, next_action[t], -gamma_, share.cross);
          if (!first_time) add_block(a, next_action_.data()[t], gamma_, share.cross);
        }
        if (first_time) add_fixed_terms(a, share);
      }
    });
    if (first_time) add_next_squares();
    std::copy_n(next_action, rows_.count, next_action_.data());
  }

  // weights = (A + R)⁻¹ b. Both arrays are actions × k.
  void solve(Team& team, const double* ridge, double* weights) const {
    const Index size = rows_.actions * rows_.k;
    Prior<Dynamic, Dynamic> prior(size, 1);
    std::copy_n(ridge, size, prior.ridge.data());
    const Slots<Correction<Dynamic>> none(size);
    detail::solve<Dynamic, Dynamic>(team, {{size}, 1, sums_, none, prior, 1}, weights);
  }

 private:
  using Group = std::vector<Index>;
  static constexpr std::int32_t kNone = -1;
  static constexpr Index kDepth = 64;          // rows gathered for one matrix product
  static constexpr Index kAhead = 24;          // rows by which prefetching leads
  static constexpr Index kStrip = 2 * kLanes;  // columns of the triangle that go together

  // The workspace of the rows with one action. They alone write to that action's rows of A, so
  // each action can go to its own thread.
  struct Share {
    explicit Share(Index k)
        : x(kDepth, k), next_x(kDepth, k), cross(k, k), gram(k, k), b(k), next_squares(k) {}

    std::unordered_map<std::int64_t, Group> moves;  // rows by their old and new next action
    Grid<Dynamic, Dynamic> x;
    Grid<Dynamic, Dynamic> next_x;
    Grid<Dynamic, Dynamic> cross;  // Σ next_x xᵀ over one group
    Grid<Dynamic, Dynamic> gram;   // Σ x xᵀ, on and below the diagonal
    Line<Dynamic> b;
    Line<Dynamic> next_squares;
  };

  // Returns how many rows have a new next action.
  Index group_moves(const std::int32_t* next_action) {
    for (Share& share : shares_) share.moves.clear();
    const std::int32_t* current = next_action_.data();
    constexpr Index kRun = 1024;
    Array<Index, kRun> moved;
    Index total = 0;
    for (Index first = 0; first < rows_.count; first += kRun) {
      const Index last = std::min(first + kRun, rows_.count);
      // Without a branch, since which rows moved is close to random.
      Index count = 0;
      for (Index t = first; t < last; ++t) {
        moved[count] = t;
        count += next_action[t] != current[t] ? 1 : 0;
      }
      for (Index i = 0; i < count; ++i) {
        const Index t = moved[i];
        const std::int64_t kind = std::int64_t{current[t] - kNone} * rows_.actions + next_action[t];
        shares_.data()[rows_.action[t]].moves[kind].push_back(t);
      }
      total += count;
    }
    return total;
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

  // Sets share.cross. With `whole`, also adds the terms that no policy changes.
  template <Index N>
  void sum_group(Width<N> width, const Group& group, bool whole, Share& share) const {
    const Index k = rows_.k;
    const Index stride = width.stride();
    const auto size = static_cast<Index>(group.size());
    // Local copies, which the stores below cannot alias.
    const ActionRows rows = rows_;
    const Index* members = group.data();
    double* const xs = share.x[0];
    double* const next_xs = share.next_x[0];
    double* const b = share.b.data();
    double* const squares = share.next_squares.data();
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
      const Product gram{share.gram[0], stride, xs, 1, stride, xs, stride, depth};
      for (Index j = 0; whole && j < k; j += kStrip) {
        multiply(gram.at(j, j), k - j, std::min(kStrip, k - j));
      }
    }
  }

  void add_fixed_terms(Index a, Share& share) {
    const Index k = rows_.k;
    for (Index j = 0; j < k; ++j) {
      for (Index i = 0; i < j; ++i) share.gram[i][j] = share.gram[j][i];
      sums_.z_squares[a * k + j] = sums_.d_squares[a * k + j] = share.gram[j][j];
    }
    add_block(a, a, 1, share.gram);
    std::copy_n(share.b.data(), k, sums_.recent_column(rows_.actions * k) + a * k);
  }

  // Any row may pass through any action's columns, and leave its rounding error behind.
  void add_next_squares() {
    for (Index j = 0; j < rows_.k; ++j) {
      double squares = 0;
      for (const Share& share : shares_) squares += gamma_ * gamma_ * share.next_squares[j];
      for (Index a = 0; a < rows_.actions; ++a) sums_.d_squares[a * rows_.k + j] += squares;
    }
  }

  // Block (a, next_a) of A += factor * the transpose of `terms`.
  void add_block(Index a, Index next_a, double factor, const Grid<Dynamic, Dynamic>& terms) {
    const Index k = rows_.k;
    for (Index j = 0; j < k; ++j) {
      double* column = sums_.recent_column(next_a * k + j) + a * k;
      for (Index i = 0; i < k; ++i) column[i] += factor * terms[j][i];
    }
  }

  ActionRows rows_;
  double gamma_;
  Sums<Dynamic, Dynamic> sums_;
  std::vector<std::int32_t> next_action_;
  std::vector<Share> shares_;
};

}  // namespace lstd::detail
