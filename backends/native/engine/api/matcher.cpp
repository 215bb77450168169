#include "api/matcher.h"

#include "api/describe.h"

namespace ost {
namespace {

// The limits are meant for tokens, so a long text is read in pieces that each count as a few of them.
constexpr size_t kPieceBytes = 16, kPieceTokens = 4;

// Returns where it got to, and how many bytes fit. Calls `after_piece` after each piece that fits.
std::pair<TextState, size_t> read_pieces(Turn& turn, TextState state, std::string_view bytes,
                                         auto after_piece) {
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    const std::string_view piece = bytes.substr(at, kPieceBytes);
    const auto [reached, count] = turn.automaton().read(state, piece);
    if (count < piece.size()) return {reached, at + count};
    state = reached;
    after_piece(piece.size() * kPieceTokens / kPieceBytes);
  }
  return {state, bytes.size()};
}

}  // namespace

// Pays for `tokens`, and allows the next step what is then left. So the debt is always `step_work` less
// what the meter has left.
void Matcher::allow_step(Meter& meter, uint64_t debt, uint64_t tokens) const {
  const uint64_t mean = limits().mean_step_work;
  debt = tokens > 0 && mean > debt / tokens ? 0 : debt - mean * tokens;
  meter.allow(limits().step_work - debt, debt > limits().step_work / 4 ? "mean_step_work" : "step_work");
}

// Nothing can be dropped in the middle of an operation, so one that reads a whole text must watch its size.
void Matcher::check_memory(const Turn& turn, size_t bytes_before) const {
  if (turn.bytes_in_use() > bytes_before + limits().text_bytes) {
    throw LimitError("the text needs more memory than Limits.text_bytes allows; raise the limit");
  }
}

// The tokens were paid for when they came, so a replay adds no debt.
void Matcher::replay(Turn& turn) {
  const size_t before = steps_.empty() ? 0 : turn.bytes_in_use();
  const auto next_step = [&](size_t = 0) {
    check_memory(turn, before);
    allow_step(turn.meter(), 0, 0);
  };
  TextState state = TokenAutomaton::kStart;
  auto text = texts_.begin();
  for (Step& step : steps_) {
    next_step();
    state = step.state = step.token == kNone ? read_pieces(turn, state, *text++, next_step).first
                                             : turn.automaton().next(state, step.token);
  }
  if (!steps_.empty()) turn.count_as_needed(turn.bytes_in_use() - before);
  epoch_ = compiled_->epoch();
}

template <class Operation>
auto Matcher::run(Host& host, Operation operation) {
  try {
    return Turn::run(*compiled_, limits().compile_work, host, [&](Turn& turn) {
      if (!is_current()) replay(turn);
      // A mask is a step too, so every operation pays at least once.
      allow_step(turn.meter(), debt_->work, std::max<uint64_t>(1, debt_->tokens));
      auto result = operation(turn);
      *debt_ = {limits().step_work - turn.meter().left(), 0};
      return result;
    });
  } catch (const LimitError& error) {
    *debt_ = {};  // So that the caller can roll back and go on.
    throw MatcherError("after " + std::to_string(steps_.size()) + " tokens: " + error.what());
  }
}

void Matcher::fill_anew(Id* row, Host& host) {
  if (is_terminated()) return write({.mask = {}, .may_end = true}, row);
  const auto [any, missed] = run(host, [&](Turn& turn) {
    const uint64_t misses = turn.automaton().classifier().misses();
    const TokenAutomaton::Allowed& allowed = turn.automaton().allowed(state());
    const bool any = !allowed.mask.is_empty() || allowed.may_end;
    if (any) write(allowed, row);
    return std::pair(any, turn.automaton().classifier().misses() != misses);
  });
  ++(missed ? compiled_->stats.misses : compiled_->stats.hits);
  if (!any) {
    throw MatcherError("after " + std::to_string(steps_.size()) +
                       " tokens, no token of this vocabulary can continue the text");
  }
}

bool Matcher::accept_anew(Token token, Host& host) {
  if (vocabulary_->is_eos(token)) {
    const bool complete =
        is_complete(host) || (compiled_->grammar().has_tokens() && run(host, [&](Turn& turn) {
                                return turn.automaton().may_end(turn.automaton().next(state(), token));
                              }));
    ends_ += complete;
    return complete;
  }
  return !is_terminated() &&
         move(token, run(host, [&](Turn& turn) { return turn.automaton().next(state(), token); }));
}

size_t Matcher::read(std::string_view bytes, bool commit, Host& host) {
  if (is_terminated()) return 0;
  const auto [reached, count] = run(host, [&](Turn& turn) {
    return read_pieces(turn, state(), bytes, [&, before = turn.bytes_in_use()](size_t tokens) {
      check_memory(turn, before);
      allow_step(turn.meter(), limits().step_work - turn.meter().left(), tokens);
    });
  });
  if (commit && count == bytes.size()) {
    texts_.emplace_back(bytes);
    steps_.push_back({kNone, reached});
  }
  return count;
}

void Matcher::rollback(size_t count) {
  const size_t ends = std::min(count, ends_);
  ends_ -= ends;
  for (count -= ends; count > 0; --count) {
    if (steps_.back().token == kNone) texts_.pop_back();
    steps_.pop_back();
  }
}

std::vector<Token> Matcher::last_tokens(size_t count) const {
  std::vector<Token> tokens;
  for (auto step = steps_.rbegin(); step != steps_.rend() && step->token != kNone && tokens.size() < count;
       ++step) {
    tokens.push_back(step->token);
  }
  std::ranges::reverse(tokens);
  return tokens;
}

bool Matcher::is_complete(Host& host) {
  if (const TokenAutomaton::Allowed* known = known_allowed()) return known->may_end;
  return is_terminated() || run(host, [&](Turn& turn) { return turn.automaton().may_end(state()); });
}

ByteSet Matcher::next_bytes(Host& host) {
  return is_terminated() ? ByteSet{}
                         : run(host, [&](Turn& turn) { return turn.automaton().next_bytes(state()); });
}

std::string Matcher::forced_bytes(Host& host) {
  constexpr size_t kMaxForced = 4096;  // `a{1000000000}` dictates more than anyone can use at once.
  if (is_terminated()) return {};
  return run(host, [&](Turn& turn) {
    std::string forced;
    for (TextState at = state(); forced.size() < kMaxForced && !turn.automaton().may_end(at);) {
      const ByteSet bytes = turn.automaton().next_bytes(at);
      if (bytes.count() != 1) break;
      bytes.for_each([&](unsigned byte) { forced += char(byte); });
      at = turn.automaton().read(at, {&forced.back(), 1}).first;
    }
    // Either text, or one whole reference.
    const size_t reference = forced.find(char(kReferenceLead));
    return forced.substr(
        0, reference == 0 && forced.size() > kReferenceDigits ? 1 + kReferenceDigits : reference);
  });
}

std::vector<std::string> Matcher::expected(Host& host) {
  std::vector<std::string> names;
  if (is_terminated()) return names;
  for (Node terminal : run(host, [&](Turn& turn) { return turn.automaton().expected(state()); })) {
    if (std::string name = compiled_->grammar().name(terminal); !name.empty())
      names.push_back(std::move(name));
  }
  sort_unique(names);
  return names;
}

std::string Matcher::completion(Host& host) {
  return is_terminated() ? "" : run(host, [&](Turn& turn) { return turn.completer().complete(state()); });
}

std::string Matcher::describe(Host& host) {
  return is_terminated() ? "ended\n"
                         : run(host, [&](Turn& turn) { return ost::describe(turn.automaton(), state()); });
}

}  // namespace ost
