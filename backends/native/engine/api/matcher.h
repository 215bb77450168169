// One sequence in one grammar.
//
// It keeps its tokens, and what they mean to each of two engines: a parse for the JSON tier, and a text state
// after each token for the general engine. Either may be behind, or stale because the tables were dropped.
// Then its next `Turn` begins by replaying the tokens that it lacks.
//
// If the grammar has a program, each call goes to the tier first. Where the tier gives up, the general engine
// catches up and answers. If that call was to accept something, the tier stays behind, and the text is with
// the general engine until it is rolled back. That engine alone finds completions and names what is expected.
//
// A step whose move and mask the general engine knows is two look-ups, inline below, and takes no turn.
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
        tier_steps_(compiled_->program() ? 0 : kNoTier),
        epoch_(!compiled_->program() && compiled_->tables() ? compiled_->epoch() : 0) {}

  const Vocabulary& vocabulary() const { return *vocabulary_; }
  // Call this before anything below, and before copying the matcher.
  void wait(Host& host) const { compiled_->wait(host); }

  // Writes the first `vocabulary().mask_words()` words of the row.
  void fill(Id* row, Host& host) {
    if (is_on_tier() && fill_on_tier(row, host)) return;
    const TokenAutomaton::Allowed* known = known_allowed();
    if (!known || (known->mask.is_empty() && !known->may_end)) return fill_anew(row, host);
    ++compiled_->stats.hits;
    write(known->mask, known->may_end, row);
  }
  bool accept(Token token, Host& host) {
    if (vocabulary_->is_eos(token)) return accept_end(token, host);
    if (is_on_tier()) {
      if (const std::optional<bool> accepted = accept_on_tier(token, host)) return *accepted;
    }
    const TextState next = is_current() && !is_terminated() ? automaton().known_next(state(), token) : kNone;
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
    TextState state;  // Valid in `epoch_`, for the first `general_steps_`.
  };
  struct Debt {
    uint64_t work = 0;
    uint64_t tokens = 0;  // Accepted since the last payment.
  };

  static constexpr size_t kNoTier = SIZE_MAX;

  bool is_on_tier() const { return tier_steps_ == steps_.size() && !is_terminated(); }
  // Whether the general engine is up to date.
  bool is_current() const { return epoch_ == compiled_->epoch() && general_steps_ == steps_.size(); }
  const Limits& limits() const { return compiled_->engine().limits(); }
  TokenAutomaton& automaton() const { return compiled_->tables()->general().automaton; }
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
    ++general_steps_;
    ++debt_->tokens;
    return true;
  }
  void write(const auto& mask, bool may_end, Id* row) const {
    mask.write(row, vocabulary_->mask_words());
    for (size_t i = 0; may_end && i < vocabulary_->eos().size(); ++i) set_bit(row, vocabulary_->eos()[i]);
  }
  void fill_anew(Id* row, Host& host);
  bool accept_anew(Token token, Host& host);
  bool accept_end(Token token, Host& host);
  bool fill_on_tier(Id* row, Host& host);
  std::optional<bool> accept_on_tier(Token token, Host& host);
  template <bool kOnTier = false, class Operation>
  auto run(Host& host, Operation operation);
  template <class Operation>
  auto run_on_tier(Host& host, Operation operation);
  template <class Operation>
  auto ask(Host& host, Operation operation);
  void add_tier_step(Token token);
  void replay_on_tier(Turn& turn);
  void allow_step(Meter& meter, uint64_t debt, uint64_t tokens) const;
  void replay(Turn& turn);
  void check_memory(const Turn& turn, size_t bytes_before) const;

  std::shared_ptr<CompiledGrammar> compiled_;
  const Vocabulary* vocabulary_;
  std::vector<Step> steps_;
  std::vector<std::string> texts_;
  size_t ends_ = 0;  // End-of-sequence tokens after the steps.
  tier::Parse parse_;
  size_t tier_steps_, general_steps_ = 0;  // How many of the steps each engine has taken.
  uint64_t tier_epoch_ = 0, epoch_;
  std::shared_ptr<Debt> debt_ = std::make_shared<Debt>();
};

}  // namespace ost
