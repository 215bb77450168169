// One grammar's turn at its tables and its lexicon, for an operation that may have to learn something.
//
// A turn holds both claims, watches the meter, and afterwards counts the memory. An operation can be stopped
// and run again from its start, so it must leave its results alone until it returns.
#pragma once

#include "api/engine.h"

namespace ost {

class Turn final : Observer {
 public:
  // Returns `operation(turn)`, with the host's lock held again. By then the tables may be gone. If they
  // have to be built first, that may take `build_work`.
  template <class Operation>
  static auto run(CompiledGrammar& grammar, uint64_t build_work, Host& host, Operation operation);

  TokenAutomaton& automaton() { return tables_->automaton; }
  Completer& completer() { return tables_->completer; }
  Meter& meter() { return lexicon_->meter; }
  size_t bytes_in_use() const { return tables_->bytes() + lexicon_->bytes(); }
  // For bytes that a text cannot go on without.
  void count_as_needed(size_t bytes) { needed_bytes_ += bytes; }

 private:
  struct Crowded {};

  Turn(CompiledGrammar& grammar, Host& host) : grammar_(grammar), engine_(grammar.engine()), host_(host) {}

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
  size_t lexicon_bytes_ = 0, needed_bytes_ = 0;
};

template <class Operation>
auto Turn::run(CompiledGrammar& grammar, uint64_t build_work, Host& host, Operation operation) {
  for (;;) {
    grammar.wait_for_claim(host);
    Turn turn(grammar, host);
    try {
      turn.begin(build_work);
      auto result = operation(turn);
      turn.finish();
      return result;
    } catch (Crowded) {
      turn.fail();
      grammar.has_own_lexicon_ = true;
    } catch (const std::bad_alloc&) {
      // The only error that can strike between two charges.
      const std::shared_ptr<ClaimedLexicon> lexicon = turn.lexicon_;
      turn.fail();
      if (lexicon) lexicon->claim.abandon();
      throw;
    } catch (const std::exception&) {
      turn.fail();
      throw;
    }
  }
}

}  // namespace ost
