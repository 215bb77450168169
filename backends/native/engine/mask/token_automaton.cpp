#include "mask/token_automaton.h"

namespace ost {

TokenAutomaton::TokenAutomaton(const Grammar& grammar, Lexicon& lexicon)
    : lexicon_(lexicon),
      vocabulary_(lexicon.vocabulary),
      lexer_(lexicon.lexer),
      splitter_(lexicon.splitter),
      meter_(lexicon.meter),
      rules_(grammar, lexicon),
      parser_(rules_, meter_),
      masks_(lexicon.token_sets, vocabulary_.mask_words(), meter_),
      classifier_(rules_, parser_, lexicon, masks_) {
  intern({});
  intern(std::array{Branch{rules_.nothing(), rules_.first_state(), kNone, kUnbounded, parser_.first_set()}});
}

TextState TokenAutomaton::intern(std::span<const Branch> branches) {
  key_.clear();
  for (const Branch& b : branches)
    key_.insert(key_.end(), {b.terminal, b.state, b.lexeme, b.tokens_left, b.set});
  const TextState text_state = keys_.intern(key_);
  if (text_state == facts_.size()) facts_.emplace_back();
  return text_state;
}

void TokenAutomaton::load(TextState text_state, std::vector<Branch>& branches) const {
  const Ids key = keys_[text_state];
  branches.clear();
  for (size_t i = 0; i < key.size(); i += sizeof(Branch) / sizeof(Id))
    branches.push_back(
        {Symbol(key[i]), LexerState(key[i + 1]), Lexeme(key[i + 2]), key[i + 3], EarleySet(key[i + 4])});
}

std::vector<TokenAutomaton::Branch> TokenAutomaton::branches(TextState text_state) const {
  std::vector<Branch> all;
  load(text_state, all);
  return all;
}

// Branches that differ only in their sets become one. Otherwise each way to cut an ambiguous text into
// terminals would keep a branch, and there are exponentially many.
void TokenAutomaton::merge_alike(std::vector<Branch>& branches) {
  sort_unique(branches);
  size_t kept = 0;
  for (size_t i = 0; i < branches.size();) {
    Branch merged = branches[i];
    sets_.clear();
    for (; i < branches.size() && branches[i].terminal == merged.terminal &&
           branches[i].state == merged.state && branches[i].lexeme == merged.lexeme &&
           branches[i].tokens_left == merged.tokens_left;
         ++i) {
      sets_.push_back(branches[i].set);
    }
    if (sets_.size() > 1) merged.set = parser_.merge(sets_);
    branches[kept++] = merged;
  }
  branches.resize(kept);
  if (!rules_.grammar().has_max_tokens()) return;
  // Of those that differ only in their count, the one with the most tokens left does all that the others do.
  meter_.charge(kept * kept / 16);
  kept = 0;
  for (auto branch = branches.begin(); branch != branches.end(); ++branch) {
    const auto outlasts = [&](Branch later) {
      return later.tokens_left = branch->tokens_left, later == *branch;
    };
    if (std::none_of(branch + 1, branches.end(), outlasts)) branches[kept++] = *branch;
  }
  branches.resize(kept);
}

size_t TokenAutomaton::advance(std::string_view bytes, bool is_token) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    const uint8_t byte = uint8_t(bytes[at]);
    const auto step = [&](Branch branch) {
      branch.state = lexer_.step(branch.state, byte);
      if (branch.state == Lexer::kDead) return;
      if (branch.lexeme != kNone) branch.lexeme = rules_.extend(branch.lexeme, byte);
      next_.push_back(branch);
    };
    // For the first byte of these that a branch takes.
    const auto count_and_step = [&](Branch branch) {
      if (branch.tokens_left == 0) return;
      branch.tokens_left -= is_token && branch.tokens_left != kUnbounded;
      step(branch);
    };
    next_.clear();
    for (const Branch& branch : current_) {
      at == 0 ? count_and_step(branch) : step(branch);
      for_each_successor(branch, bytes.substr(at, is_token ? bytes.npos : 1), count_and_step);
    }
    if (next_.empty()) return at;
    meter_.charge(next_.size());
    if (next_.size() > 1) merge_alike(next_);
    current_.swap(next_);
  }
  return bytes.size();
}

bool TokenAutomaton::advance_by_text(TextState text_state, Token token) {
  const std::string_view bytes = vocabulary_.bytes(token);
  load(text_state, current_);
  if (!vocabulary_.is_text(token) || advance(bytes, true) < bytes.size()) current_.clear();
  std::erase_if(current_, [&](const Branch& branch) {
    return branch.tokens_left < Rules::kBytesToEnd &&
           !lexer_.can_end_within(branch.state, branch.tokens_left);
  });
  return !current_.empty();
}

std::pair<TextState, size_t> TokenAutomaton::read(TextState text_state, std::string_view bytes) {
  load(text_state, current_);
  const size_t count = advance(bytes);
  return {intern(current_), count};
}

TextState TokenAutomaton::next(TextState text_state, Token token) {
  if (const TextState known = known_next(text_state, token); known != kNone) return known;
  advance_by_text(text_state, token);
  if (rules_.grammar().has_tokens()) {
    std::vector<Branch> both = current_;
    load(text_state, current_);
    if (advance(reference_to(token)) > kReferenceDigits) append(both, current_);
    merge_alike(both);
    current_.swap(both);
  }
  const TextState next = current_.empty() ? kDead : intern(current_);
  if (facts_[text_state].first_token != kNone) return moves_.put({text_state, token}, next);
  facts_[text_state].first_token = token;
  return facts_[text_state].first_next = next;
}

bool TokenAutomaton::may_end(const Branch& branch) {
  const Boundary boundary = lexer_.exit(branch.state);
  return boundary != kNone && lexer_.may_end_text(boundary) &&
         parser_.core(parser_.scan(branch.set, branch.terminal, branch.lexeme).set).accepts;
}

bool TokenAutomaton::may_end(TextState text_state) {
  if (facts_[text_state].allowed.is_known) return facts_[text_state].allowed.may_end;
  load(text_state, current_);
  return std::ranges::any_of(current_, [&](const Branch& branch) { return may_end(branch); });
}

// What the token terminal of a branch that has just begun allows. An end must be the end.
TokenSet TokenAutomaton::named_tokens(const Branch& branch) {
  const Node node = rules_.symbol(branch.terminal).node;
  const bool may_end = parser_.core(parser_.scan(branch.set, branch.terminal, kNone).set).accepts;
  return token_sets_.memo({node, may_end}, [&] {
    const Ids ranges = rules_.grammar().args(rules_.grammar().child(node));
    std::vector<Token> tokens;
    for (size_t i = 0; i < ranges.size(); i += 2) {
      for (Id id = ranges[i]; id <= ranges[i + 1] && id < vocabulary_.size(); ++id) {
        if (may_end || !vocabulary_.is_eos(Token(id))) tokens.push_back(Token(id));
      }
    }
    meter_.charge(1 + tokens.size() / 16);
    return lexicon_.token_sets.of_tokens(tokens);
  });
}

TokenSet TokenAutomaton::named_tokens(TextState text_state) {
  if (!rules_.grammar().has_tokens()) return kNoTokens;
  std::vector<TokenSet> sets;
  const char lead = char(kReferenceLead);
  for (const Branch& branch : branches(text_state)) {
    for_each_successor(branch, {&lead, 1}, [&](const Branch& next) {
      if (rules_.symbol(next.terminal).first_byte == kReferenceLead && next.state != Lexer::kDead)
        sets.push_back(named_tokens(next));
    });
  }
  return masks_.unite(sets, 0);
}

TokenSet TokenAutomaton::classify(TextState text_state) {
  parts_.assign(1, named_tokens(text_state));
  load(text_state, current_);
  for (const Branch& branch : current_) {
    if (rules_.symbol(branch.terminal).ends_text) continue;
    const Splitter::Split split =
        branch.tokens_left > 0 ? splitter_.split(Splitter::kWholeTokens, branch.state) : Splitter::Split{};
    if (branch.tokens_left > 0 && branch.tokens_left <= Rules::kBytesToEnd) {
      const auto [in_time, may_leave] = splitter_.stay_near_end(branch.state, branch.tokens_left - 1);
      parts_.insert(parts_.end(), {in_time, masks_.unchecked(may_leave)});
    } else {
      parts_.push_back(split.stay);
    }
    for (const auto [leftover, boundary] : split.exits) {
      const EarleySet set = parser_.scan(branch.set, branch.terminal, kNone).set;
      parts_.push_back(
          classifier_.allowed({leftover, boundary, rules_.symbol(branch.terminal).is_distinct}, set));
    }
    if (const Boundary boundary = lexer_.exit(branch.state);
        boundary != kNone && lexer_.follow(branch.state).any()) {
      const EarleySet set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
      parts_.push_back(classifier_.allowed({Splitter::kWholeTokens, boundary, false}, set));
    }
  }
  return contains(parts_, TokenSet(kNone)) ? kNone : masks_.unite(parts_, 0);
}

// Slow, but polynomial, since branches merge at every byte.
std::vector<Token> TokenAutomaton::try_every_token(TextState start) {
  const Trie& trie = vocabulary_.trie();
  std::vector<Token> tokens;
  IdMap steps;
  for (std::vector<std::pair<Id, TextState>> pending{{0, start}}; !pending.empty();) {
    const auto [id, text_state] = pending.back();
    pending.pop_back();
    const Trie::Node& node = trie.nodes[id];
    for (uint32_t i = node.first_entry; i < node.own_end; ++i) tokens.push_back(trie.entries[i].token);
    for (Id child = node.first_child; child < node.first_child + node.child_count; ++child) {
      const char byte = char(trie.label[child]);
      const TextState next = steps.memo({text_state, trie.label[child]}, [&, from = text_state] {
        load(from, current_);
        return advance({&byte, 1}) == 1 ? intern(current_) : kDead;
      });
      if (next != kDead) pending.emplace_back(child, next);
    }
    meter_.charge(node.child_count);
  }
  if (rules_.grammar().has_max_tokens())
    std::erase_if(tokens, [&](Token token) { return !advance_by_text(start, token); });
  return tokens;
}

const TokenAutomaton::Allowed& TokenAutomaton::allowed(TextState text_state) {
  if (facts_[text_state].allowed.is_known) return facts_[text_state].allowed;
  Allowed result{.mask = {}, .may_end = may_end(text_state), .is_known = true};
  const TokenSet classified = classify(text_state);
  const Masks::Tokens tokens = masks_.tokens(classified == kNone ? named_tokens(text_state) : classified);
  std::vector<Token> cleared = classified == kNone ? try_every_token(text_state) : std::vector<Token>{};
  for (Token token : tokens.unchecked) {
    if (advance_by_text(text_state, token)) cleared.push_back(token);
  }
  result.mask = masks_.with_tokens(tokens.mask, cleared);
  return facts_[text_state].allowed = result;
}

ByteSet TokenAutomaton::next_bytes(TextState text_state) {
  ByteSet bytes;
  for_each_edge(text_state, [&](Edge edge) { bytes.add(edge.first, edge.last); });
  return bytes;
}

std::vector<Node> TokenAutomaton::expected(TextState text_state) {
  std::vector<Node> terminals;
  const auto add = [&](const Branch& branch) {
    if (branch.tokens_left > 0 && !lexer_.edges(branch.state).empty())
      terminals.push_back(rules_.symbol(branch.terminal).node);
  };
  for (const Branch& branch : branches(text_state)) {
    add(branch);
    for_each_successor(branch, "", [&](const Branch& next) {
      if (!rules_.symbol(next.terminal).is_ignored) add(next);
    });
  }
  sort_unique(terminals);
  return terminals;
}

size_t TokenAutomaton::bytes() const {
  return rules_.bytes() + parser_.bytes() + masks_.bytes() + classifier_.bytes() + keys_.bytes() +
         bytes_of(facts_) + moves_.bytes() + token_sets_.bytes();
}

}  // namespace ost
