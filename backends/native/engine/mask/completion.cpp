#include "mask/completion.h"

#include "util/search.h"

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

const std::vector<Completer::Ending>& Completer::endings(LexerState start) {
  return *endings_[ending_ids_.memo({start}, [&] {
    endings_.push_back(std::make_unique<std::vector<Ending>>(find_endings(start)));
    for (const Ending& ending : *endings_.back()) ending_bytes_ += sizeof(Ending) + ending.bytes.size();
    return Id(endings_.size() - 1);
  })];
}

// A* on the lexer's states. Among equals it takes the deepest, so a long count costs one path.
std::vector<Completer::Ending> Completer::find_endings(LexerState start) {
  struct Reached {
    LexerState state;
    uint32_t depth, needed;
    uint8_t byte;
  };
  Lexer& lexer = automaton_.lexer();
  // By the least total length, then the deepest, then a printable byte, then the oldest.
  Search<Reached, std::tuple<int64_t, uint32_t, bool, int64_t>> search;
  std::vector<Ending> found;
  IdMap visited, boundaries;
  search.offer(kNone, {start, 0, 0, 0}, {});
  for (Id index = search.take(); index != kNone; index = search.take()) {
    const Reached here = search[index];
    if (index > 0 && !visited.add({here.state})) continue;
    if (index > 0 && lexer.exit(here.state) != kNone && boundaries.add({lexer.exit(here.state)})) {
      std::string bytes;
      for (const Reached& step : search.path(index)) bytes += char(step.byte);
      found.push_back({bytes.substr(1), here.state});
      if (!rules_.grammar().is_contextual()) break;
    }
    for (const Edge edge : lexer.edges(here.state)) {
      automaton_.meter().charge(4);
      const uint32_t needed = lexer.min_length(edge.target).value_or(std::max(1u, here.needed));
      const uint32_t depth = here.depth + 1;
      search.offer(index, {edge.target, depth, needed, plainest(edge)},
                   {-(int64_t(depth) + needed), depth, plainest(edge) >= ' ', -int64_t(search.size())});
    }
  }
  return found;
}

uint32_t Completer::item_distance(EarleySet set, Parser::Item item) {
  uint64_t after = 0;
  if (item.slot != Parser::kNoOrigin) {
    const EarleySet origin = item.slot == Parser::kThisSet ? set : parser_.links(set)[item.slot];
    after = distances_.find({origin, rules_.rule_of(item.dot)});
  }
  return after == kUnbounded ? kUnbounded : finite(after + rules_.remaining_length(item.dot));
}

void Completer::measure_rules(EarleySet set) {
  const Parser::Core& core = parser_.core(set);
  std::vector<std::pair<Symbol, Parser::Item>> resumed;
  for (const Parser::Expectations& expectations : {core.own, core.predicted}) {
    for (const auto& [edge, item] : expectations.waiting) {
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
    automaton_.meter().charge(1 + resumed.size());
  }
}

// Measures the rules of every set below this one, oldest first.
void Completer::measure(EarleySet top) {
  std::vector<EarleySet> sets{top};
  for (size_t i = 0; i < sets.size(); ++i) {
    for (EarleySet origin : parser_.links(sets[i])) {
      if (measured_.add({origin})) sets.push_back(origin);
    }
  }
  std::sort(sets.begin() + 1, sets.end());
  for (EarleySet set : std::span(sets).subspan(1)) measure_rules(set);
}

uint32_t Completer::distance(EarleySet set) {
  measure(set);
  uint32_t best = kUnbounded;
  for (const Parser::Item item : parser_.core(set).items) best = std::min(best, item_distance(set, item));
  return best;
}

std::string Completer::complete(TextState text_state) {
  for (const bool greedy : {false, true}) {
    if (std::optional<std::string> text = search(text_state, greedy)) return *text;
  }
  throw MatcherError("no text finishes this sentence");
}

// A fair search goes by the length of the whole completion. Where the estimate is too low, that would
// try every optional part first, so it gives up after a while. A greedy one goes by what is left.
std::optional<std::string> Completer::search(TextState text_state, bool greedy) {
  constexpr size_t kMaxDetours = 300;
  struct Candidate {
    TokenAutomaton::Branch branch;  // Its terminal can end here.
    const std::string* bytes;
    uint32_t length;
  };
  static const std::string kNoBytes;
  Search<Candidate, std::pair<int64_t, int64_t>> candidates;
  IdMap seen;
  const auto offer = [&](const TokenAutomaton::Branch& branch, Id parent, const std::string& bytes) {
    const EarleySet set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
    const uint32_t length =
        finite((parent == kNone ? 0 : uint64_t(candidates[parent].length)) + bytes.size());
    const int64_t left = distance(set), total = left + length;
    automaton_.meter().charge(8);
    candidates.offer(parent, {branch, &bytes, length}, {greedy ? -left : -total, greedy ? -total : -left});
  };
  const auto offer_endings = [&](const TokenAutomaton::Branch& branch, Id parent) {
    for (const Ending& ending : endings(branch.state)) {
      TokenAutomaton::Branch ended = branch;
      ended.state = ending.state;
      for (size_t i = 0; i < ending.bytes.size() && ended.lexeme != kNone; ++i) {
        ended.lexeme = rules_.extend(ended.lexeme, uint8_t(ending.bytes[i]));
      }
      offer(ended, parent, ending.bytes);
    }
  };
  for (const TokenAutomaton::Branch& branch : automaton_.branches(text_state)) {
    if (automaton_.lexer().exit(branch.state) != kNone) offer(branch, kNone, kNoBytes);
    if (branch.tokens_left > 0) offer_endings(branch, kNone);
  }
  for (size_t detours = 0, longest = 0; greedy || detours < kMaxDetours;) {
    const Id index = candidates.take();
    if (index == kNone) break;
    detours += candidates[index].length <= longest;
    longest = std::max<size_t>(longest, candidates[index].length);
    const TokenAutomaton::Branch branch = candidates[index].branch;
    if (automaton_.may_end(branch)) {
      std::string text;
      for (const Candidate& candidate : candidates.path(index)) text += *candidate.bytes;
      return text;
    }
    const EarleySet set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
    if (!seen.add({set, automaton_.lexer().exit(branch.state)})) continue;
    automaton_.for_each_successor(branch, "",
                                  [&](const TokenAutomaton::Branch& next) { offer_endings(next, index); });
  }
  return {};
}

}  // namespace ost
