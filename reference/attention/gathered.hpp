// Forms of attention whose rows lie apart. Each key head of each item is gathered, and Attention
// does the rest.
//
// Contracts: contracts/ops/attention/paged.cpp, varlen.cpp
// Kernels: cuda/attention/backward.cu, forward.cu, paged.cu
// Check: kassay check paged_attention varlen_attention varlen_attention_backward
#pragma once

#include "reference/attention/attention.hpp"
#include "reference/ragged.hpp"

namespace kassay::reference {

using Table = Array<double>;

inline Matrix<double> view(Table& table) { return {table.data(), table.rows(), table.cols()}; }
inline Matrix<double> as_column(Matrix<double> x) { return {x.data(), x.size(), 1}; }

inline Table rows_of(const Matrix<double>& x, const std::vector<Index>& rows) {
  Table own(rows.size(), x.cols());
  for (Index r = 0; r < own.rows(); ++r) own.row(r) = x.row(rows[r]);
  return own;
}

inline void put_rows(const Table& own, const std::vector<Index>& rows, Matrix<double> x) {
  for (Index r = 0; r < own.rows(); ++r) x.row(rows[r]) = own.row(r);
}

struct Scoring {
  Index kv_heads, group;
  double scale;
  bool causal;
  Index window;
  double softcap;
};

// One key head of one item, with the queries of its group.
struct Head {
  [[nodiscard]] Attention<double> attention(const Scoring& p) {
    length = Table::Constant(1, 1, static_cast<double>(k.rows()));
    return {view(q),  view(k), view(v),  view(length), 1,        p.group,  q.rows() / p.group,
            k.rows(), p.scale, p.causal, start,        p.window, p.softcap};
  }

  Index start = 0;  // the first query's position among the keys
  std::vector<Index> query_rows, lse_places, key_rows;
  Table q, k, v, length;
};

// Calls body(head, its attention) for each that `form` has.
template <class Form, class Body>
void for_each_head(const Form& form, Body body) {
  const Index heads = form.items() * form.scoring.kv_heads;
#pragma omp parallel for schedule(dynamic)
  for (Index index = 0; index < heads; ++index) {
    Head head = form.head(index / form.scoring.kv_heads, index % form.scoring.kv_heads);
    body(head, head.attention(form.scoring));
  }
}

template <class Form>
void attend(const Form& form, Matrix<double> y, Matrix<double> lse) {
  y.setZero();
  lse.setConstant(-Attention<double>::kInfinity);
  for_each_head(form, [&](const Head& head, const Attention<double>& op) {
    Table own_y = head.q;
    Table own_lse(own_y.rows(), 1);
    op.forward(view(own_y), view(own_lse));
    put_rows(own_y, head.query_rows, y);
    put_rows(own_lse, head.lse_places, as_column(lse));
  });
}

struct Varlen {
  [[nodiscard]] Index items() const { return std::ssize(query_bounds) - 1; }

  [[nodiscard]] Head head(Index item, Index kv_head) const {
    Head own;
    const Index heads = scoring.kv_heads * scoring.group;
    for (Index h = kv_head * scoring.group; h < (kv_head + 1) * scoring.group; ++h) {
      for (Index token = query_bounds[item]; token < query_bounds[item + 1]; ++token) {
        own.query_rows.push_back(token * heads + h);
        own.lse_places.push_back(h * (q.rows() / heads) + token);
      }
    }
    for (Index token = key_bounds[item]; token < key_bounds[item + 1]; ++token)
      own.key_rows.push_back(token * scoring.kv_heads + kv_head);
    own.q = rows_of(q, own.query_rows);
    own.k = rows_of(k, own.key_rows);
    own.v = rows_of(v, own.key_rows);
    own.start = start + (top_left ? 0 : own.k.rows() - own.q.rows() / scoring.group);
    return own;
  }

  // Calls body(attention, y, lse, dy, dq, dk, dv) on each head's own rows.
  template <class Body>
  void backward(Matrix<double> y, Matrix<double> lse, Matrix<double> dy, Matrix<double> dq,
                Matrix<double> dk, Matrix<double> dv, Body body) const {
    for (Matrix<double>* gradient : {&dq, &dk, &dv}) gradient->setZero();
    for_each_head(*this, [&](const Head& head, const Attention<double>& op) {
      std::array own{rows_of(y, head.query_rows),  rows_of(as_column(lse), head.lse_places),
                     rows_of(dy, head.query_rows), rows_of(dq, head.query_rows),
                     rows_of(dk, head.key_rows),   rows_of(dv, head.key_rows)};
      std::apply([&](auto&... table) { body(op, view(table)...); }, own);
      put_rows(own[3], head.query_rows, dq);
      put_rows(own[4], head.key_rows, dk);
      put_rows(own[5], head.key_rows, dv);
    });
  }

  Matrix<double> q, k, v;
  std::vector<Index> query_bounds, key_bounds;
  Scoring scoring;
  Index start;
  bool top_left;
};

// Where element c of a head lies, for the token in a slot.
struct CacheLayout {
  enum class Kind { nhd, hnd, split_keys };

  [[nodiscard]] Index key_at(Index slot, Index head, Index c) const {
    if (kind == Kind::nhd) return (slot * kv_heads + head) * head_size + c;
    return in_runs_of(kind == Kind::hnd ? head_size : key_pack, slot, head, c);
  }
  [[nodiscard]] Index value_at(Index slot, Index head, Index c) const {
    return kind == Kind::split_keys ? in_runs_of(1, slot, head, c) : key_at(slot, head, c);
  }
  [[nodiscard]] Index in_runs_of(Index run, Index slot, Index head, Index c) const {
    const Index first = (slot / page_size * kv_heads + head) * page_size * head_size;
    return first + (c / run * page_size + slot % page_size) * run + c % run;
  }

  Kind kind;
  Index pages, page_size, kv_heads, head_size, key_pack;
};

struct Paged {
  [[nodiscard]] Index items() const { return table.rows(); }
  [[nodiscard]] Index length_of(Index item) const {
    return std::min(static_cast<Index>(lengths(item)), table.cols() * layout.page_size);
  }
  // −1 where the table names no page.
  [[nodiscard]] Index slot_of(Index item, Index key) const {
    const auto page = static_cast<Index>(table(item, key / layout.page_size));
    return page >= 0 && page < layout.pages ? page * layout.page_size + key % layout.page_size : -1;
  }

  [[nodiscard]] Head head(Index item, Index kv_head) const {
    Head own{.start = length_of(item) - queries};
    for (Index h = kv_head * scoring.group; h < (kv_head + 1) * scoring.group; ++h) {
      for (Index token = item * queries; token < (item + 1) * queries; ++token)
        own.query_rows.push_back(token * scoring.kv_heads * scoring.group + h);
    }
    own.lse_places = own.query_rows;
    own.q = rows_of(q, own.query_rows);
    own.k = own.v = Table::Zero(length_of(item), layout.head_size);
    for (Index key = 0; key < own.k.rows(); ++key) {
      const Index slot = slot_of(item, key);
      for (Index c = 0; c < layout.head_size && slot >= 0; ++c) {
        own.k(key, c) = k_scale * k_cache(layout.key_at(slot, kv_head, c));
        own.v(key, c) = v_scale * v_cache(layout.value_at(slot, kv_head, c));
      }
    }
    return own;
  }

  Matrix<double> q, k_cache, v_cache, table, lengths;
  double k_scale, v_scale;
  CacheLayout layout;
  Scoring scoring;
  Index queries;
};

// Calls write(place in k's cache, place in v's cache, index in k and v) for each new element.
template <class Write>
void for_each_new_element(Matrix<double> slots, const CacheLayout& layout, Write write) {
#pragma omp parallel for
  for (Index token = 0; token < slots.size(); ++token) {
    const auto slot = static_cast<Index>(slots(token));
    if (slot < 0 || slot >= layout.pages * layout.page_size) continue;
    for (Index head = 0; head < layout.kv_heads; ++head) {
      for (Index c = 0; c < layout.head_size; ++c) {
        write(layout.key_at(slot, head, c), layout.value_at(slot, head, c),
              (token * layout.kv_heads + head) * layout.head_size + c);
      }
    }
  }
}

}  // namespace kassay::reference
