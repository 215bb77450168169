#include "api/solver.h"

namespace ost {

bool Solver::matches(Node node, Ids text) {
  Pattern pattern = lowering_.pattern(node);
  for (size_t i = 0; i < text.size() && pattern != Patterns::kNothing; ++i)
    pattern = patterns_.derive(pattern, text[i]);
  return patterns_.nullable(pattern);
}

// Finds a short text, takes it out of the language, and repeats.
std::vector<Text> Solver::examples(Node node, size_t limit) {
  std::vector<Text> texts;
  const Pattern whole = lowering_.pattern(node);
  for (Pattern used = Patterns::kNothing; texts.size() < limit;) {
    std::optional<Text> text = patterns_.find_text(patterns_.both(whole, patterns_.negate(used)));
    if (!text) break;
    used = patterns_.with_text(used, *text, Patterns::kEmpty);
    texts.push_back(std::move(*text));
  }
  return texts;
}

std::optional<std::vector<Solver::DfaState>> Solver::automaton(Node node, size_t limit) {
  std::vector<Pattern> found{lowering_.pattern(node)};
  std::vector<DfaState> states;
  IdMap numbers;
  numbers.put({found[0]}, Id{0});
  for (size_t number = 0; number < found.size(); ++number) {
    if (found.size() > limit) return {};
    DfaState& state = states.emplace_back(DfaState{patterns_.nullable(found[number]), {}});
    const Moves<Pattern> moves = patterns_.moves(found[number]);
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
