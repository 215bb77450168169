// One sequence in one grammar.
//
// It keeps each token with the text state that it led to. A step whose move and mask are in the tables is
// two look-ups, inline below. Any other takes a `Turn`. If the tables were dropped meanwhile, the text
// states are stale, and the turn begins by replaying the tokens.
//
// The limit on mean work is kept as a *debt*: each step adds the work that it took, each token pays off
// `Limits::mean_step_work`, and a step may take only what the debt leaves of `Limits::step_work`. A matcher
// and its forks have one debt, since what one of them has worked out is free for the others.
#pragma once

#include "api/turn.h"

namespace ost {

class Matcher {
 public:
  explicit Matcher(std::shared_ptr<CompiledGrammar> compiled)
      : compiled_(std::move(compiled)),
        vocabulary_(&compiled_->engine().vocabulary()),
        epoch_(compiled_->tables() ? compiled_->epoch() : 0) {}

  const Vocabulary& vocabulary() const { return *vocabulary_; }
  // Call this before anything below, and before copying the matcher.
  void wait(Host& host) const { compiled_->wait(host); }

  // Writes the first `vocabulary().mask_words()` words of the row.
  void fill(Id* row, Host& host) {
    const TokenAutomaton::Allowed* known = known_allowed();
    if (!known || (known->mask.is_empty() && !known->may_end)) return fill_anew(row, host);
    ++compiled_->stats.hits;
    write(*known, row);
  }
  bool accept(Token token, Host& host) {
    const TextState next = is_current() && !is_terminated() && !vocabulary_->is_eos(token)
                               ? automaton().known_next(state(), token)
                               : kNone;
    return next == kNone ? accept_anew(token, host) : move(token, next);
  }
  // How many of the bytes fit. If all do and `commit` is set, they are accepted as one step.
  size_t read(std::string_view bytes, bool commit, Host& host);
  void rollback(size_t count);
  size_t step_count() const { return steps_.size() + ends_; }
  // Up to `count` of the last tokens.
  std::vector<Token> last_tokens(size_t count) const;

  bool is_terminated() const { return ends_ > 0; }
  bool is_complete(Host& host);
  ByteSet next_bytes(Host& host);
  std::string forced_bytes(Host& host);
  std::vector<std::string> expected(Host& host);
  std::string completion(Host& host);
  // See describe.h.
  std::string describe(Host& host);

 private:
  struct Step {
    Token token;      // kNone for the next of `texts_`.
    TextState state;  // Valid in `epoch_`.
  };
  struct Debt {
    uint64_t work = 0;
    uint64_t tokens = 0;  // Accepted since the last payment.
  };

  bool is_current() const { return epoch_ == compiled_->epoch(); }
  const Limits& limits() const { return compiled_->engine().limits(); }
  TokenAutomaton& automaton() const { return compiled_->tables()->automaton; }
  TextState state() const { return steps_.empty() ? TokenAutomaton::kStart : steps_.back().state; }
  // Null if the mask would have to be worked out.
  const TokenAutomaton::Allowed* known_allowed() const {
    if (!is_current() || is_terminated()) return nullptr;
    const TokenAutomaton::Allowed& allowed = automaton().known_allowed(state());
    return allowed.is_known ? &allowed : nullptr;
  }
  bool move(Token token, TextState next) {
    if (next == TokenAutomaton::kDead) return false;
    steps_.push_back({token, next});
    ++debt_->tokens;
    return true;
  }
  void write(const TokenAutomaton::Allowed& allowed, Id* row) const {
    allowed.mask.write(row, vocabulary_->mask_words());
    for (size_t i = 0; allowed.may_end && i < vocabulary_->eos().size(); ++i)
      set_bit(row, vocabulary_->eos()[i]);
  }
  void fill_anew(Id* row, Host& host);
  bool accept_anew(Token token, Host& host);
  template <class Operation>
  auto run(Host& host, Operation operation);
  void allow_step(Meter& meter, uint64_t debt, uint64_t tokens) const;
  void replay(Turn& turn);
  void check_memory(const Turn& turn, size_t bytes_before) const;

  std::shared_ptr<CompiledGrammar> compiled_;
  const Vocabulary* vocabulary_;
  std::vector<Step> steps_;
  std::vector<std::string> texts_;
  size_t ends_ = 0;  // End-of-sequence tokens after the steps.
  uint64_t epoch_;
  std::shared_ptr<Debt> debt_ = std::make_shared<Debt>();
};

}  // namespace ost
