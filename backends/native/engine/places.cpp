#include "places.h"

namespace ost {

Places::Places(const Grammar& grammar, Lexicon& lexicon, const Snapshot* snapshot, Work& work)
    : vocabulary_(lexicon.vocabulary),
      lexer_(lexicon.lexer),
      splitter_(lexicon.splitter),
      work_(work),
      rules_(grammar, lexicon.patterns, lexer_, vocabulary_.alphabet(), vocabulary_.reach() + 1),
      parser_(rules_, work),
      masks_(lexicon.token_sets, vocabulary_.words(), work),
      classifier_(rules_, parser_, lexicon, masks_, snapshot, work) {
  intern({});
  intern(std::array{Branch{rules_.nothing(), rules_.first_state(), kNone, parser_.first_set()}});
}

Place Places::intern(std::span<const Branch> branches) {
  key_.clear();
  for (const Branch& b : branches) key_.insert(key_.end(), {b.terminal, b.state, b.lexeme, b.set});
  const Place place = keys_.intern(key_);
  if (place == facts_.size()) facts_.emplace_back();
  return place;
}

void Places::load(Place place, std::vector<Branch>& branches) const {
  const Ids key = keys_[place];
  branches.clear();
  for (size_t i = 0; i < key.size(); i += 4) branches.push_back({key[i], key[i + 1], key[i + 2], key[i + 3]});
}

std::vector<Places::Branch> Places::branches(Place place) const {
  std::vector<Branch> all;
  load(place, all);
  return all;
}

// Branches that differ only in their sets become one. Otherwise each way to cut an ambiguous text into
// terminals would keep a branch, and there are exponentially many.
void Places::merge_alike(std::vector<Branch>& branches) {
  sort_unique(branches);
  size_t kept = 0;
  for (size_t i = 0; i < branches.size();) {
    Branch merged = branches[i];
    sets_.clear();
    for (; i < branches.size() && branches[i].terminal == merged.terminal &&
           branches[i].state == merged.state && branches[i].lexeme == merged.lexeme;
         ++i) {
      sets_.push_back(branches[i].set);
    }
    if (sets_.size() > 1) merged.set = parser_.merge(sets_);
    branches[kept++] = merged;
  }
  branches.resize(kept);
}

size_t Places::advance(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    const uint8_t byte = uint8_t(bytes[at]);
    const auto step = [&](Branch branch) {
      branch.state = lexer_.step(branch.state, byte);
      if (branch.state == Lexer::kDead) return;
      if (branch.lexeme != kNone) branch.lexeme = rules_.extend(branch.lexeme, byte);
      next_.push_back(branch);
    };
    next_.clear();
    for (const Branch& branch : current_) {
      step(branch);
      for_each_successor(branch, byte, step);
    }
    if (next_.empty()) return at;
    work_.charge(next_.size());
    if (next_.size() > 1) merge_alike(next_);
    current_.swap(next_);
  }
  return bytes.size();
}

std::pair<Place, size_t> Places::read(Place place, std::string_view bytes) {
  load(place, current_);
  const size_t count = advance(bytes);
  return {intern(current_), count};
}

Place Places::next(Place place, Token token) {
  if (const Place known = known_next(place, token); known != kNone) return known;
  const std::string_view bytes = vocabulary_.bytes(token);
  load(place, current_);
  const Place next = !bytes.empty() && advance(bytes) == bytes.size() ? intern(current_) : kNowhere;
  if (facts_[place].first_token != kNone) return moves_.put({place, token}, next);
  facts_[place].first_token = token;
  return facts_[place].first_next = next;
}

bool Places::may_end(const Branch& branch) {
  const Boundary boundary = lexer_.exit(branch.state);
  return boundary != kNone && lexer_.may_end_text(boundary) &&
         parser_.core(parser_.scan(branch.set, branch.terminal, branch.lexeme).set).accepts;
}

bool Places::may_end(Place place) {
  if (facts_[place].allowed.is_known) return facts_[place].allowed.may_end;
  load(place, current_);
  return std::ranges::any_of(current_, [&](const Branch& branch) { return may_end(branch); });
}

TokenSet Places::classify(Place place) {
  load(place, current_);
  parts_.clear();
  for (const Branch& branch : current_) {
    const Splitter::Split split = splitter_.split(Splitter::kWholeTokens, branch.state);
    parts_.push_back(split.stay);
    for (const auto [leftover, boundary] : split.exits) {
      const Set set = parser_.scan(branch.set, branch.terminal, kNone).set;
      parts_.push_back(
          classifier_.allowed({leftover, boundary, rules_.symbol(branch.terminal).is_distinct}, set));
    }
    if (const Boundary boundary = lexer_.exit(branch.state);
        boundary != kNone && lexer_.follow(branch.state).any()) {
      const Set set = parser_.scan(branch.set, branch.terminal, branch.lexeme).set;
      parts_.push_back(classifier_.allowed({Splitter::kWholeTokens, boundary, false}, set));
    }
  }
  return std::ranges::find(parts_, kNone) != parts_.end() ? kNone : masks_.unite(parts_, 0);
}

// Slow, but polynomial, since branches merge at every byte.
std::vector<Token> Places::try_every_token(Place start) {
  const Trie& trie = vocabulary_.trie();
  std::vector<Token> tokens;
  IdMap steps;
  for (std::vector<std::pair<Id, Place>> pending{{0, start}}; !pending.empty();) {
    const auto [id, place] = pending.back();
    pending.pop_back();
    const Trie::Node& node = trie.nodes[id];
    for (uint32_t i = node.first_entry; i < node.own_end; ++i) tokens.push_back(trie.entries[i].token);
    for (Id child = node.first_child; child < node.first_child + node.child_count; ++child) {
      const char byte = char(trie.label[child]);
      const Place next = steps.memo({place, trie.label[child]}, [&, from = place] {
        load(from, current_);
        return advance({&byte, 1}) == 1 ? intern(current_) : kNowhere;
      });
      if (next != kNowhere) pending.emplace_back(child, next);
    }
    work_.charge(node.child_count);
  }
  return tokens;
}

const Places::Allowed& Places::allowed(Place place) {
  if (facts_[place].allowed.is_known) return facts_[place].allowed;
  Allowed result{.mask = {}, .may_end = may_end(place), .is_known = true};
  const TokenSet classified = classify(place);
  if (classified == kNone) {
    result.mask = masks_.with_tokens({}, try_every_token(place));
    return facts_[place].allowed = result;
  }
  const Masks::Tokens tokens = masks_.tokens(classified);
  std::vector<Token> cleared;
  for (Token token : tokens.suspects) {
    load(place, current_);
    if (advance(vocabulary_.bytes(token)) == vocabulary_.bytes(token).size()) cleared.push_back(token);
  }
  result.mask = masks_.with_tokens(tokens.mask, cleared);
  return facts_[place].allowed = result;
}

ByteSet Places::next_bytes(Place place) {
  ByteSet bytes;
  for_each_edge(place, [&](Edge edge) { bytes.add(edge.first, edge.last); });
  return bytes;
}

std::vector<Node> Places::expected(Place place) {
  std::vector<Node> terminals;
  const auto add = [&](const Branch& branch) {
    if (!lexer_.edges(branch.state).empty()) terminals.push_back(rules_.symbol(branch.terminal).node);
  };
  for (const Branch& branch : branches(place)) {
    add(branch);
    for_each_successor(branch, -1, [&](const Branch& next) {
      if (!rules_.symbol(next.terminal).is_ignored) add(next);
    });
  }
  sort_unique(terminals);
  return terminals;
}

size_t Places::bytes() const {
  return rules_.bytes() + parser_.bytes() + masks_.bytes() + classifier_.bytes() + keys_.bytes() +
         bytes_of(facts_) + moves_.bytes();
}

}  // namespace ost
