// One grammar's turn at its tables and its lexicon, for an operation that may have to learn something.
//
// A turn holds both claims, watches the meter, and afterwards counts the memory. An operation can be stopped
// and run again from its start, so it must leave its results alone until it returns.
//
// A step of the JSON tier costs less than all that bookkeeping, so its turns begin *brief*. Up to the meter's
// first checkpoint no other thread can run, so a brief turn takes the claims only then. And it leaves the
// counting of memory to the turn that brings the work since the last count to kWorkBetweenCounts.
#pragma once

#include "api/engine.h"

namespace ost {

class Turn final : Observer {
 public:
  // Returns `operation(turn)`, with the host's lock held again. By then the tables may be gone. If they
  // have to be built first, that may take `build_work`.
  template <bool kIsBrief = false, class Operation>
  static auto run(CompiledGrammar& grammar, uint64_t build_work, Host& host, Operation operation);

  TokenAutomaton& automaton() { return tables().general().automaton; }
  Completer& completer() { return tables().general().completer; }
  tier::Machine machine(tier::Parse& parse) {
    const tier::Program& program = *grammar_.program();
    return {program, tables().tier(program), tables().lexicon->tier, parse};
  }
  Meter& meter() { return tables().lexicon->meter; }
  size_t bytes_in_use() const { return tables().bytes() + tables().lexicon->bytes(); }
  // For bytes that a text cannot go on without.
  void count_as_needed(size_t bytes) { needed_bytes_ += bytes; }

 private:
  static constexpr uint64_t kWorkBetweenCounts = 2000;
  struct Crowded {};

  Turn(CompiledGrammar& grammar, Host& host) : grammar_(grammar), engine_(grammar.engine()), host_(host) {}

  Tables& tables() const { return brief_tables_ ? *brief_tables_ : *tables_; }
  // False if it must be a whole turn.
  bool begin_briefly() {
    Tables* tables = grammar_.tables();
    if (!tables || !grammar_.claim_.is_open() || !tables->lexicon->claim.is_open()) return false;
    brief_tables_ = tables;
    meter().begin(this);
    return true;
  }
  bool finish_briefly() {
    return brief_tables_ && (tables().lexicon->uncounted_work += meter().spent()) < kWorkBetweenCounts;
  }
  void take_claims_if_brief();
  void begin(uint64_t build_work);
  void claim_lexicon();
  void checkpoint() override;
  void count_growth();
  void count_waiting();
  void release();
  void finish();
  void fail();

  CompiledGrammar& grammar_;
  Engine& engine_;
  Host& host_;
  // In the child of a fork these are never destroyed, so half-written tables are never freed.
  std::shared_ptr<ClaimedLexicon> lexicon_;
  std::shared_ptr<Tables> tables_;
  Tables* brief_tables_ = nullptr;  // In place of those two, while the turn is brief.
  size_t needed_bytes_ = 0;
};

template <bool kIsBrief, class Operation>
auto Turn::run(CompiledGrammar& grammar, uint64_t build_work, Host& host, Operation operation) {
  for (;;) {
    Turn turn(grammar, host);
    const bool is_brief = kIsBrief && turn.begin_briefly();
    if (!is_brief) grammar.wait_for_claim(host);
    try {
      if (!is_brief) turn.begin(build_work);
      auto result = operation(turn);
      if (!turn.finish_briefly()) turn.finish();
      return result;
    } catch (Crowded) {
      turn.fail();
      grammar.has_own_lexicon_ = true;
    } catch (const std::bad_alloc&) {
      // The only error that can strike between two charges.
      turn.fail();
      if (turn.lexicon_) turn.lexicon_->claim.abandon();
      throw;
    } catch (const std::exception&) {
      turn.fail();
      throw;
    }
  }
}

}  // namespace ost
