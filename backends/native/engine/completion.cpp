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

// The shortest ending of at least one byte for each boundary, breadth first.
const std::vector<Completer::Ending>& Completer::endings(State start) {
  return *endings_[ending_ids_.memo({start}, [&] {
    Lexer& lexer = places_.lexer();
    struct Reached {
      State state;
      Id parent;
      uint8_t byte;
    };
    std::vector<Reached> reached{{start, kNone, 0}};
    auto found = std::make_unique<std::vector<Ending>>();
    const bool wants_all = rules_.grammar().is_contextual();
    IdMap seen, boundaries;
    for (Id i = 0; i < reached.size(); ++i) {
      const State state = reached[i].state;
      if (i > 0 && lexer.exit(state) != kNone && boundaries.add({lexer.exit(state)})) {
        std::string bytes;
        for (Id at = i; at > 0; at = reached[at].parent) bytes += char(reached[at].byte);
        std::ranges::reverse(bytes);
        ending_bytes_ += sizeof(Ending) + bytes.size();
        found->push_back({std::move(bytes), state});
        if (!wants_all) break;
      }
      const Edges edges = lexer.edges(state);
      places_.work().charge(1 + edges.size());
      for (const bool printable : {true, false}) {
        for (const Edge edge : edges) {
          const uint8_t byte = plainest(edge);
          if ((byte >= ' ') == printable && seen.add({edge.target}))
            reached.push_back({edge.target, i, byte});
        }
      }
    }
    endings_.push_back(std::move(found));
    return Id(endings_.size() - 1);
  })];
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
  struct Candidate {
    Places::Branch branch;  // Its terminal can end here.
    Id parent;
    const std::string* bytes;
    uint32_t length;
  };
  static const std::string kNoBytes;
  std::vector<Candidate> candidates;
  // By the length of the whole completion, but leaning towards what is nearly done: the estimate may be
  // low, and then a fair search would try every optional part first.
  std::priority_queue<std::pair<int64_t, Id>> frontier;
  IdMap seen;
  const auto offer = [&](const Places::Branch& branch, Id parent, const std::string& bytes) {
    const Set set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
    const uint32_t length =
        finite((parent == kNone ? 0 : uint64_t(candidates[parent].length)) + bytes.size());
    const int64_t weight = 8 + int64_t(candidates.size() / 64);
    frontier.push({-(int64_t(length) * 8 + int64_t(distance(set)) * (weight + 1)), Id(candidates.size())});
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
  while (!frontier.empty()) {
    const Id index = frontier.top().second;
    frontier.pop();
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
  throw MatcherError("no text finishes this sentence");
}

}  // namespace ost
