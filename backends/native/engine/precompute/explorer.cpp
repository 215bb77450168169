#include "precompute/explorer.h"

#include <utility>

namespace ost {
namespace {

// In the queue, looking new only one link further down counts as much as having this many more items.
constexpr int64_t kItemsPerDepth = 16;
constexpr uint64_t kHashSeed = 0x452821E638D01377;

}  // namespace

Explorer::Explorer(TokenAutomaton& automaton, Completer& completer)
    : automaton_(automaton), completer_(completer) {
  first_round_.push({0, TokenAutomaton::kStart});
}

// A hash of the cores within `depth` links.
uint64_t Explorer::stack_hash(EarleySet set, size_t depth) {
  if (set >= stack_hashes_.size()) stack_hashes_.resize(set + 1);
  if (stack_hashes_[set][depth] == 0) {
    uint64_t hash = mix(kHashSeed, automaton_.parser().core(set).core_class);
    for (EarleySet origin : depth > 0 ? automaton_.parser().links(set) : IdList<EarleySet>{})
      hash = mix(hash, stack_hash(origin, depth - 1));
    stack_hashes_[set][depth] = hash;
  }
  return stack_hashes_[set][depth];
}

// Each value of a distinct terminal would lead to states of its own, so none is recorded.
TextState Explorer::without_lexemes(TextState text_state) {
  std::vector<TokenAutomaton::Branch> branches = automaton_.branches(text_state);
  for (TokenAutomaton::Branch& branch : branches)
    dropped_lexemes_ |= std::exchange(branch.lexeme, kNone) != kNone;
  return automaton_.intern(branches);
}

// Queues a state for the first round, unless the top kDepths levels of its stack have been seen. It comes
// first if it has a dot never seen, and otherwise the sooner, the nearer to the top it differs from all
// before.
void Explorer::offer(TextState text_state) {
  std::vector<std::pair<EarleySet, Boundary>> ends;
  for (const TokenAutomaton::Branch& branch : automaton_.branches(text_state)) {
    const Boundary boundary = lexicon_.lexer.exit(branch.state);
    if (boundary != kNone)
      ends.emplace_back(automaton_.parser().scan(branch.set, branch.terminal, kNone).set, boundary);
  }
  size_t depth = kDepths;
  for (; depth > 0; --depth) {
    uint64_t hash = kHashSeed;
    for (const auto& [set, boundary] : ends) hash = mix(mix(hash, boundary), stack_hash(set, depth - 1));
    if (!stacks_seen_.add({Id(hash), Id(hash >> 32), Id(depth)})) break;
  }
  if (depth == kDepths) return;
  int64_t cost = int64_t(depth) * kItemsPerDepth;
  bool has_new_dot = false;
  for (const auto& [set, boundary] : ends) {
    for (const Parser::Item item : automaton_.parser().core(set).items) {
      has_new_dot |= dots_seen_.add({automaton_.rules().representative(item.dot)});
      ++cost;
    }
  }
  first_round_.push({has_new_dot ? 0 : -(cost << 32 | text_state), text_state});
}

// Goes on from a state with a short example of each terminal that can come next.
void Explorer::write_terminals(TextState text_state) {
  const auto texts_at = [&](TextState at, bool ignored) {
    std::vector<std::string_view> texts;
    for (const TokenAutomaton::Branch& branch : automaton_.branches(at)) {
      automaton_.for_each_successor(branch, "", [&](const TokenAutomaton::Branch& next) {
        if (automaton_.rules().symbol(next.terminal).is_ignored != ignored) return;
        for (const Completer::Ending& ending : completer_.endings(next.state)) texts.push_back(ending.bytes);
      });
    }
    sort_unique(texts);
    return texts;
  };
  if (const auto gaps = texts_at(text_state, true); !gaps.empty()) {
    text_state = automaton_.read(text_state, std::ranges::min(gaps, {}, &std::string_view::size)).first;
    automaton_.classify(text_state);
  }
  for (const std::string_view text : texts_at(text_state, false)) {
    // Tokens end inside strings too.
    const TextState inside =
        without_lexemes(automaton_.read(text_state, text.substr(0, text.size() - 1)).first);
    automaton_.classify(inside);
    offer(without_lexemes(automaton_.read(inside, text.substr(text.size() - 1)).first));
  }
}

void Explorer::write_bytes(TextState text_state) {
  ByteSet cuts;  // Between two of these, all bytes lead to the same state.
  automaton_.for_each_edge(text_state, [&](Edge edge) {
    cuts.add(edge.first);
    cuts.add(uint8_t(edge.last + 1));
  });
  cuts.for_each([&](unsigned byte) {
    const char text = char(byte);
    const TextState next = without_lexemes(automaton_.read(text_state, {&text, 1}).first);
    if (offered_.add({next})) second_round_.push_back(next);
  });
}

bool Explorer::visit() {
  const bool is_first_round = !first_round_.empty();
  if (!is_first_round && second_round_.empty()) return false;
  const TextState text_state =
      is_first_round ? std::get<TextState>(first_round_.top()) : second_round_.front();
  is_first_round ? first_round_.pop() : second_round_.pop_front();
  automaton_.classify(text_state);
  is_first_round ? write_terminals(text_state) : write_bytes(text_state);
  return true;
}

bool Explorer::is_complete() const { return !dropped_lexemes_ && second_round_.empty(); }

size_t Explorer::bytes() const {
  return offered_.bytes() + stacks_seen_.bytes() + dots_seen_.bytes() + bytes_of(stack_hashes_);
}

}  // namespace ost
