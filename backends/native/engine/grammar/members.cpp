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

// The member that none may pass over: in an ordered object, the next required one that is named.
Id Members::first_due(const Progress& progress, const KeyTrie& trie) const {
  const auto due = std::ranges::lower_bound(trie.required, progress.position);
  return args_[kOrdered] && due != trie.required.end() && is_named(*due) ? *due : kNone;
}

Id Members::count_offered(const Progress& progress, const KeyTrie& trie) const {
  if (!args_[kOrdered])
    return named_count() -
           Id(std::ranges::lower_bound(progress.taken, named_count()) - progress.taken.begin());
  return std::min(first_due(progress, trie), named_count() - 1) + 1 - progress.position;
}

bool Members::offers(const Progress& progress, const KeyTrie& trie, Ids sorted_members) const {
  const auto next =
      std::find_if(std::ranges::lower_bound(sorted_members, progress.position), sorted_members.end(),
                   [&](Id member) { return is_available(progress, member); });
  return next != sorted_members.end() && *next <= first_due(progress, trie);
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
  for (Id member = first; member < size(); ++member) {
    if (!is_usable(member)) continue;
    const bool is_due = is_needed(progress, member);
    const bool fits = is_due || args_[kMax] == kUnbounded || progress.count + needed < args_[kMax];
    if (fits && progress.count + possible >= args_[kMin]) members.push_back(member);
    if (args_[kOrdered] && is_named(member)) {
      if (is_due) break;
      possible -= possible > 0;
    }
  }
  return members;
}

void Members::take(Progress& progress, Id member) const {
  if (is_named(member) ? !args_[kOrdered] : is_needed(progress, member)) {
    progress.taken.insert(std::ranges::upper_bound(progress.taken, member), member);
  }
  if (args_[kOrdered]) progress.position = std::min(member + 1, args_[kNamedCount]);
  if (args_[kMax] != kUnbounded || progress.count < args_[kMin]) ++progress.count;
  const bool counts_supply = progress.count < args_[kMin] && args_[kSupply] != kUnbounded;
  progress.others = counts_supply ? progress.others + (!is_named(member) && !is_required(member)) : 0;
}

}  // namespace ost
