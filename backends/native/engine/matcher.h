// One sequence in one grammar. See engine.h for the locking, and for why it keeps its tokens.
#pragma once

#include "engine.h"

namespace ost {

class Matcher {
 public:
  explicit Matcher(std::shared_ptr<Compiled> compiled)
      : compiled_(std::move(compiled)), vocabulary_(&compiled_->engine().vocabulary()) {}

  const Vocabulary& vocabulary() const { return *vocabulary_; }

  // Writes the first `vocabulary().words()` words of the row.
  void fill(Id* row, Host& host) {
    const Places::Allowed* known =
        is_current() && !is_terminated() ? &places().known_allowed(place()) : nullptr;
    if (!known || !known->is_known || known->mask.is_empty()) return fill_anew(row, host);
    ++compiled_->stats.hits;
    write(*known, row);
  }
  bool accept(Token token, Host& host) {
    const Place next = is_current() && !is_terminated() ? places().known_next(place(), token) : kNone;
    if (next == kNone) return accept_anew(token, host);
    if (next != Places::kNowhere) steps_.push_back({token, next});
    return next != Places::kNowhere;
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

 private:
  struct Step {
    Token token;  // kNone for the next of `texts_`.
    Place place;  // Valid in `epoch_`.
  };

  bool is_current() const { return epoch_ == compiled_->epoch(); }
  Places& places() const { return compiled_->tables()->places; }
  Place place() const { return steps_.empty() ? Places::kStart : steps_.back().place; }
  void write(const Places::Allowed& allowed, Id* row) const {
    allowed.mask.write(row, vocabulary_->words());
    for (size_t i = 0; allowed.may_end && i < vocabulary_->eos().size(); ++i)
      set_bit(row, vocabulary_->eos()[i]);
  }
  void fill_anew(Id* row, Host& host);
  bool accept_anew(Token token, Host& host);
  template <class Operation>
  auto run(Host& host, Operation operation);
  void replay(Tables& tables, Host& host);
  std::pair<Place, size_t> read_pieces(Tables& tables, Place place, std::string_view bytes,
                                       size_t bytes_before, Host& host);
  void next_step(const Tables& tables, size_t bytes_before, Host& host);
  size_t bytes_in_use(const Tables& tables) const;

  std::shared_ptr<Compiled> compiled_;
  const Vocabulary* vocabulary_;
  std::vector<Step> steps_;
  std::vector<std::string> texts_;
  size_t ends_ = 0;  // End-of-sequence tokens after the steps.
  uint64_t epoch_ = 0;
  // Work beyond the mean that a step may take. It counts against the next steps until it is paid off.
  uint64_t debt_ = 0;
  size_t steps_at_debt_ = 0;
};

}  // namespace ost
