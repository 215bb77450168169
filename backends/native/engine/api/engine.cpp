#include "api/engine.h"

#include <utility>

#include "api/turn.h"

namespace ost {

size_t Tables::bytes() const {
  return sizeof(Tables) + (tier_ ? tier_->bytes() : 0) +
         (general_ ? sizeof(General) + general_->automaton.bytes() + general_->completer.bytes() : 0);
}

Engine::Engine(Vocabulary vocabulary, Limits limits)
    : vocabulary_(std::move(vocabulary)),
      limits_(limits),
      shared_(std::make_shared<ClaimedLexicon>(vocabulary_)) {
  // About what the first few hundred schemas need, if it is a small part of the budget.
  constexpr size_t kFirstBitmaps = 512, kBudgetParts = 32;
  const size_t affordable = limits_.cache_bytes / kBudgetParts / (vocabulary_.mask_words() * sizeof(Id));
  shared_->token_sets.reserve(std::min(kFirstBitmaps, affordable));
  shared_bytes_ = shared_->counted_bytes = shared_->bytes();
}

std::unique_ptr<CompiledGrammar> Engine::compile(Grammar grammar, uint64_t work, Host& host) {
  constexpr Id kManyNodes = 2000;  // Their program is worth letting go of the host's lock.
  const bool may_use_tier = uses_tier;
  Meter meter;
  meter.begin(&host);
  meter.allow(work, "compile_work");
  grammar.analyse(vocabulary_.alphabet(), meter);
  const bool is_productive = grammar.is_productive(grammar.start);
  if (grammar.nodes.size() > kManyNodes) host.checkpoint();
  auto program = is_productive && may_use_tier ? tier::compile_program(grammar, vocabulary_) : nullptr;
  host.resume();
  if (!is_productive) return nullptr;
  auto compiled = std::make_unique<CompiledGrammar>(shared_from_this(), std::move(grammar));
  compiled->program_ = std::move(program);
  if (compiled->program_) return compiled;
  // Building the tables can find the grammar at fault, and that must not wait for the first token.
  Turn::run(*compiled, meter.left(), host,
            [](Turn& turn) { return turn.automaton().next_bytes(TokenAutomaton::kStart); });
  return compiled;
}

// If the live texts alone need more than `cache_bytes`, dropping at every step would take quadratic time.
// Twice their need leaves room for every table to double once.
size_t Engine::budget() const {
  return limits_.cache_bytes == 0 ? 0 : std::max<size_t>(limits_.cache_bytes, 2 * needed_bytes_);
}

void Engine::trim(Host& host) {
  const auto total = [&] { return shared_bytes_ + table_bytes_; };
  if (total() <= budget()) return;
  const auto hog =
      std::ranges::find_if(in_use_, [&](CompiledGrammar* user) { return user->bytes_ > budget() / 2; });
  if (hog != in_use_.end()) {
    if ((*hog)->claim_.is_held()) return;  // It comes here itself when its turn ends.
    (*hog)->evict(host);
    if (total() <= budget()) return;
  }
  if (shared_bytes_ > limits_.cache_bytes / 2) retire_shared(host);
  // Well below the budget, so that the next step does not have to evict again.
  for (auto next = in_use_.end(); next != in_use_.begin() && total() > limits_.cache_bytes / 4 * 3;) {
    CompiledGrammar& oldest = **std::prev(next);
    oldest.claim_.is_held() ? void(--next) : oldest.evict(host);
  }
}

// A grammar that is at work keeps the lexicon alive until its turn ends.
void Engine::retire_shared(Host& host) {
  for (auto next = in_use_.begin(); next != in_use_.end();) {
    CompiledGrammar& user = **next++;
    if (!user.has_own_lexicon_ && !user.claim_.is_held()) user.evict(host);
  }
  host.discard(std::move(shared_), std::exchange(shared_bytes_, 0));
}

void CompiledGrammar::wait_for_claim(Host& host) {
  claim_.wait(host);
  if (!claim_.is_abandoned()) return;
  drop_tables(host);
  claim_.release();
}

// Also counts their memory anew, and makes them the most recently used.
void CompiledGrammar::attach_tables(std::shared_ptr<Tables> tables) {
  std::list<CompiledGrammar*>& in_use = engine_->in_use_;
  if (tables_) {
    in_use.splice(in_use.begin(), in_use, position_);
  } else {
    position_ = in_use.insert(in_use.begin(), this);
  }
  tables_ = std::move(tables);
  const size_t bytes = tables_->bytes() + (has_own_lexicon_ ? tables_->lexicon->bytes() : 0);
  engine_->table_bytes_ += bytes - std::exchange(bytes_, bytes);
}

std::shared_ptr<Tables> CompiledGrammar::detach_tables() {
  ++epoch_;
  if (tables_) engine_->in_use_.erase(position_);
  engine_->table_bytes_ -= std::exchange(bytes_, 0);
  engine_->needed_bytes_ -= std::exchange(needed_bytes_, 0);
  return std::move(tables_);
}

void CompiledGrammar::drop_tables(Host& host) {
  const size_t bytes = bytes_;
  host.discard(detach_tables(), bytes);
}

void CompiledGrammar::evict(Host& host) {
  ++stats.evictions;
  drop_tables(host);
}

}  // namespace ost
