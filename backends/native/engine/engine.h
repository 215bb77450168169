// Owns the caches of one vocabulary and its grammars, and keeps them within one byte budget.
//
// All that the engine learns lies in tables that only grow: one lexicon for the vocabulary, and one
// set for each grammar in use. Over budget, it drops whole tables, the least recently used grammar's
// first and the lexicon last. Nothing needs them to survive: a grammar keeps its nodes, and a matcher
// its tokens, which it replays when it finds that its tables are gone. An exception drops the tables too,
// so no code has to leave them consistent halfway through.
//
// Locking: one mutex guards every engine, compiled grammar and matcher. Callers hold it, except where
// a comment says otherwise. Whoever holds it never waits for anything else.
#pragma once

#include <list>
#include <mutex>

#include "completion.h"

namespace ost {

std::mutex& engine_mutex();

// See outlines_structured/limits.py.
struct Limits {
  uint64_t compile_work, step_work, mean_step_work, cache_bytes, text_bytes;
};

struct Tables {
  Tables(const Grammar& grammar, Lexicon& lexicon, const Snapshot* snapshot, Work& work)
      : places(grammar, lexicon, snapshot, work), completer(places) {}
  size_t bytes() const { return sizeof(Tables) + places.bytes() + completer.bytes(); }

  Places places;
  Completer completer;
};

class Compiled;

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  // Needs no lock, and nor do the next two.
  Engine(Vocabulary vocabulary, Limits limits) : vocabulary_(std::move(vocabulary)), limits_(limits) {}
  const Vocabulary& vocabulary() const { return vocabulary_; }
  const Limits& limits() const { return limits_; }

  // Runs `operation(tables)` under the limit for one step. The tables stay until `trim` is called.
  template <class Operation>
  auto run(Compiled& compiled, Host& host, Operation operation);
  void trim();
  // Starts the meter again, for the next step of a long operation.
  void begin_step(Host& host, uint64_t debt = 0) {
    work_.begin(limits_.step_work - debt, debt > limits_.step_work / 4 ? "mean_step_work" : "step_work",
                &host);
  }
  // What this step has used, its debt included.
  uint64_t work_done() const { return limits_.step_work - work_.left(); }
  // Bytes that a replay has just rebuilt, so dropping them again would gain nothing.
  void count_as_needed(size_t bytes) { needed_bytes_ += bytes; }
  size_t lexicon_bytes() const { return lexicon_ ? lexicon_->bytes() : 0; }

 private:
  friend class Compiled;

  Tables& tables_of(Compiled& compiled, Host& host);
  void account(Compiled& compiled);
  void drop(Compiled& compiled);
  void drop_all();

  const Vocabulary vocabulary_;
  const Limits limits_;
  Work work_;
  std::unique_ptr<Lexicon> lexicon_;
  std::list<Compiled*> in_use_;  // Those with tables, the most recent first.
  size_t table_bytes_ = 0, needed_bytes_ = 0;
};

class Compiled : public std::enable_shared_from_this<Compiled> {
 public:
  struct Stats {
    uint64_t hits = 0, misses = 0, evictions = 0;
  };

  // Needs no lock. The grammar must be analysed and productive.
  Compiled(std::shared_ptr<Engine> engine, Grammar grammar)
      : engine_(std::move(engine)), grammar_(std::move(grammar)) {}
  // Takes the lock.
  ~Compiled();

  Engine& engine() const { return *engine_; }
  const Grammar& grammar() const { return grammar_; }
  // Changes whenever the tables are dropped.
  uint64_t epoch() const { return epoch_; }
  Tables* tables() const { return tables_.get(); }
  size_t bytes() const { return bytes_; }

  // Null unless it was precomputed. Setting it drops the tables.
  const std::shared_ptr<const Snapshot>& snapshot() const { return snapshot_; }
  void set_snapshot(std::shared_ptr<const Snapshot> snapshot) {
    engine_->drop(*this);
    snapshot_ = std::move(snapshot);
  }

  Stats stats;

 private:
  friend class Engine;

  std::shared_ptr<Engine> engine_;
  const Grammar grammar_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::unique_ptr<Tables> tables_;
  std::list<Compiled*>::iterator position_;
  size_t bytes_ = 0;
  uint64_t epoch_ = 1;
};

template <class Operation>
auto Engine::run(Compiled& compiled, Host& host, Operation operation) {
  try {
    Tables& tables = tables_of(compiled, host);
    begin_step(host);
    auto result = operation(tables);
    account(compiled);
    return result;
  } catch (...) {
    drop_all();
    throw;
  }
}

}  // namespace ost
