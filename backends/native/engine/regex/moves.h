// Functions from characters, stored as a sorted list of pieces. The first piece begins at character 0.
#pragma once

#include "util/chars.h"

namespace ost {

// Every character from `first` up to the next piece's `first` leads to `target`.
template <AnyId Target>
struct Move {
  Char first;
  Target target;
  bool operator==(const Move&) const = default;
};
template <AnyId Target>
using Moves = std::span<const Move<Target>>;

template <AnyId Target>
void add_move(std::vector<Move<Target>>& moves, Char first, Target target) {
  if (!moves.empty() && moves.back().first == first) moves.pop_back();
  if (moves.empty() || moves.back().target != target) moves.push_back({first, target});
}

// The index of the piece that holds c.
size_t move_index(const auto& moves, Char c) {
  return std::ranges::upper_bound(moves, c, {}, [](auto move) { return move.first; }) - moves.begin() - 1;
}
Char last_of(const auto& moves, size_t i) {
  return (i + 1 < moves.size() ? moves[i + 1].first : kCharCount) - 1;
}

// Combines two functions, piece by piece.
auto zip(const auto& a, const auto& b, auto combine) {
  using Target = decltype(combine(a[0].target, b[0].target));
  struct Combined {
    Id x = kNone, y = kNone;
    Target target = kNone;
  };
  std::vector<Move<Target>> moves;
  moves.reserve(a.size() + b.size());
  // A class such as \w alternates hundreds of times between the same two targets.
  std::array<Combined, 2> recent;
  for (size_t i = 0, j = 0;;) {
    const auto x = a[i].target;
    const auto y = b[j].target;
    std::swap(recent[0], recent[1]);
    if (recent[0].x != x || recent[0].y != y) recent[0] = {x, y, combine(x, y)};
    add_move(moves, std::max(a[i].first, b[j].first), recent[0].target);
    const Char next_a = last_of(a, i) + 1, next_b = last_of(b, j) + 1;
    if (next_a == kCharCount && next_b == kCharCount) return moves;
    i += next_a <= next_b;
    j += next_b <= next_a;
  }
}

auto map_moves(const auto& moves, auto change) {
  return zip(moves, std::array{Move<Id>{0, 0}}, [&](auto target, Id) { return change(target); });
}

}  // namespace ost
