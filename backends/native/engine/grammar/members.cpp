#include "grammar/members.h"

namespace ost {

bool Members::is_made_of_symbols() const {
  const auto is_symbol = [&](Node node) {
    return grammar_.is_terminal(node) || grammar_.kind(node) == Grammar::kRule;
  };
  for (Id member = 0; member < size(); ++member) {
    if (!is_symbol(key(member)) || !is_symbol(value(member))) return false;
  }
  return std::ranges::all_of(IdList<Node>{args_.subspan(kEmpty, kFieldCount - kEmpty)}, is_symbol);
}

bool Members::can_write_all_named() const {
  for (Id member = 0; member < named_count(); ++member) {
    if (member_length(member) == kUnbounded) return false;
  }
  return true;
}

uint32_t Members::member_length(Id member) const {
  uint64_t total = 0;
  for (Node part : {punctuation(kComma), key(member), punctuation(kColon), value(member)}) {
    if (!grammar_.is_productive(part)) return kUnbounded;
    total += grammar_.length(part);
  }
  return std::max(1u, finite(total));
}

bool Members::is_available(const Progress& progress, Id member) const {
  return !is_named(member) ||
         (member >= progress.position && !std::ranges::binary_search(progress.taken, member));
}

bool Members::is_needed(const Progress& progress, Id member) const {
  return is_required(member) && member >= progress.position &&
         !std::ranges::binary_search(progress.taken, member);
}

uint64_t Members::supply_left(const Progress& progress) const {
  return args_[kSupply] - std::min(args_[kSupply], progress.others);
}

uint32_t Members::remaining_length(const Progress& progress) const {
  uint64_t total = 0, count = progress.count;
  for (Id member = progress.position; member < size(); ++member) {
    if (!is_needed(progress, member)) continue;
    if (member_length(member) == kUnbounded) return kUnbounded;
    total += member_length(member);
    ++count;
  }
  if (args_[kMax] != kUnbounded && std::max<uint64_t>(count, args_[kMin]) > args_[kMax]) return kUnbounded;
  if (count >= args_[kMin]) return finite(total);

  std::vector<std::pair<uint32_t, bool>> spare;  // A length, and whether it is a named member's.
  for (Id member = progress.position; member < size(); ++member) {
    if (is_required(member) || !is_available(progress, member) || member_length(member) == kUnbounded)
      continue;
    spare.emplace_back(member_length(member), is_named(member));
  }
  std::ranges::sort(spare);
  uint64_t supply = supply_left(progress);
  for (const auto& [length, named] : spare) {
    const uint64_t used = std::min<uint64_t>(args_[kMin] - count, named ? 1 : supply);
    if (!named) supply -= used;
    total = finite(total + used * length);
    count += used;
  }
  return count < args_[kMin] ? kUnbounded : finite(total);
}

uint32_t Members::length() const {
  const uint32_t members = remaining_length({});
  if (members == 0) return grammar_.length(punctuation(kEmpty));
  if (members == kUnbounded || !grammar_.is_productive(punctuation(kOpen)) ||
      !grammar_.is_productive(punctuation(kClose))) {
    return kUnbounded;
  }
  const uint64_t brackets =
      uint64_t(grammar_.length(punctuation(kOpen))) + grammar_.length(punctuation(kClose));
  return finite(brackets + members - grammar_.length(punctuation(kComma)));
}

// The next ordered member that is required. No later ordered member, and no other member, may pass it.
Id Members::first_due(const Progress& progress, const KeyTrie& trie) const {
  const auto due = std::ranges::lower_bound(trie.required, progress.position);
  return due != trie.required.end() && is_ordered(*due) ? *due : kNone;
}

Id Members::count_offered(const Progress& progress, const KeyTrie& trie) const {
  const Id due = first_due(progress, trie);
  const Id free_taken = Id(std::ranges::lower_bound(progress.taken, named_count()) - progress.taken.begin());
  return (due == kNone ? ordered_count() : due + 1) - progress.position + named_count() - ordered_count() -
         free_taken;
}

bool Members::offers(const Progress& progress, const KeyTrie& trie, Ids sorted_members) const {
  const auto next = std::ranges::lower_bound(sorted_members, progress.position);
  if (next != sorted_members.end() && is_ordered(*next) && *next <= first_due(progress, trie)) return true;
  return std::any_of(std::lower_bound(next, sorted_members.end(), ordered_count()), sorted_members.end(),
                     [&](Id member) { return is_available(progress, member); });
}

bool Members::may_close(const Progress& progress, const KeyTrie* trie) const {
  if (!trie) return remaining_length(progress) == 0;
  return std::none_of(std::ranges::lower_bound(trie->required, progress.position), trie->required.end(),
                      [&](Id member) { return is_needed(progress, member); });
}

std::vector<Id> Members::choices(const Progress& progress, const KeyTrie* without_named) const {
  if (without_named && first_due(progress, *without_named) != kNone) return {};
  const Id first = without_named ? named_count() : progress.position;
  const auto is_usable = [&](Id member) {
    return is_available(progress, member) && member_length(member) != kUnbounded;
  };
  // How many members must still come, and how many could.
  uint64_t needed = 0, possible = 0;
  bool has_supply = false;
  for (Id member = first; is_bounded() && member < size(); ++member) {
    needed += is_needed(progress, member);
    if (progress.count >= args_[kMin] || !is_usable(member)) continue;
    possible += is_named(member) || is_needed(progress, member);
    has_supply |= !is_named(member) && !is_required(member);
  }
  if (has_supply) possible += supply_left(progress);

  std::vector<Id> members;
  const auto offer = [&](Id member, uint64_t passed) {
    const bool fits =
        args_[kMax] == kUnbounded || progress.count + needed < args_[kMax] || is_needed(progress, member);
    const uint64_t most = progress.count + possible - std::min(possible, passed);
    if (fits && most >= args_[kMin]) members.push_back(member);
  };
  uint64_t passed = 0;  // The ordered members that are lost by taking a later one.
  bool is_due = false;
  for (Id member = first; is_ordered(member) && !is_due; ++member) {
    if (!is_usable(member)) continue;
    offer(member, passed++);
    is_due = is_required(member);
  }
  for (Id member = std::max(first, ordered_count()); member < (is_due ? named_count() : size()); ++member) {
    if (is_usable(member)) offer(member, is_named(member) ? 0 : passed);
  }
  return members;
}

void Members::take(Progress& progress, Id member) const {
  if (is_named(member) ? !is_ordered(member) : is_needed(progress, member)) {
    progress.taken.insert(std::ranges::upper_bound(progress.taken, member), member);
  }
  if (is_ordered(member) || !is_named(member)) progress.position = std::min(member + 1, ordered_count());
  if (args_[kMax] != kUnbounded || progress.count < args_[kMin]) ++progress.count;
  const bool counts_supply = progress.count < args_[kMin] && args_[kSupply] != kUnbounded;
  progress.others = counts_supply ? progress.others + (!is_named(member) && !is_required(member)) : 0;
}

}  // namespace ost
