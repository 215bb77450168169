#include "engine.h"

#include <pthread.h>

namespace ost {

std::mutex& engine_mutex() {
  // Never destroyed, since objects can outlive static destructors. A fork waits for it, so that the
  // child gets whole tables and a free lock.
  static std::mutex* const mutex = [] {
    const auto unlock = [] { engine_mutex().unlock(); };
    pthread_atfork([] { engine_mutex().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

Tables& Engine::tables_of(Compiled& compiled, Host& host) {
  if (compiled.tables_) {
    in_use_.splice(in_use_.begin(), in_use_, compiled.position_);
    return *compiled.tables_;
  }
  work_.begin(limits_.compile_work, "compile_work", &host);
  if (!lexicon_) lexicon_ = std::make_unique<Lexicon>(vocabulary_, work_);
  auto tables = std::make_unique<Tables>(compiled.grammar_, *lexicon_, compiled.snapshot_.get(), work_);
  compiled.position_ = in_use_.insert(in_use_.begin(), &compiled);
  return *(compiled.tables_ = std::move(tables));
}

void Engine::account(Compiled& compiled) {
  const size_t bytes = compiled.tables_->bytes();
  table_bytes_ += bytes - compiled.bytes_;
  compiled.bytes_ = bytes;
}

void Engine::trim() {
  // If the live texts alone need more than the budget, dropping at every step would take quadratic time.
  // Twice their need leaves room for every table to double once.
  const size_t budget =
      limits_.cache_bytes == 0 ? 0 : std::max<size_t>(limits_.cache_bytes, 2 * needed_bytes_);
  const size_t shared = lexicon_bytes();
  if (shared + table_bytes_ <= budget) return;
  needed_bytes_ = 0;
  const size_t target = limits_.cache_bytes / 4 * 3;
  if (shared > limits_.cache_bytes / 2) return drop_all();
  while (shared + table_bytes_ > target) {
    ++in_use_.back()->stats.evictions;
    drop(*in_use_.back());
  }
}

void Engine::drop(Compiled& compiled) {
  if (!compiled.tables_) return;
  in_use_.erase(compiled.position_);
  compiled.tables_.reset();
  table_bytes_ -= compiled.bytes_;
  compiled.bytes_ = 0;
  ++compiled.epoch_;
}

void Engine::drop_all() {
  while (!in_use_.empty()) {
    ++in_use_.back()->stats.evictions;
    drop(*in_use_.back());
  }
  lexicon_.reset();
  needed_bytes_ = 0;
}

Compiled::~Compiled() {
  const std::lock_guard lock(engine_mutex());
  engine_->drop(*this);
}

}  // namespace ost
