#include "grammar/key_trie.h"

#include <numeric>

#include "grammar/members.h"

namespace ost {

KeyTrie::KeyTrie(Grammar& grammar, Node object) {
  constexpr size_t kFewLeaves = 6;  // Not worth another level.
  constexpr uint32_t kMaxLevels = 16;
  const Members members(grammar, object);
  if (members.named_count() <= kFewKeys || members.is_bounded()) return;
  std::vector<Id> sorted(members.named_count());
  std::iota(sorted.begin(), sorted.end(), 0);
  if (std::ranges::any_of(sorted,
                          [&](Id member) { return grammar.kind(members.key(member)) != Grammar::kText; }))
    return;
  const auto key = [&](Id member) { return grammar.args(members.key(member)); };
  const auto common = [&](Id a, Id b) {
    return size_t(std::ranges::mismatch(key(a), key(b)).in1 - key(a).begin());
  };
  std::ranges::sort(sorted, std::ranges::lexicographical_compare, key);
  if (std::ranges::adjacent_find(sorted, [&](Id a, Id b) { return common(a, b) == key(a).size(); }) !=
      sorted.end())
    return;

  struct Extent {
    std::span<const Id> keys;  // A stretch of `sorted`.
    size_t length;             // What they have in common.
    uint32_t level;
  };
  std::vector<Extent> extents{{sorted, 0, 0}};
  fragments.push_back({kNone, {}});
  for (size_t parent = 0; parent < extents.size(); ++parent) {
    const auto [keys, length, level] = extents[parent];
    if (keys.size() == 1) continue;
    fragments[parent].first_child = Id(fragments.size());
    for (auto first = keys.begin(); first != keys.end();) {
      const bool groups = keys.size() > kFewLeaves && level < kMaxLevels;
      const auto end = std::find_if(first + 1, keys.end(), [&](Id member) {
        return !groups || key(member)[length] != key(*first)[length];
      });
      extents.push_back({{first, end}, common(*first, end[-1]), level + 1});
      std::vector<Id> text{Grammar::kText};
      append(text, key(*first).subspan(length, extents.back().length - length));
      fragments.push_back({grammar.nodes.intern(text), {first, end}});
      std::ranges::sort(fragments.back().members);
      first = end;
    }
    fragments[parent].end_child = Id(fragments.size());
  }
  for (Id member = 0; member < members.size(); ++member) {
    if (members.is_required(member)) required.push_back(member);
  }
}

}  // namespace ost
