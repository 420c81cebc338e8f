// The sums of LSTD-Q(0) under a deterministic policy, kept up to date as the policy changes.
//
// Each action has its own block of k weights, so a row with action a and next action a' adds
//
//     x xᵀ to block (a, a) of A,      -γ x next_xᵀ to block (a, a'),      x reward to block a of b.
//
// Only the middle term depends on the policy, and a new policy moves it for few of the rows.
//
// Invariant: A holds the middle term of each row t under next_action_[t], unless that is kNone.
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
  ActionSums(Team& team, const ActionRows& rows, double gamma)
      : rows_(rows),
        width_{rows.k},
        gamma_(gamma),
        sums_(rows.actions * rows.k, 1),
        next_action_(static_cast<std::size_t>(rows.count), kNone),
        left_(kDepth, rows.k),
        right_(kDepth, rows.k),
        product_(rows.k, rows.k) {
    const Index k = rows.k;
    std::vector<Group> by_action(static_cast<std::size_t>(rows.actions));
    Grid<Dynamic, Dynamic> b(rows.actions, k);
    Line<Dynamic> next_squares(k);
    for (Index t = 0; t < rows.count; ++t) {
      by_action.data()[rows.action[t]].push_back(t);
      width_.each_unpadded([&, sum = b[rows.action[t]]](Index j, auto read) LSTD_INLINE_LAMBDA {
        const Vec next = read(rows.next_x(t));
        store(sum + j, fma(splat(rows.reward[t]), read(rows.x(t)), load(sum + j)));
        store(next_squares.data() + j, fma(next, next, load(next_squares.data() + j)));
      });
    }
    for (Index a = 0; a < rows.actions; ++a) {
      form_product(team, by_action.data()[a], false);
      add_product(a, a, 1);
      std::copy_n(b[a], k, sums_.fresh_column(rows.actions * k) + a * k);
      for (Index j = 0; j < k; ++j) {
        sums_.z_squares[a * k + j] = product_[j][j];
        // Any row may pass through this column, and leave its rounding error behind.
        sums_.d_squares[a * k + j] = product_[j][j] + gamma * gamma * next_squares[j];
      }
    }
  }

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

  // Makes A that of these next actions, at a cost of 2k² for each one that changed.
  void follow(Team& team, const std::int32_t* next_action) {
    std::int32_t* current = next_action_.data();
    const std::int64_t base = rows_.actions + 1;
    std::unordered_map<std::int64_t, Group> moves;
    for (Index t = 0; t < rows_.count; ++t) {
      if (next_action[t] == current[t]) continue;
      moves[(rows_.action[t] * base + next_action[t]) * base + current[t] - kNone].push_back(t);
    }
    for (const auto& move : moves) {
      const Group& group = move.second;
      const Index t = group.front();
      form_product(team, group, true);
      if (current[t] != kNone) add_product(rows_.action[t], current[t], gamma_);
      add_product(rows_.action[t], next_action[t], -gamma_);
    }
    std::copy_n(next_action, rows_.count, current);
  }

  // weights = (A + R)⁻¹ b, as Estimator::solve finds them. Both arrays are actions × k.
  void solve(Team& team, const double* ridge, double* weights) const {
    const Index size = rows_.actions * rows_.k;
    Prior<Dynamic, Dynamic> prior(size, 1);
    std::copy_n(ridge, size, prior.ridge.data());
    const Slots<Correction<Dynamic>> none(size);
    const System<Dynamic, Dynamic> system{{size}, 1, sums_, none, prior, 1};
    Solution<Dynamic, Dynamic> solution(size, 1);
    solution.rebuild(team, system);
    solution.spread_free_weights(team, system);
    std::copy_n(solution.weights[0], size, weights);
  }

 private:
  using Group = std::vector<Index>;
  static constexpr std::int32_t kNone = -1;
  static constexpr Index kDepth = 64;  // rows gathered for one matrix product

  // The best next actions of up to kLanes rows, one in each lane.
  template <Index N>
  LSTD_INLINE void choose(Width<N> width, const Grid<Dynamic, Dynamic>& weights, Index first,
                          Index count, std::int32_t* best) const {
    Array<const double*, kLanes> next_x;
    for (Index i = 0; i < kLanes; ++i) next_x[i] = rows_.next_x(first + std::min(i, count - 1));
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

  // product_ = the transpose of Σ x next_xᵀ over the group, or of Σ x xᵀ.
  void form_product(Team& team, const Group& group, bool with_next) {
    product_.clear();
    const auto size = static_cast<Index>(group.size());
    const double* right = with_next ? right_[0] : left_[0];
    for (Index first = 0; first < size; first += kDepth) {
      const Index depth = std::min(kDepth, size - first);
      for (Index i = 0; i < depth; ++i) {
        const Index t = group.data()[first + i];
        width_.each_unpadded([&](Index j, auto read) LSTD_INLINE_LAMBDA {
          store(left_[i] + j, read(rows_.x(t)));
          if (with_next) store(right_[i] + j, read(rows_.next_x(t)));
        });
      }
      const Index stride = width_.stride();
      multiply(team, {product_[0], stride, right, 1, stride, left_[0], stride, depth}, rows_.k,
               rows_.k);
    }
  }

  void add_product(Index block_row, Index block_column, double factor) {
    const Index k = rows_.k;
    for (Index j = 0; j < k; ++j) {
      double* column = sums_.fresh_column(block_column * k + j) + block_row * k;
      for (Index i = 0; i < k; ++i) column[i] += factor * product_[j][i];
    }
  }

  ActionRows rows_;
  Width<> width_;
  double gamma_;
  Sums<Dynamic, Dynamic> sums_;
  std::vector<std::int32_t> next_action_;
  Grid<Dynamic, Dynamic> left_;
  Grid<Dynamic, Dynamic> right_;
  Grid<Dynamic, Dynamic> product_;
};

}  // namespace lstd::detail
