#include "precompute/precomputer.h"

#include <utility>

namespace ost {
namespace {

// So many visits in a row that add no answer end the work on a recursive grammar.
constexpr size_t kMaxVisitsWithoutNews = 200000;
// In the queue, looking new only one link further down counts as much as having this many more items.
constexpr int64_t kItemsPerDepth = 16;
// Of a recursive grammar, an answer that depends on more sets is one of too many to be met again.
constexpr size_t kSetsWorthKeeping = 4;

}  // namespace

Precomputer::Precomputer(TokenAutomaton& automaton, uint64_t step_work,
                         std::vector<std::vector<Token>> examples)
    : step_work_(step_work), automaton_(automaton), examples_(std::move(examples)) {
  first_round_.push({0, TokenAutomaton::kStart});
}

// A hash of the cores within `depth` links.
uint64_t Precomputer::stack_hash(EarleySet set, size_t depth) {
  if (set >= stack_hashes_.size()) stack_hashes_.resize(set + 1);
  if (stack_hashes_[set][depth] == 0) {
    Fingerprint hash;
    hash.add(automaton_.parser().core(set).core_class);
    for (EarleySet origin : depth > 0 ? automaton_.parser().links(set) : IdList<EarleySet>{})
      hash.add(stack_hash(origin, depth - 1));
    stack_hashes_[set][depth] = hash.value;
  }
  return stack_hashes_[set][depth];
}

// Each value of a distinct terminal would lead to states of its own, so none is recorded.
TextState Precomputer::without_lexemes(TextState text_state) {
  std::vector<TokenAutomaton::Branch> branches = automaton_.branches(text_state);
  for (TokenAutomaton::Branch& branch : branches)
    dropped_lexemes_ |= std::exchange(branch.lexeme, kNone) != kNone;
  return automaton_.intern(branches);
}

// Queues a state for the first round, unless the top kDepths levels of its stack have been seen. It comes
// first if it has a dot never seen, and otherwise the sooner, the nearer to the top it differs from all
// before.
void Precomputer::offer(TextState text_state, bool is_from_example) {
  std::vector<std::pair<EarleySet, Boundary>> ends;
  for (const TokenAutomaton::Branch& branch : automaton_.branches(text_state)) {
    const Boundary boundary = lexicon_.lexer.exit(branch.state);
    if (boundary != kNone)
      ends.emplace_back(automaton_.parser().scan(branch.set, branch.terminal, kNone).set, boundary);
  }
  size_t depth = kDepths;
  for (; depth > 0; --depth) {
    Fingerprint hash;
    for (const auto& [set, boundary] : ends) hash.add(boundary).add(stack_hash(set, depth - 1));
    if (!stacks_seen_.add({Id(hash.value), Id(hash.value >> 32), Id(depth)})) break;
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
  first_round_.push({is_from_example ? int64_t(kDepths - depth)
                     : has_new_dot   ? 0
                                     : -(cost << 32 | text_state),
                     text_state});
}

// Goes on from a state with a short example of each terminal that can come next.
void Precomputer::write_terminals(TextState text_state) {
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

void Precomputer::write_bytes(TextState text_state) {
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

void Precomputer::follow_example() {
  automaton_.allowed(example_state_);
  offer(without_lexemes(example_state_), true);
  const std::vector<Token>& tokens = examples_[example_];
  example_state_ = example_token_ < tokens.size() ? automaton_.next(example_state_, tokens[example_token_++])
                                                  : TokenAutomaton::kDead;
  if (example_state_ != TokenAutomaton::kDead) return;
  ++example_;
  example_token_ = 0;
  example_state_ = TokenAutomaton::kStart;
}

bool Precomputer::step() {
  lexicon_.meter.allow(step_work_, "step_work");
  if (example_ < examples_.size()) return follow_example(), true;
  const bool is_first_round = !first_round_.empty();
  if ((!is_first_round && second_round_.empty()) || visits_without_news_ >= kMaxVisitsWithoutNews)
    return false;
  const TextState text_state =
      is_first_round ? std::get<TextState>(first_round_.top()) : second_round_.front();
  is_first_round ? first_round_.pop() : second_round_.pop_front();
  const uint64_t misses = automaton_.classifier().misses();
  automaton_.classify(text_state);
  is_first_round ? write_terminals(text_state) : write_bytes(text_state);
  visits_without_news_ = automaton_.classifier().misses() == misses ? visits_without_news_ + 1 : 0;
  return true;
}

bool Precomputer::is_complete() const { return !dropped_lexemes_ && second_round_.empty(); }

size_t Precomputer::bytes() const {
  return lexicon_.bytes() + automaton_.bytes() + offered_.bytes() + stacks_seen_.bytes() +
         dots_seen_.bytes() + bytes_of(stack_hashes_);
}

Snapshot Precomputer::take_snapshot() {
  lexicon_.meter.allow(uint64_t{1} << 62, "step_work");  // It takes time in proportion to the tables.
  return automaton_.classifier().take_snapshot(is_complete() ? kMaxPathLinks + 1 : kSetsWorthKeeping);
}

}  // namespace ost
