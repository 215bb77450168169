// Owns what is learnt about one vocabulary and its grammars, and keeps it within one byte budget.
//
// All that the engine learns lies in tables that only grow: a lexicon, and the tables of each grammar in
// use. Nothing needs them to survive. A grammar keeps its nodes, and a matcher its tokens, which it replays
// when it finds that its tables are gone. So the cure for every trouble is to drop whole tables:
// - An error drops the tables of its own grammar. The lexicon stays consistent (see lexicon.h).
// - Over budget, a grammar that holds half of it goes first, then the least recently used.
// - Grammars start on the shared lexicon, which serves one at a time. A grammar that *crowds* it, by keeping
//   others waiting or by filling it, is stopped and starts again on a lexicon of its own. See turn.h.
//
// A grammar with JSON in it has a program for the JSON tier. Its tables are then next to nothing, unless a
// text is handed over to the general engine, whose tables are built at that moment.
//
// Locking (see host.h): a grammar's claim covers its tables and its matchers, and is taken before the claim
// on its lexicon. A step that is known takes neither: it only needs the grammar to be unclaimed.
#pragma once

#include <list>

#include "api/host.h"
#include "json_tier/machine.h"
#include "mask/completion.h"

namespace ost {

// See outlines_structured/limits.py.
struct Limits {
  uint64_t compile_work, step_work, mean_step_work, cache_bytes, text_bytes;
};

struct ClaimedLexicon : Lexicon {
  using Lexicon::Lexicon;
  size_t bytes() const { return Lexicon::bytes() + tier.bytes(); }

  tier::Shared tier{*this};
  Claim claim;
  // Its size when a turn last counted that, and the work that has been done on it since. See turn.h.
  size_t counted_bytes = 0;
  uint64_t uncounted_work = 0;
};

// Each of its two parts is built when it is first used.
class Tables {
 public:
  struct General {
    General(const Grammar& grammar, Lexicon& lexicon) : automaton(grammar, lexicon) {}

    TokenAutomaton automaton;
    Completer completer{automaton};
  };

  Tables(const Grammar& grammar, std::shared_ptr<ClaimedLexicon> on)
      : lexicon(std::move(on)), grammar_(grammar) {}

  General& general() {
    if (!general_) general_ = std::make_unique<General>(grammar_, *lexicon);
    return *general_;
  }
  tier::Tables& tier(const tier::Program& program) {
    if (!tier_) tier_.emplace(grammar_, program, lexicon->tier);
    return *tier_;
  }
  // Without the lexicon.
  size_t bytes() const;

  const std::shared_ptr<ClaimedLexicon> lexicon;

 private:
  const Grammar& grammar_;
  std::optional<tier::Tables> tier_;
  std::unique_ptr<General> general_;
};

class CompiledGrammar;

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  Engine(Vocabulary vocabulary, Limits limits);

  // These two never change, and need no lock.
  const Vocabulary& vocabulary() const { return vocabulary_; }
  const Limits& limits() const { return limits_; }
  size_t shared_bytes() const { return shared_bytes_; }

  // Null if the grammar has no sentence that the vocabulary can write. `work` is what is left of
  // `Limits::compile_work`.
  std::unique_ptr<CompiledGrammar> compile(Grammar grammar, uint64_t work, Host& host);

  // Tests turn it off, to hold the tier to the general engine. It applies to the grammars compiled after.
  bool uses_tier = true;

 private:
  friend class CompiledGrammar;
  friend class Turn;

  size_t budget() const;
  void trim(Host& host);
  void retire_shared(Host& host);

  const Vocabulary vocabulary_;
  const Limits limits_;
  std::shared_ptr<ClaimedLexicon> shared_;
  std::list<CompiledGrammar*> in_use_;  // Those with tables, the most recent first.
  size_t shared_bytes_ = 0;
  size_t table_bytes_ = 0, needed_bytes_ = 0;  // Sums over `in_use_`.
};

class CompiledGrammar {
 public:
  struct Stats {
    uint64_t hits = 0, misses = 0, evictions = 0;
  };

  // The grammar must be analysed and productive.
  CompiledGrammar(std::shared_ptr<Engine> engine, Grammar grammar)
      : engine_(std::move(engine)), grammar_(std::move(grammar)) {}
  ~CompiledGrammar() { detach_tables(); }

  Engine& engine() const { return *engine_; }
  const Grammar& grammar() const { return grammar_; }
  // Null unless it runs on the JSON tier.
  const tier::Program* program() const { return program_.get(); }
  // Changes whenever the tables are dropped.
  uint64_t epoch() const { return epoch_; }
  Tables* tables() const { return tables_.get(); }
  // The tables, and the lexicon if it is the grammar's own.
  size_t bytes() const { return bytes_; }

  // Returns once no other thread is working on this grammar.
  void wait(Host& host) {
    if (!claim_.is_free()) wait_for_claim(host);
  }
  void drop_tables(Host& host);

  Stats stats;
  uint64_t hand_overs = 0;  // The calls on which the tier gave up.

 private:
  friend class Engine;
  friend class Turn;

  void wait_for_claim(Host& host);
  void evict(Host& host);
  void attach_tables(std::shared_ptr<Tables> tables);
  std::shared_ptr<Tables> detach_tables();

  std::shared_ptr<Engine> engine_;
  const Grammar grammar_;
  std::unique_ptr<const tier::Program> program_;
  Claim claim_;
  std::shared_ptr<Tables> tables_;
  std::list<CompiledGrammar*>::iterator position_;
  uint64_t epoch_ = 1;
  size_t bytes_ = 0;
  size_t needed_bytes_ = 0;  // What replays have rebuilt, so that dropping it again would gain nothing.
  // How it has used the shared lexicon. See Turn::checkpoint.
  bool has_own_lexicon_ = false;
  uint32_t slices_in_the_way_ = 0;
  size_t shared_growth_ = 0;
};

}  // namespace ost
