#include "vocabulary/splitter.h"

#include <numeric>

namespace ost {
namespace {

constexpr size_t kMaxMergedEntries = 20000;  // A larger leftover is cheaper to walk where it lies.
// A run after a head is looked for if so many tokens begin with it, and only as far as most of them reach.
constexpr uint32_t kMinRunEntries = 1000, kUsualTokenLength = 16;
constexpr uint32_t kFewRounds = 6;       // More words or digits than a token usually has.
constexpr uint32_t kMinLoopEntries = 6;  // A smaller subtree is walked sooner than it is tested.

}  // namespace

Splitter::Splitter(const Vocabulary& vocabulary, Lexer& lexer, TokenSets& token_sets, Meter& meter)
    : vocabulary_(vocabulary),
      lexer_(lexer),
      token_sets_(token_sets),
      meter_(meter),
      tries_{&vocabulary.trie()} {
  std::vector<Id> heads(vocabulary.trie().nodes[0].child_count);
  std::iota(heads.begin(), heads.end(), 1);
  intern_leftover(0, heads);
  intern_split(kNoTokens, false, {});
}

std::vector<Trie::Entry> Splitter::entries(const Suffixes& suffixes) const {
  const Trie& trie = *tries_[suffixes.trie];
  std::vector<Trie::Entry> entries;
  for (Id head : suffixes.heads) {
    const Trie::Node& node = trie.nodes[head];
    for (uint32_t i = node.first_entry; i < node.entry_end; ++i) {
      entries.push_back({trie.entries[i].token, trie.entries[i].skipped + node.depth - 1});
    }
  }
  return entries;
}

Leftover Splitter::intern_leftover(Id trie_id, std::vector<Id>& heads) {
  const Trie& trie = *tries_[trie_id];
  std::ranges::sort(heads, {}, [&](Id head) { return uint64_t(trie.label[head]) << 32 | head; });
  heads.push_back(trie_id);
  const Leftover leftover = leftover_keys_.intern(heads);
  heads.pop_back();
  if (leftover < leftovers_.size()) return leftover;

  Suffixes suffixes{trie_id, leftover_keys_[leftover].first(heads.size()), {}};
  size_t size = 0;
  for (Id head : heads) {
    suffixes.first_bytes.add(trie.label[head]);
    size += trie.nodes[head].entry_end - trie.nodes[head].first_entry;
  }
  // Many heads with the same label would be walked again and again, so they get a trie of their own.
  if (heads.size() > 2 * suffixes.first_bytes.count() + 4 && size <= kMaxMergedEntries) {
    const Trie& merged = *own_tries_.emplace_back(std::make_unique<Trie>(vocabulary_, entries(suffixes)));
    const std::span<Id> children = pool_.make<Id>(merged.nodes[0].child_count);
    std::iota(children.begin(), children.end(), 1);
    suffixes.trie = Id(tries_.size());
    suffixes.heads = children;
    tries_.push_back(&merged);
    trie_bytes_ += merged.bytes();
  }
  suffixes.has_one_head_a_label = suffixes.heads.size() == suffixes.first_bytes.count();
  leftovers_.push_back(suffixes);
  return leftover;
}

Ids Splitter::heads(Leftover leftover, uint8_t label) const {
  const Suffixes& suffixes = leftovers_[leftover];
  if (!suffixes.first_bytes.has(label)) return {};
  if (suffixes.has_one_head_a_label)
    return suffixes.heads.subspan(suffixes.first_bytes.count_below(label), 1);
  const std::vector<uint8_t>& labels = tries_[suffixes.trie]->label;
  return std::ranges::equal_range(suffixes.heads, label, {}, [&](Id head) { return labels[head]; });
}

Leftover Splitter::below(Leftover leftover, Id node) {
  const Id trie = leftovers_[leftover].trie;
  return below_memo_.memo({trie, node}, [&] {
    std::vector<Id> children(tries_[trie]->nodes[node].child_count);
    std::iota(children.begin(), children.end(), tries_[trie]->nodes[node].first_child);
    return intern_leftover(trie, children);
  });
}

Id Splitter::intern_split(TokenSet stay, bool finishes, std::span<const Exit> exits) {
  key_.assign({stay, finishes});
  for (const Exit exit : exits) key_.insert(key_.end(), {exit.leftover, exit.boundary});
  const Id id = split_keys_.intern(key_);
  if (id == splits_.size()) splits_.push_back({stay, finishes, pool_.copy(exits)});
  return id;
}

// kNone if several heads begin the literal.
Id Splitter::split_literal(Leftover leftover, LexerState start) {
  const Trie& trie = this->trie(leftover);
  Edge edge = lexer_.edges(start)[0];
  const Ids heads = this->heads(leftover, edge.first);
  if (heads.size() != 1) return heads.empty() ? kEmptySplit : kNone;
  Id id = heads[0], last_token = kNone;
  for (; lexer_.is_literal(edge.target);) {
    const Trie::Node& node = trie.nodes[id];
    if (node.own_end > node.first_entry) last_token = id;
    edge = lexer_.edges(edge.target)[0];
    const uint8_t* labels = trie.label.data() + node.first_child;
    const void* child = std::memchr(labels, edge.first, node.child_count);
    if (!child) {
      return last_token == kNone
                 ? kEmptySplit
                 : literal_memo_.memo({leftover, last_token}, [&] { return walk(leftover, start); });
    }
    id = Id(static_cast<const uint8_t*>(child) - trie.label.data());
  }
  return literal_memo_.memo({leftover, id, edge.target}, [&] { return walk(leftover, start); });
}

Id Splitter::split_id(Leftover leftover, LexerState state) {
  if (lexer_.is_literal(state)) {
    if (const Id id = split_literal(leftover, state); id != kNone) return id;
  }
  return memo_.memo({leftover, state}, [&] {
    const LexerState clamped = lexer_.clamp(state, vocabulary_.reach());
    if (clamped != state && lexer_.clamp(clamped, vocabulary_.reach()) == clamped)
      return split_id(leftover, clamped);
    const LexerState base = lexer_.without_exceptions(state);
    if (base != state) return subtract(leftover, state, base);
    const Id shared = split_between_counts(leftover, state);
    return shared != kNone ? shared : walk(leftover, state);
  });
}

// A greater maximum only adds tokens to a split. So one that lies between two with the same split has it too.
Id Splitter::split_between_counts(Leftover leftover, LexerState state) {
  for (const uint32_t few : {kFewRounds, kFewRounds + 3 * vocabulary_.reach() / 2}) {
    const auto [least, most] = lexer_.with_extreme_counts(state, few);
    if (least == state) break;
    if (least == Lexer::kDead) continue;
    if (const Id id = split_id(leftover, least); id == split_id(leftover, most)) return id;
  }
  return kNone;
}

template <class Take>
void Splitter::for_each_head(const Suffixes& suffixes, LexerState state, Take take) {
  const std::vector<uint8_t>& label = tries_[suffixes.trie]->label;
  auto head = suffixes.heads.begin();
  for (const Edge edge : lexer_.edges(state)) {
    head = std::partition_point(head, suffixes.heads.end(), [&](Id id) { return label[id] < edge.first; });
    for (; head != suffixes.heads.end() && label[*head] <= edge.last; ++head) take(*head, edge.target);
  }
}

std::optional<Run> Splitter::run_of(LexerState state, uint32_t reach) {
  const Id index = found_run_memo_.memo({state, reach}, [&]() -> Id {
    const std::optional<Run> run = find_run(lexer_, state, reach);
    if (run) found_runs_.push_back(*run);
    return run ? Id(found_runs_.size()) : 0;
  });
  return index == 0 ? std::nullopt : std::optional(found_runs_[index - 1]);
}

// The tokens under a head of which all the rest is the run.
TokenSet Splitter::run_after(Id trie_id, Id head, const Run& run) {
  const Id leads = run_keys_.intern(std::bit_cast<std::array<Id, 8>>(run.leads.words));
  return run_memo_.memo({run_keys_.intern({trie_id, head}), leads, run.max_chars}, [&] {
    const Trie& trie = *tries_[trie_id];
    const Trie::Node& node = trie.nodes[head];
    if (&trie == &vocabulary_.trie() && node.depth == 1 && trie.label[head] < 0x80)
      return token_sets_.made_of_after(trie.label[head], run.leads, run.max_chars);
    std::vector<Token> tokens;
    for (uint32_t i = node.first_entry; i < node.entry_end; ++i) {
      const auto [token, skipped] = trie.entries[i];
      const std::string_view rest = vocabulary_.bytes(token).substr(skipped + node.depth);
      const auto is_in_run = [&](uint8_t byte) { return run.leads.has(byte) || is_continuation(byte); };
      if (!std::ranges::all_of(rest, is_in_run)) continue;
      if (const uint32_t length = count_chars(rest); length != kNone && length <= run.max_chars)
        tokens.push_back(token);
    }
    meter_.charge((node.entry_end - node.first_entry) / 4);
    return token_sets_.of_tokens(tokens);
  });
}

Id Splitter::walk(Leftover leftover, LexerState start) {
  const Suffixes suffixes = leftovers_[leftover];
  const Trie& trie = *tries_[suffixes.trie];
  pending_.clear();
  runs_.clear();
  run_tokens_.clear();
  stay_.clear();
  finished_.clear();
  if (const std::optional<Run> run =
          leftover == kWholeTokens ? run_of(start, vocabulary_.reach()) : std::nullopt) {
    runs_.push_back(*run);
    run_tokens_.push_back(token_sets_.made_of(run->leads, run->max_chars));
  }
  const Id first_run = runs_.empty() ? kNone : Id{0};
  const auto goes_on = [&](Id run, Id node) {
    return run != kNone && (runs_[run].leads.has(trie.label[node]) || is_continuation(trie.label[node]));
  };
  const auto enter = [&](Id node, LexerState state, Id run, uint32_t chars) {
    if (!goes_on(run, node)) return pending_.push_back({node, state, kNone});
    chars += !is_continuation(trie.label[node]);
    if ((trie.below[node] & runs_[run].others).any() ||
        (runs_[run].is_open && chars + trie.nodes[node].chars_below > runs_[run].max_chars)) {
      pending_.push_back({node, state, run, chars});
    }
  };
  for_each_head(suffixes, start, [&](Id head, LexerState state) {
    const Trie::Node& node = trie.nodes[head];
    const bool is_wide = !goes_on(first_run, head) && node.entry_end - node.first_entry >= kMinRunEntries;
    const std::optional<Run> run = is_wide ? run_of(state, kUsualTokenLength) : std::nullopt;
    if (!run) return enter(head, state, first_run, 0);
    pending_.push_back({head, state, Id(runs_.size())});
    runs_.push_back(*run);
    run_tokens_.push_back(run_after(suffixes.trie, head, *run));
  });
  bool finishes = !runs_.empty();

  size_t steps = 0;
  for (; !pending_.empty(); ++steps) {
    const auto [id, state, run, chars, base] = pending_.back();
    pending_.pop_back();
    const Trie::Node& node = trie.nodes[id];
    const Boundary boundary = lexer_.exit(state);
    finishes |= boundary != kNone;
    const bool loops = run == kNone && node.entry_end - node.own_end >= kMinLoopEntries &&
                       lexer_.edges(state).size() > 1 && !(trie.below[id] & ~loop_digest(state)).any() &&
                       lexer_.between_chars(state);
    for (uint32_t i = node.first_entry; i < (loops ? node.entry_end : node.own_end); ++i) {
      stay_.push_back(trie.entries[i].token);
    }
    if (loops || node.child_count == 0) continue;

    const Id end = node.first_child + node.child_count;
    if (boundary != kNone) {
      const ByteSet& follow = lexer_.follow(state);
      for (Id child = node.first_child; child < end; ++child) {
        if (follow.has(trie.label[child])) finished_.push_back({boundary, child});
      }
    }
    if (const Edges edges = lexer_.edges(state); edges.size() <= 2) {
      const uint8_t* labels = trie.label.data();
      for (const Edge edge : edges) {
        Id child = Id(std::lower_bound(labels + node.first_child, labels + end, edge.first) - labels);
        for (; child < end && labels[child] <= edge.last; ++child) enter(child, edge.target, run, chars);
      }
    } else {
      for (Id child = end; child-- > node.first_child;) {
        if (const LexerState next = lexer_.step(state, trie.label[child])) enter(child, next, run, chars);
      }
    }
    if (steps % 1024 == 1023) meter_.charge(512);
  }
  meter_.charge(1 + steps % 1024 / 2 + finished_.size());
  if (steps == 0 && runs_.empty()) return kEmptySplit;

  meter_.charge(run_tokens_.size() * vocabulary_.mask_words() / 8);
  return finish_walk(suffixes.trie, token_sets_.unite(run_tokens_, stay_), finishes);
}

// Makes leftovers of the heads in `finished_`, but for those whose tokens all stay.
Id Splitter::finish_walk(Id trie_id, TokenSet stay, bool finishes) {
  const Trie& trie = *tries_[trie_id];
  size_t tested = 0;
  std::erase_if(finished_, [&](const auto& pair) {
    const Trie::Node& head = trie.nodes[pair.second];
    uint32_t entry = head.first_entry;
    while (entry < head.entry_end && token_sets_.has(stay, trie.entries[entry].token)) ++entry;
    tested += entry - head.first_entry;
    return entry == head.entry_end;
  });
  meter_.charge(tested / 16);
  std::vector<Exit> exits;
  std::vector<Id> heads;
  sort_unique(finished_);  // Where one head lies under another, both lead to the same nodes.
  for (size_t i = 0; i < finished_.size(); ++i) {
    heads.push_back(finished_[i].second);
    if (i + 1 < finished_.size() && finished_[i + 1].first == finished_[i].first) continue;
    exits.push_back({intern_leftover(trie_id, heads), finished_[i].first});
    heads.clear();
  }
  return intern_split(stay, finishes, exits);
}

Splitter::NearEnd Splitter::stay_near_end(LexerState start, uint32_t bytes) {
  return near_ends_[near_end_memo_.memo({start, bytes}, [&] {
    std::vector<Token> stay, in_time, may_leave;
    token_sets_.append_to(stay, split(kWholeTokens, start).stay);
    meter_.charge(stay.size() / 2);
    for (Token token : stay) {
      LexerState state = start;
      bool could_end = false;
      for (const uint8_t byte : vocabulary_.bytes(token)) {
        could_end |= lexer_.follow(state).has(byte);
        state = lexer_.step(state, byte);
      }
      if (lexer_.can_end_within(state, bytes)) {
        in_time.push_back(token);
      } else if (could_end) {
        may_leave.push_back(token);
      }
    }
    near_ends_.push_back({token_sets_.of_tokens(in_time), token_sets_.of_tokens(may_leave)});
    return Id(near_ends_.size() - 1);
  })];
}

Digest Splitter::loop_digest(LexerState state) {
  return loop_digests_[loop_memo_.memo({state}, [&] {
    loop_digests_.push_back(find_loop(lexer_, state));
    return Id(loop_digests_.size() - 1);
  })];
}

// `state` allows a subset of what `base` does, and the two meet again as soon as the text leaves the
// exceptions.
Id Splitter::subtract(Leftover leftover, LexerState state, LexerState base) {
  const Id whole = split_id(leftover, base);
  const Suffixes suffixes = leftovers_[leftover];
  const Trie& trie = *tries_[suffixes.trie];
  // Any string can go on in other ways, so it differs from its exceptions only at the closing quote.
  const bool only_quotes = lexer_.is_any_json_string(base);
  ByteSet quote;
  quote.add('"');
  const Digest needed = digest_touching(quote);
  std::vector<Id> removed;
  pending_.clear();
  const auto compare = [&](Id node, LexerState from, LexerState base_next) {
    if (only_quotes && trie.label[node] != '"' && !(trie.below[node] & needed).any()) return;
    const LexerState next = lexer_.step(from, trie.label[node]);
    if (next == base_next) return;
    if (next == Lexer::kDead) return removed.push_back(node);
    pending_.push_back({node, next, kNone, 0, base_next});
  };
  for_each_head(suffixes, base, [&](Id head, LexerState base_next) { compare(head, state, base_next); });
  while (!pending_.empty()) {
    const auto [id, from, run, chars, base_from] = pending_.back();
    pending_.pop_back();
    meter_.charge(1 + trie.nodes[id].child_count / 4);
    for (Id child = trie.nodes[id].first_child, end = child + trie.nodes[id].child_count; child < end;
         ++child) {
      if (const LexerState base_next = lexer_.step(base_from, trie.label[child]))
        compare(child, from, base_next);
    }
  }
  sort_unique(removed);
  return without(leftover, whole, removed);
}

Id Splitter::without(Leftover leftover, Id split, Ids nodes) {
  if (nodes.empty()) return split;
  return removal_memo_.memo({leftover, split, removals_.intern(nodes)},
                            [&] { return remove_subtrees(leftover, split, nodes); });
}

Id Splitter::remove_subtrees(Leftover leftover, Id split, Ids nodes) {
  const Id trie_id = leftovers_[leftover].trie;
  const Trie& trie = *tries_[trie_id];
  std::vector<Token> tokens;
  for (Id node : nodes) {
    for (uint32_t i = trie.nodes[node].first_entry; i < trie.nodes[node].entry_end; ++i) {
      tokens.push_back(trie.entries[i].token);
    }
  }
  const auto is_removed = [&](Id head) {
    return std::ranges::any_of(nodes, [&](Id node) {
      const uint32_t entry = trie.nodes[head].first_entry;
      return entry >= trie.nodes[node].first_entry && entry < trie.nodes[node].entry_end;
    });
  };
  const Split whole = splits_[split];
  std::vector<Exit> exits;
  for (const Exit exit : whole.exits) {
    const Ids key = leftover_keys_[exit.leftover];
    std::vector<Id> heads(key.begin(), key.end() - 1);
    meter_.charge(heads.size() * nodes.size() / 8);
    std::erase_if(heads, is_removed);
    if (!heads.empty()) exits.push_back({intern_leftover(trie_id, heads), exit.boundary});
  }
  return intern_split(token_sets_.without(whole.stay, tokens), whole.finishes, exits);
}

size_t Splitter::bytes() const {
  return trie_bytes_ + leftover_keys_.bytes() + split_keys_.bytes() + removals_.bytes() +
         bytes_of(leftovers_) + bytes_of(splits_) + bytes_of(loop_digests_) + bytes_of(near_ends_) +
         found_runs_.bytes() + found_run_memo_.bytes() + memo_.bytes() + literal_memo_.bytes() +
         run_keys_.bytes() + run_memo_.bytes() + removal_memo_.bytes() + loop_memo_.bytes() +
         near_end_memo_.bytes() + below_memo_.bytes() + pool_.bytes();
}

}  // namespace ost
