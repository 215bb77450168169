#include "matcher.h"

namespace ost {

size_t Matcher::bytes_in_use(const Tables& tables) const {
  return tables.bytes() + compiled_->engine().lexicon_bytes();
}

// Between the steps of a long operation, which nothing can be dropped in the middle of.
void Matcher::next_step(const Tables& tables, size_t bytes_before, Host& host) {
  Engine& engine = compiled_->engine();
  if (bytes_in_use(tables) > bytes_before + engine.limits().text_bytes) {
    throw LimitError("the text needs more memory than Limits.text_bytes allows; raise the limit");
  }
  engine.begin_step(host);
}

// In pieces, since the limit on work is meant for a token. Returns where it got to, and how many bytes fit.
std::pair<Place, size_t> Matcher::read_pieces(Tables& tables, Place place, std::string_view bytes,
                                              size_t bytes_before, Host& host) {
  constexpr size_t kPiece = 16;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    const std::string_view piece = bytes.substr(at, kPiece);
    const auto [reached, count] = tables.places.read(place, piece);
    if (count < piece.size()) return {reached, at + count};
    place = reached;
    next_step(tables, bytes_before, host);
  }
  return {place, bytes.size()};
}

void Matcher::replay(Tables& tables, Host& host) {
  const size_t before = steps_.empty() ? 0 : bytes_in_use(tables);
  Place place = Places::kStart;
  auto text = texts_.begin();
  for (Step& step : steps_) {
    place = step.token == kNone ? read_pieces(tables, place, *text++, before, host).first
                                : tables.places.next(place, step.token);
    step.place = place;
    next_step(tables, before, host);
  }
  if (!steps_.empty()) compiled_->engine().count_as_needed(bytes_in_use(tables) - before);
  epoch_ = compiled_->epoch();
}

template <class Operation>
auto Matcher::run(Host& host, Operation operation) {
  Engine& engine = compiled_->engine();
  try {
    auto result = engine.run(*compiled_, host, [&](Tables& tables) {
      if (!is_current()) replay(tables, host);
      const uint64_t steps = std::max(steps_.size(), steps_at_debt_ + 1) - steps_at_debt_;
      const uint64_t mean = engine.limits().mean_step_work;
      engine.begin_step(host, mean > debt_ / steps ? 0 : debt_ - mean * steps);
      debt_ = 0;  // An error clears it.
      auto outcome = operation(tables);
      debt_ = engine.work_done();
      steps_at_debt_ = steps_.size();
      return outcome;
    });
    engine.trim();
    return result;
  } catch (const LimitError& error) {
    throw MatcherError("after " + std::to_string(steps_.size()) + " tokens: " + error.what());
  }
}

void Matcher::fill_anew(Id* row, Host& host) {
  if (is_terminated()) return write({.mask = {}, .may_end = true}, row);
  const bool any = run(host, [&](Tables& tables) {
    const uint64_t misses = tables.places.classifier().misses();
    const Places::Allowed& allowed = tables.places.allowed(place());
    ++(tables.places.classifier().misses() == misses ? compiled_->stats.hits : compiled_->stats.misses);
    if (allowed.mask.is_empty() && (!allowed.may_end || vocabulary_->eos().empty())) return false;
    write(allowed, row);
    return true;
  });
  if (!any) {
    throw MatcherError("after " + std::to_string(steps_.size()) +
                       " tokens, no token of this vocabulary can continue the text");
  }
}

bool Matcher::accept_anew(Token token, Host& host) {
  if (vocabulary_->is_eos(token)) {
    const bool complete = is_complete(host);
    ends_ += complete;
    return complete;
  }
  return !is_terminated() && run(host, [&](Tables& tables) {
    const Place next = tables.places.next(place(), token);
    if (next != Places::kNowhere) steps_.push_back({token, next});
    return next != Places::kNowhere;
  });
}

size_t Matcher::read(std::string_view bytes, bool commit, Host& host) {
  if (is_terminated()) return 0;
  return run(host, [&](Tables& tables) {
    const auto [reached, count] = read_pieces(tables, place(), bytes, bytes_in_use(tables), host);
    if (commit && count == bytes.size()) {
      texts_.emplace_back(bytes);
      steps_.push_back({kNone, reached});
    }
    return count;
  });
}

void Matcher::rollback(size_t count) {
  const size_t ends = std::min(count, ends_);
  ends_ -= ends;
  for (count -= ends; count > 0; --count) {
    if (steps_.back().token == kNone) texts_.pop_back();
    steps_.pop_back();
  }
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
  return is_terminated() || run(host, [&](Tables& tables) { return tables.places.may_end(place()); });
}

ByteSet Matcher::next_bytes(Host& host) {
  return is_terminated() ? ByteSet{}
                         : run(host, [&](Tables& tables) { return tables.places.next_bytes(place()); });
}

std::string Matcher::forced_bytes(Host& host) {
  constexpr size_t kMaxForced = 4096;  // `a{1000000000}` dictates more than anyone can use at once.
  if (is_terminated()) return {};
  return run(host, [&](Tables& tables) {
    std::string forced;
    for (Place at = place(); forced.size() < kMaxForced && !tables.places.may_end(at);) {
      const ByteSet bytes = tables.places.next_bytes(at);
      if (bytes.count() != 1) break;
      bytes.for_each([&](unsigned byte) { forced += char(byte); });
      at = tables.places.read(at, {&forced.back(), 1}).first;
    }
    return forced;
  });
}

std::vector<std::string> Matcher::expected(Host& host) {
  std::vector<std::string> names;
  if (is_terminated()) return names;
  for (Node terminal : run(host, [&](Tables& tables) { return tables.places.expected(place()); })) {
    if (std::string name = compiled_->grammar().name(terminal); !name.empty())
      names.push_back(std::move(name));
  }
  sort_unique(names);
  return names;
}

std::string Matcher::completion(Host& host) {
  return is_terminated() ? "" : run(host, [&](Tables& tables) { return tables.completer.complete(place()); });
}

}  // namespace ost
