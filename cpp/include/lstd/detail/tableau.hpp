// The inverse of a matrix that may be singular, as a partly inverted ("swept") tableau. With the
// features split into an active set I, on which the matrix M is invertible, and the rest J,
//
//     T = [ M_II⁻¹         -M_II⁻¹ M_IJ             ]
//         [ M_JI M_II⁻¹    M_JJ - M_JI M_II⁻¹ M_IJ  ]
//
// At full rank T is M⁻¹. Adding u vᵀ to M changes T by rank one, as in Sherman-Morrison, and so
// does moving a feature between I and J. Position i holds unknown i and equation `equation(i)`.
//
// Invariant: T = settled + Σ left_s right_sᵀ. Rank-one changes wait, and are settled together.
#pragma once

#include <lstd/detail/pass.hpp>
#include <lstd/detail/product.hpp>
#include <numeric>

namespace lstd::detail {

// How many rows can be multiplied with T at once, and how many changes can wait for one product.
constexpr Index batch_size(Index k) { return k <= 72 ? 1 : k <= 320 ? 16 : 32; }

template <Index K>
class Tableau {
 public:
  explicit Tableau(Index k)
      : p(k),
        q(k),
        width_{k},
        batch_(batch_size(k)),
        settled_(padded(k), k),
        left_(2 * batch_, k),
        right_(2 * batch_, k),
        batch_u_(padded(batch_), k),
        batch_v_(batch_, k),
        batch_q_(batch_, k),
        columns_u_(padded(k), batch_),
        columns_p_(padded(k), batch_),
        active_(k),
        inactive_(k),
        gathered_u_(k),
        active_u_(k),
        active_v_(k),
        equation_(k) {}

  // The results of `multiply`:  p = T (u_I, 0) - (0, u_J)  and  q = Tᵀ (v_I, 0) + (0, v_J).
  // Adding u vᵀ to M takes p qᵀ / (1 + v_Iᵀ p_I) from T.
  Line<K> p;
  Line<K> q;

  [[nodiscard]] Index rank() const { return rank_; }
  [[nodiscard]] bool full() const { return rank_ == width_.k; }
  // How many of `count` rows to prepare together. While T fits the second-level cache, passes are
  // nearly as quick.
  [[nodiscard]] Index worth_preparing(Index count) const {
    const Index fewest = width_.k <= 320 ? batch_ : batch_ / 4;
    return width_.k > 112 && count >= fewest ? std::min(count, batch_) : 0;
  }
  [[nodiscard]] Index equation(Index i) const { return equation_[i]; }
  [[nodiscard]] const double* active() const { return active_.data(); }      // 1 in I, else 0
  [[nodiscard]] const double* inactive() const { return inactive_.data(); }  // 1 in J, else 0

  // Starts again with nothing active, so that T = M. column(j, to) adds column j of M to `to`.
  template <class AddColumn>
  void reset(AddColumn column) {
    const Index k = width_.k;
    for (Index first = 0; first < k; first += batch_u_height()) {
      const Index count = std::min(batch_u_height(), k - first);
      for (Index j = 0; j < count; ++j) {
        std::fill_n(batch_u_[j], width_.size(), 0.0);
        column(first + j, batch_u_[j]);
      }
      transpose(batch_u_[0], batch_u_.stride(), count, k, settled_[0] + first, settled_.stride());
    }
    std::fill_n(p.data(), width_.size(), 0.0);
    std::fill_n(active_.data(), k, 0.0);
    std::fill_n(inactive_.data(), k, 1.0);
    std::iota(equation_.data(), equation_.data() + k, 0);
    rank_ = waiting_ = prepared_ = 0;
    permuted_ = false;
  }

  // u in the order of the equations.
  LSTD_INLINE const double* ordered(const double* u) {
    if (!LSTD_UNLIKELY(permuted_)) return u;
    for (Index i = 0; i < width_.k; ++i) gathered_u_[i] = u[equation_[i]];
    return gathered_u_.data();
  }

  // Sets p and q, for an ordered u, and returns v_Iᵀ p_I. `member` is the row's place in the
  // prepared batch, or -1.
  template <Index N>
  LSTD_INLINE double multiply(Width<N> width, Team& team, const double* u, const double* v,
                              Index member = -1) {
    const double* u_active = u;
    const double* v_active = v;
    if (LSTD_UNLIKELY(!full())) {
      multiply_each(width, u, active(), active_u_.data());
      multiply_each(width, v, active(), active_v_.data());
      u_active = active_u_.data();
      v_active = active_v_.data();
    }
    const bool by_pass = N != Dynamic || batch_ == 1 || suits_pass(u_active, v_active);
    const double form = by_pass ? multiply_by_pass(width, team, u_active, v_active)
                                : multiply_around_changes(team, u_active, v_active, member);
    if (LSTD_UNLIKELY(!full())) {
      width.each([&](Index j) LSTD_INLINE_LAMBDA {
        const Vec outside = load(inactive() + j);
        store(p.data() + j, load(p.data() + j) - outside * load(u + j));
        store(q.data() + j, fma(outside, load(v + j), load(q.data() + j)));
      });
    }
    return form;
  }

  // to = Tᵀ v, with no regard to the active set.
  void multiply_transposed(Team& team, const double* v, double* to) {
    settle(team);
    pass<0>(width_, v, v);
    copy(width_, q.data(), to);
  }

  // T += factor p qᵀ
  template <Index N>
  LSTD_INLINE void add(Width<N> width, double factor) {
    const Index slot = waiting_;
    copy(width, p.data(), left_[slot]);
    set_scaled(width, factor, q.data(), right_[slot]);
    waiting_ = slot + 1;
  }

  // Multiplies T with worth_preparing() rows at once, as two matrix products.
  void prepare(Team& team, const double* u, Index u_stride, const double* v, Index v_stride,
               Index count) {
    const Index k = width_.k;
    const Index stride = width_.stride();
    settle(team);
    if (!full() || permuted_) {
      for (Index t = 0; t < count; ++t) {
        multiply_each(width_, ordered(u + t * u_stride), active(), batch_u_[t]);
        multiply_each(width_, v + t * v_stride, active(), batch_v_[t]);
      }
      u = batch_u_[0];
      v = batch_v_[0];
      u_stride = v_stride = stride;
    }
    const Index tall = columns_u_.stride();
    transpose(u, u_stride, count, k, columns_u_[0], tall);
    detail::multiply(team,
                     {columns_p_[0], tall, settled_[0], stride, 1, columns_u_[0], tall, k, false},
                     k, count);
    transpose(columns_p_[0], tall, k, count, batch_u_[0], stride);
    multiply_rows(team, v, v_stride, count);
    prepared_ = count;
  }

  void drop_batch() { prepared_ = 0; }

  [[nodiscard]] double entry(Index i, Index j) const {
    double value = settled_[i][j];
    for (Index s = 0; s < waiting_; ++s) value += left_[s][i] * right_[s][j];
    return value;
  }

  void write_diagonal(double* to) const {
    for (Index j = 0; j < width_.k; ++j) to[j] = settled_[j][j];
    for (Index s = 0; s < waiting_; ++s) {
      width_.each([to, left = left_[s], right = right_[s]](Index j) {
        store(to + j, fma(load(left + j), load(right + j), load(to + j)));
      });
    }
  }

  // p = column j of T
  void load_column(Team& team, Index j) {
    make_room(team);
    for (Index i = 0; i < width_.k; ++i) p[i] = settled_[i][j];
    add_waiting(right_[0] + j, width_.stride(), left_, p.data());
  }

  // Swaps the equations at two inactive positions, in p as well.
  void swap_equations(Index i, Index j) {
    std::swap_ranges(settled_[i], settled_[i] + width_.k, settled_[j]);
    for (Index s = 0; s < waiting_; ++s) std::swap(left_[s][i], left_[s][j]);
    for (Index t = 0; t < prepared_; ++t) std::swap(batch_u_[t][i], batch_u_[t][j]);
    std::swap(p[i], p[j]);
    std::swap(equation_[i], equation_[j]);
    permuted_ = true;
  }

  // Moves feature j into the active set, or out of it, after load_column(j). Off row and column j,
  // T changes by -p qᵀ / pivot; afterwards p[j] is 1.
  void exchange(Index j) {
    const double pivot = p[j];
    copy(width_, settled_[j], q.data());
    add_waiting(left_[0] + j, width_.stride(), right_, q.data());
    // The pivot's row and column are cleared and written anew, which involves no cancellation.
    std::fill_n(settled_[j], width_.k, 0.0);
    for (Index i = 0; i < width_.k; ++i) settled_[i][j] = 0;
    for (Index s = 0; s < waiting_; ++s) left_[s][j] = right_[s][j] = 0;
    p[j] = 1;
    q[j] = -1;
    add(width_, -1 / pivot);

    std::swap(active_[j], inactive_[j]);
    rank_ += active_[j] != 0 ? 1 : -1;
    if (active_[j] == 0) prepared_ = 0;
    for (Index t = 0; t < prepared_; ++t) batch_u_[t][j] = batch_q_[t][j] = 0;
  }

  // The same in O(1), straight after reset(), for a feature with nothing off the diagonal.
  void activate_isolated(Index j) {
    settled_[j][j] = 1 / settled_[j][j];
    std::swap(active_[j], inactive_[j]);
    ++rank_;
  }

  void settle(Team& team) {
    prepared_ = 0;
    if (waiting_ == 0) return;
    const Index stride = width_.stride();
    detail::multiply(team, {settled_[0], stride, left_[0], 1, stride, right_[0], stride, waiting_},
                     width_.k, width_.k);
    waiting_ = 0;
  }

 private:
  static constexpr Index kBatch = if_fixed(K, batch_size(K));
  static constexpr Index kPadded = if_fixed(K, padded(K));
  using Changes = Grid<if_fixed(K, 2 * kBatch), K>;

  [[nodiscard]] Index batch_u_height() const { return padded(batch_); }

  void make_room(Team& team) {
    const Index limit = prepared_ > 0 ? 2 * batch_ : batch_;
    if (waiting_ >= limit) settle(team);
  }

  // p = settled u and q = settledᵀ v, after settling `Settle` changes.
  template <Index Settle, Index N>
  LSTD_INLINE void pass(Width<N> width, const double* u, const double* v) {
    // Alternate directions, so that a pass starts on the rows that are still in the cache.
    if (N == Dynamic) backwards_ = !backwards_;
    constexpr Index kGroup = K != Dynamic && K <= kLanes / 2 ? kLanes / 2 : kLanes;
    update_and_multiply<Settle, kGroup>(width, settled_[0], left_[0], right_[0], u, v, p.data(),
                                        q.data(), N == Dynamic && backwards_);
  }

  // Far beyond the second-level cache, writing T back so often costs more than waiting does.
  [[nodiscard]] bool suits_pass(const double* u, const double* v) const {
    return width_.k <= 640 && prepared_ == 0 && !are_sparse(u, v);
  }

  // Every second pass settles two changes, which halves the stores. The others go around the one
  // that waits.
  template <Index N>
  LSTD_INLINE double multiply_by_pass(Width<N> width, Team& team, const double* u,
                                      const double* v) {
    if (N == Dynamic && LSTD_UNLIKELY(waiting_ > 2)) settle(team);
    if (waiting_ == 2) {
      pass<2>(width, u, v);
      waiting_ = 0;
      return dot(width, u, q.data());
    }
    pass<0>(width, u, v);
    const double form = dot(width, u, q.data());
    if (LSTD_UNLIKELY(waiting_ == 0)) return form;
    const double along_left = dot(width, right_[0], u);
    const double along_right = dot(width, left_[0], v);
    add_scaled(width, along_left, left_[0], p.data());
    add_scaled(width, along_right, right_[0], q.data());
    return form + along_left * along_right;
  }

  // Leaves the changes waiting, until there are enough for a matrix product.
  LSTD_NOINLINE double multiply_around_changes(Team& team, const double* u, const double* v,
                                               Index member) {
    make_room(team);
    if (member >= 0 && member < prepared_) {
      copy(width_, batch_u_[member], p.data());
      copy(width_, batch_q_[member], q.data());
    } else if (are_sparse(u, v)) {
      multiply_sparse(u, v);
    } else {
      pass<0>(width_, u, v);
    }
    Array<double, 2 * batch_size(1 << 20)> factors;
    const Index rows = padded(waiting_);  // whole groups are quicker
    dots(width_, right_[0], rows, u, factors.data());
    add_waiting(factors.data(), 1, left_, p.data());
    dots(width_, left_[0], rows, v, factors.data());
    add_waiting(factors.data(), 1, right_, q.data());
    return dot(width_, u, q.data());
  }

  // Whether picking out the columns of T, a cache line for each entry, beats reading all of it.
  [[nodiscard]] bool are_sparse(const double* u, const double* v) const {
    const Index k = width_.k;
    Index nonzeros = 0;
    for (Index j = 0; j < k && nonzeros < k / 32; ++j) nonzeros += u[j] != 0 ? 1 : 0;
    return nonzeros < k / 32 && mostly_zero(v, 0, 1, k);
  }

  // pass<0>, over the nonzeros of u and v.
  void multiply_sparse(const double* u, const double* v) {
    std::fill_n(p.data(), width_.size(), 0.0);
    std::fill_n(q.data(), width_.size(), 0.0);
    each_nonzero(width_.k, v, [&](Index i) { add_scaled(width_, v[i], settled_[i], q.data()); });
    each_nonzero(width_.k, u, [&](Index j) {
      for (Index i = 0; i < width_.k; ++i) p[i] += u[j] * settled_[i][j];
    });
  }

  // to += Σ factors[s] * (waiting row s of `changes`)
  void add_waiting(const double* factors, Index step, const Changes& changes, double* to) const {
    if (waiting_ == 0) return;
    detail::multiply({to, 0, factors, 0, step, changes[0], changes.stride(), waiting_}, 1,
                     width_.k);
  }

  // batch_q = V settled
  void multiply_rows(Team& team, const double* v, Index v_stride, Index count) {
    const Index k = width_.k;
    const Index stride = width_.stride();
    const bool sparse = mostly_zero(v, v_stride, count, k);
    const auto multiply_columns = [&](Index left, Index right) {
      if (!sparse) {
        constexpr Index kDepth = 64;  // rows of `settled` that are read side by side
        for (Index i = 0; i < k; i += kDepth) {
          detail::multiply({batch_q_[0] + left, stride, v + i, v_stride, 1, settled_[i] + left,
                            stride, std::min(kDepth, k - i), i > 0},
                           count, right - left);
        }
        return;
      }
      for (Index t = 0; t < count; ++t) {
        const double* row = v + t * v_stride;
        std::fill(batch_q_[t] + left, batch_q_[t] + right, 0.0);
        each_nonzero(k, row, [&](Index i) {
          add_scaled(Width<>{right - left}, row[i], settled_[i] + left, batch_q_[t] + left);
        });
      }
    };
    team.split(k, kTileRegisters * kLanes, flops_of(count, k, k), multiply_columns);
  }

  Width<> width_;
  Index batch_;
  Grid<kPadded, K> settled_;
  Changes left_;
  Changes right_;
  Grid<if_fixed(K, padded(kBatch)), K> batch_u_;  // the batch's u, and then its `settled` u
  Grid<kBatch, K> batch_v_;
  Grid<kBatch, K> batch_q_;
  Grid<kPadded, kBatch> columns_u_;
  Grid<kPadded, kBatch> columns_p_;
  Line<K> active_;
  Line<K> inactive_;
  Line<K> gathered_u_;
  Line<K> active_u_;
  Line<K> active_v_;
  Buffer<Index, K> equation_;
  Index rank_ = 0;
  Index waiting_ = 0;
  Index prepared_ = 0;
  bool permuted_ = false;
  bool backwards_ = false;
};

}  // namespace lstd::detail
