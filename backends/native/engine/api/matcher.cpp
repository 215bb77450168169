#include "api/matcher.h"

#include "api/describe.h"
#include "json_tier/mask_builder.h"

namespace ost {
namespace {

// The limits are meant for tokens, so a long text is read in pieces that each count as a few of them.
constexpr size_t kPieceBytes = 16, kPieceTokens = 4;

// The general engine, with the calls of a tier::Machine.
struct GeneralCursor {
  size_t advance(std::string_view bytes) {
    const auto [reached, count] = automaton.read(state, bytes);
    state = reached;
    return count;
  }
  bool may_end() { return automaton.may_end(state); }
  ByteSet next_bytes() { return automaton.next_bytes(state); }

  TokenAutomaton& automaton;
  TextState state;
};

// Returns how many bytes fit. Calls `after_piece` after each piece that fits.
size_t read_pieces(auto& cursor, std::string_view bytes, auto after_piece) {
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    const std::string_view piece = bytes.substr(at, kPieceBytes);
    if (const size_t count = cursor.advance(piece); count < piece.size()) return at + count;
    after_piece(piece.size() * kPieceTokens / kPieceBytes);
  }
  return bytes.size();
}

}  // namespace

// Pays for `tokens`, and allows the next step what is then left. So the debt is always `step_work` less
// what the meter has left.
void Matcher::allow_step(Meter& meter, uint64_t debt, uint64_t tokens) const {
  const uint64_t mean = limits().mean_step_work;
  debt = tokens > 0 && (mean > debt || mean > debt / tokens) ? 0 : debt - mean * tokens;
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
  TokenAutomaton& automaton = turn.automaton();
  const bool has_lost_steps =
      std::exchange(epoch_, compiled_->epoch()) != compiled_->epoch() && general_steps_ > 0;
  if (has_lost_steps) general_steps_ = 0;
  if (general_steps_ == steps_.size()) return;
  const size_t before = turn.bytes_in_use();
  const auto next_step = [&](size_t = 0) {
    check_memory(turn, before);
    allow_step(turn.meter(), 0, 0);
  };
  const std::span<Step> steps = std::span(steps_).subspan(general_steps_);
  GeneralCursor cursor{automaton,
                       general_steps_ == 0 ? TokenAutomaton::kStart : steps_[general_steps_ - 1].state};
  auto text = texts_.end() - std::ranges::count(steps, Token(kNone), &Step::token);
  for (Step& step : steps) {
    // Each fork of a text on the tier catches up from the start, along moves that an earlier one has found.
    if (step.token != kNone && (step.state = automaton.known_next(cursor.state, step.token)) != kNone) {
      cursor.state = step.state;
      continue;
    }
    next_step();
    step.token == kNone ? void(read_pieces(cursor, *text++, next_step))
                        : void(cursor.state = automaton.next(cursor.state, step.token));
    step.state = cursor.state;
  }
  if (has_lost_steps) turn.count_as_needed(turn.bytes_in_use() - before);
  general_steps_ = steps_.size();
}

void Matcher::replay_on_tier(Turn& turn) {
  parse_.clear();
  const size_t before = steps_.empty() ? 0 : turn.bytes_in_use();
  const auto next_step = [&](size_t = 0) {
    check_memory(turn, before);
    allow_step(turn.meter(), 0, 0);
  };
  auto text = texts_.begin();
  for (const Step& step : steps_) {
    next_step();
    tier::Machine machine = turn.machine(parse_);
    step.token == kNone ? void(read_pieces(machine, *text++, next_step)) : void(machine.advance(step.token));
    if (!machine.commit(limits().text_bytes)) break;
  }
  if (!steps_.empty()) turn.count_as_needed(turn.bytes_in_use() - before);
  tier_steps_ = parse_.step_count();
  tier_epoch_ = compiled_->epoch();
}

template <bool kOnTier, class Operation>
auto Matcher::run(Host& host, Operation operation) {
  try {
    return Turn::run<kOnTier>(*compiled_, limits().compile_work, host, [&](Turn& turn) {
      if (kOnTier && tier_epoch_ != compiled_->epoch()) replay_on_tier(turn);
      if (!kOnTier && !is_current()) replay(turn);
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

// The result of `operation(turn, machine)`, or nothing if the tier gives up.
template <class Operation>
auto Matcher::run_on_tier(Host& host, Operation operation) {
  using Result = std::optional<std::invoke_result_t<Operation, Turn&, tier::Machine&>>;
  Result result = run<true>(host, [&](Turn& turn) -> Result {
    if (!is_on_tier()) return {};
    tier::Machine machine = turn.machine(parse_);
    Result found = operation(turn, machine);
    return machine.has_given_up() ? Result{} : found;
  });
  if (!result) ++compiled_->hand_overs;
  return result;
}

// The result of `operation(cursor)`, from the tier if it can, and else from the general engine.
template <class Operation>
auto Matcher::ask(Host& host, Operation operation) {
  if (is_on_tier()) {
    auto result = run_on_tier(host, [&](Turn&, tier::Machine& machine) { return operation(machine); });
    if (result) return *std::move(result);
  }
  return run(host, [&](Turn& turn) {
    GeneralCursor cursor{turn.automaton(), state()};
    return operation(cursor);
  });
}

bool Matcher::fill_on_tier(Id* row, Host& host) {
  const tier::Parse::Allowed& allowed = parse_.allowed;
  // The tables, and with them the mask's bitmap, can be gone by the end of a turn.
  const auto write_if_any = [&] {
    const bool any = allowed.is_known && (allowed.may_end || !allowed.is_empty());
    if (any) write(allowed, allowed.may_end, row);
    return any;
  };
  if (tier_epoch_ == compiled_->epoch() && write_if_any()) return ++compiled_->stats.hits, true;
  bool has_learnt = false;
  const auto any = run_on_tier(host, [&](Turn&, tier::Machine& machine) {
    has_learnt = tier::MaskBuilder(machine).build();
    return write_if_any();
  });
  if (any != true) return false;
  ++(has_learnt ? compiled_->stats.misses : compiled_->stats.hits);
  return true;
}

std::optional<bool> Matcher::accept_on_tier(Token token, Host& host) {
  const auto step = [&](Turn&, tier::Machine& machine) {
    return machine.advance(token) && machine.commit(limits().text_bytes);
  };
  const bool loops = tier_epoch_ == compiled_->epoch() && parse_.add_step_in_loop(token);
  const std::optional<bool> accepted = loops ? true : run_on_tier(host, step);
  if (accepted == true) add_tier_step(token), ++debt_->tokens;
  return accepted;
}

void Matcher::add_tier_step(Token token) {
  // Should this fail for lack of memory, the parse is a step ahead, and must be replayed.
  const uint64_t epoch = std::exchange(tier_epoch_, 0);
  steps_.push_back({token, kNone});
  ++tier_steps_;
  tier_epoch_ = epoch;
}

void Matcher::fill_anew(Id* row, Host& host) {
  if (is_terminated()) return write(Mask{}, true, row);
  const auto [any, missed] = run(host, [&](Turn& turn) {
    const uint64_t misses = turn.automaton().classifier().misses();
    const TokenAutomaton::Allowed& allowed = turn.automaton().allowed(state());
    const bool any = !allowed.mask.is_empty() || allowed.may_end;
    if (any) write(allowed.mask, allowed.may_end, row);
    return std::pair(any, turn.automaton().classifier().misses() != misses);
  });
  ++(missed ? compiled_->stats.misses : compiled_->stats.hits);
  if (!any) {
    throw MatcherError("after " + std::to_string(steps_.size()) +
                       " tokens, no token of this vocabulary can continue the text");
  }
}

bool Matcher::accept_anew(Token token, Host& host) {
  return !is_terminated() &&
         move(token, run(host, [&](Turn& turn) { return turn.automaton().next(state(), token); }));
}

bool Matcher::accept_end(Token token, Host& host) {
  const bool complete = is_complete(host) ||
                        (compiled_->grammar().has_tokens() && ask(host, [&](auto& cursor) {
                           return cursor.advance(reference_to(token)) > kReferenceDigits && cursor.may_end();
                         }));
  ends_ += complete;
  return complete;
}

size_t Matcher::read(std::string_view bytes, bool commit, Host& host) {
  if (is_terminated()) return 0;
  const auto read_with = [&](Turn& turn, auto& cursor) {
    return read_pieces(cursor, bytes, [&, before = turn.bytes_in_use()](size_t tokens) {
      check_memory(turn, before);
      allow_step(turn.meter(), limits().step_work - turn.meter().left(), tokens);
    });
  };
  std::optional<size_t> count;
  if (is_on_tier()) {
    count = run_on_tier(host, [&](Turn& turn, tier::Machine& machine) {
      const size_t count = read_with(turn, machine);
      if (commit && count == bytes.size()) machine.commit(limits().text_bytes);
      return count;
    });
    if (commit && count == bytes.size()) texts_.emplace_back(bytes), add_tier_step(kNone);
  }
  if (count) return *count;

  TextState reached = kNone;
  count = run(host, [&](Turn& turn) {
    GeneralCursor cursor{turn.automaton(), state()};
    const size_t count = read_with(turn, cursor);
    return reached = cursor.state, count;
  });
  if (commit && count == bytes.size()) {
    texts_.emplace_back(bytes);
    steps_.push_back({kNone, reached});
    ++general_steps_;
  }
  return *count;
}

void Matcher::rollback(size_t count) {
  const size_t ends = std::min(count, ends_);
  ends_ -= ends;
  for (count -= ends; count > 0; --count) {
    if (steps_.back().token == kNone) texts_.pop_back();
    steps_.pop_back();
  }
  general_steps_ = std::min(general_steps_, steps_.size());
  if (tier_steps_ == kNoTier) return;
  tier_steps_ = std::min(tier_steps_, steps_.size());
  parse_.roll_back_to(tier_steps_);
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
  if (is_on_tier() && parse_.allowed.is_known) return parse_.allowed.may_end;
  if (const TokenAutomaton::Allowed* known = known_allowed()) return known->may_end;
  return is_terminated() || ask(host, [](auto& cursor) { return cursor.may_end(); });
}

ByteSet Matcher::next_bytes(Host& host) {
  return is_terminated() ? ByteSet{} : ask(host, [](auto& cursor) { return cursor.next_bytes(); });
}

std::string Matcher::forced_bytes(Host& host) {
  constexpr size_t kMaxForced = 4096;  // `a{1000000000}` dictates more than anyone can use at once.
  if (is_terminated()) return {};
  return ask(host, [](auto& cursor) {
    std::string forced;
    while (forced.size() < kMaxForced && !cursor.may_end()) {
      const ByteSet bytes = cursor.next_bytes();
      if (bytes.count() != 1) break;
      bytes.for_each([&](unsigned byte) { forced += char(byte); });
      if (cursor.advance(std::string_view(&forced.back(), 1)) == 0) break;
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
  if (is_terminated()) return "ended\n";
  const auto on_tier = [&](Turn&, tier::Machine& machine) {
    return ost::describe(compiled_->grammar(), machine);
  };
  if (const auto text = is_on_tier() ? run_on_tier(host, on_tier) : std::nullopt) return *text;
  return run(host, [&](Turn& turn) { return ost::describe(turn.automaton(), state()); });
}

}  // namespace ost
