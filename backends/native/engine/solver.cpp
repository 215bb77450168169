#include "solver.h"

#include <queue>

namespace ost {

bool Solver::matches(Node node, Ids word) {
  Pattern pattern = lowering_.pattern(node);
  for (size_t i = 0; i < word.size() && pattern != Patterns::kNothing; ++i)
    pattern = patterns_.derive(pattern, word[i]);
  return patterns_.nullable(pattern);
}

// Finds a short word, takes it out of the language, and repeats.
std::vector<Word> Solver::examples(Node node, size_t limit) {
  struct Reached {
    Pattern pattern;
    Id parent;
    Char c;
    uint32_t depth;
  };
  std::vector<Word> words;
  const Pattern whole = lowering_.pattern(node);
  for (Pattern used = Patterns::kNothing; words.size() < limit;) {
    std::vector<Reached> reached{{patterns_.both(whole, patterns_.negate(used)), kNone, 0, 0}};
    if (!patterns_.is_live(reached[0].pattern)) break;
    std::priority_queue<std::pair<uint32_t, Id>> frontier;
    IdMap seen;
    Id at = 0;
    for (; !patterns_.nullable(reached[at].pattern); frontier.pop()) {
      for (const Move move : patterns_.moves(reached[at].pattern)) {
        work_.charge();
        if (!seen.add({move.target}) || !patterns_.is_live(move.target)) continue;
        const uint32_t nearness =
            patterns_.nullable(move.target) ? 0 : std::max(1u, patterns_.min_length(move.target));
        frontier.push({~nearness, Id(reached.size())});
        reached.push_back({move.target, at, move.first, reached[at].depth + 1});
      }
      at = frontier.top().second;
    }
    Word& word = words.emplace_back(reached[at].depth);
    for (; at != 0; at = reached[at].parent) word[reached[at].depth - 1] = reached[at].c;
    used = patterns_.with_word(used, word, Patterns::kEmpty);
  }
  return words;
}

std::optional<std::vector<Solver::DfaState>> Solver::automaton(Node node, size_t limit) {
  std::vector<Pattern> found{lowering_.pattern(node)};
  std::vector<DfaState> states;
  IdMap numbers;
  numbers.put({found[0]}, 0);
  for (size_t number = 0; number < found.size(); ++number) {
    if (found.size() > limit) return {};
    DfaState& state = states.emplace_back(DfaState{patterns_.nullable(found[number]), {}});
    const Moves moves = patterns_.moves(found[number]);
    for (size_t i = 0; i < moves.size(); ++i) {
      if (!patterns_.is_live(moves[i].target)) continue;
      const Id target = numbers.memo({moves[i].target}, [&] {
        found.push_back(moves[i].target);
        return Id(found.size() - 1);
      });
      state.edges.push_back({to_code_point(moves[i].first), to_code_point(last_of(moves, i)), target});
    }
  }
  return states;
}

}  // namespace ost
