#include "completion.h"

#include <queue>

namespace ost {
namespace {

// Of the bytes on an edge, one that reads well and that every vocabulary has.
uint8_t plainest(Edge edge) {
  for (const uint8_t byte : std::string_view("0a1A ")) {
    if (byte >= edge.first && byte <= edge.last) return byte;
  }
  return edge.first < '!' && edge.last >= '!' ? '!' : edge.first;
}

}  // namespace

const std::vector<Completer::Ending>& Completer::endings(State start) {
  return *endings_[ending_ids_.memo({start}, [&] {
    endings_.push_back(std::make_unique<std::vector<Ending>>(find_endings(start)));
    for (const Ending& ending : *endings_.back()) ending_bytes_ += sizeof(Ending) + ending.bytes.size();
    return Id(endings_.size() - 1);
  })];
}

// A* on the lexer's states. Among equals it takes the deepest, so a long count costs one path.
std::vector<Completer::Ending> Completer::find_endings(State start) {
  struct Reached {
    State state;
    Id parent;
    uint32_t depth, needed;
    uint8_t byte;
  };
  Lexer& lexer = places_.lexer();
  std::vector<Reached> reached{{start, kNone, 0, 0, 0}};
  std::priority_queue<std::tuple<int64_t, uint32_t, bool, int64_t>> frontier;
  std::vector<Ending> found;
  IdMap visited, boundaries;
  for (frontier.emplace(); !frontier.empty();) {
    const Id index = Id(-std::get<3>(frontier.top()));
    frontier.pop();
    const Reached here = reached[index];
    if (index > 0 && !visited.add({here.state})) continue;
    if (index > 0 && lexer.exit(here.state) != kNone && boundaries.add({lexer.exit(here.state)})) {
      std::string bytes(here.depth, 0);
      for (Id at = index; at > 0; at = reached[at].parent)
        bytes[reached[at].depth - 1] = char(reached[at].byte);
      found.push_back({std::move(bytes), here.state});
      if (!rules_.grammar().is_contextual()) break;
    }
    for (const Edge edge : lexer.edges(here.state)) {
      places_.work().charge(4);
      const uint32_t known = lexer.min_length(edge.target);
      const uint32_t needed = known != kNone ? known : std::max(1u, here.needed), depth = here.depth + 1;
      frontier.emplace(-(int64_t(depth) + needed), depth, plainest(edge) >= ' ', -int64_t(reached.size()));
      reached.push_back({edge.target, index, depth, needed, plainest(edge)});
    }
  }
  return found;
}

uint32_t Completer::item_distance(Set set, Parser::Item item) {
  uint64_t after = 0;
  if (item.slot != Parser::kNoOrigin) {
    const Set origin = item.slot == Parser::kThisSet ? set : parser_.links(set)[item.slot];
    after = distances_.find({origin, rules_.rule_of(item.dot)});
  }
  return after == kNone ? kNone : finite(after + rules_.remaining_length(item.dot));
}

void Completer::measure_rules(Set set) {
  const Parser::Core& core = parser_.core(set);
  std::vector<std::pair<Symbol, Parser::Item>> resumed;
  for (const Parser::Outlook& outlook : {core.own, core.predicted}) {
    for (const auto& [edge, item] : outlook.waiting) {
      if (rules_.symbol(edge.symbol).is_rule)
        resumed.push_back({edge.symbol, {rules_.after(item.dot, edge, kNone), item.slot}});
    }
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto& [rule, item] : resumed) {
      const uint32_t distance = item_distance(set, item);
      if (distance >= distances_.find({set, rule})) continue;
      distances_.put({set, rule}, distance);
      changed = true;
    }
    places_.work().charge(1 + resumed.size());
  }
}

// Measures the rules of every set below this one, oldest first.
void Completer::measure(Set top) {
  std::vector<Set> sets{top};
  for (size_t i = 0; i < sets.size(); ++i) {
    for (Set origin : parser_.links(sets[i])) {
      if (measured_.add({origin})) sets.push_back(origin);
    }
  }
  std::sort(sets.begin() + 1, sets.end());
  for (Set set : Ids(sets).subspan(1)) measure_rules(set);
}

uint32_t Completer::distance(Set set) {
  measure(set);
  uint32_t best = kNone;
  for (const Parser::Item item : parser_.core(set).items) best = std::min(best, item_distance(set, item));
  return best;
}

std::string Completer::complete(Place place) {
  for (const bool greedy : {false, true}) {
    if (std::optional<std::string> text = search(place, greedy)) return *text;
  }
  throw MatcherError("no text finishes this sentence");
}

// A fair search goes by the length of the whole completion. Where the estimate is too low, that would
// try every optional part first, so it gives up after a while. A greedy one goes by what is left.
std::optional<std::string> Completer::search(Place place, bool greedy) {
  constexpr size_t kMaxDetours = 300;
  struct Candidate {
    Places::Branch branch;  // Its terminal can end here.
    Id parent;
    const std::string* bytes;
    uint32_t length;
  };
  static const std::string kNoBytes;
  std::vector<Candidate> candidates;
  std::priority_queue<std::tuple<int64_t, int64_t, Id>> frontier;
  IdMap seen;
  const auto offer = [&](const Places::Branch& branch, Id parent, const std::string& bytes) {
    const Set set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
    const uint32_t length =
        finite((parent == kNone ? 0 : uint64_t(candidates[parent].length)) + bytes.size());
    const int64_t left = distance(set), total = left + length;
    places_.work().charge(8);
    frontier.emplace(greedy ? -left : -total, greedy ? -total : -left, Id(candidates.size()));
    candidates.push_back({branch, parent, &bytes, length});
  };
  const auto offer_endings = [&](const Places::Branch& branch, Id parent) {
    for (const Ending& ending : endings(branch.state)) {
      Places::Branch ended{branch.terminal, ending.state, branch.lexeme, branch.set};
      for (size_t i = 0; i < ending.bytes.size() && ended.lexeme != kNone; ++i) {
        ended.lexeme = rules_.extend(ended.lexeme, uint8_t(ending.bytes[i]));
      }
      offer(ended, parent, ending.bytes);
    }
  };
  for (const Places::Branch& branch : places_.branches(place)) {
    if (places_.lexer().exit(branch.state) != kNone) offer(branch, kNone, kNoBytes);
    offer_endings(branch, kNone);
  }
  for (size_t detours = 0, longest = 0; !frontier.empty() && (greedy || detours < kMaxDetours);) {
    const Id index = std::get<Id>(frontier.top());
    frontier.pop();
    detours += candidates[index].length <= longest;
    longest = std::max<size_t>(longest, candidates[index].length);
    const Places::Branch branch = candidates[index].branch;
    if (places_.may_end(branch)) {
      std::vector<const std::string*> pieces;
      for (Id at = index; at != kNone; at = candidates[at].parent) pieces.push_back(candidates[at].bytes);
      std::string text;
      for (size_t i = pieces.size(); i-- > 0;) text += *pieces[i];
      return text;
    }
    const Set set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
    if (!seen.add({set, places_.lexer().exit(branch.state)})) continue;
    places_.for_each_successor(branch, -1, [&](const Places::Branch& next) { offer_endings(next, index); });
  }
  return {};
}

}  // namespace ost
