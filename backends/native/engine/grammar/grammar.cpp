#include "grammar/grammar.h"

#include <optional>

#include "grammar/lowering.h"
#include "grammar/members.h"

namespace ost {
namespace {

// What can be seen of a pattern without building it.
enum Trait : uint8_t {
  kNeedsProof = 1,  // Its length does not tell whether it is empty.
  kAsserts = 2,
  kInfinite = 4,  // Perhaps.
  kSymbolic = 8,  // It holds a terminal or a rule, so it is no pattern.
  kNoBody = 16,   // It cannot stand within the body of a rule.
};

// "Any text but a few", as nearly every object has for its other keys.
bool is_cofinite(const Grammar& grammar, const std::vector<uint8_t>& traits, Node node) {
  const auto leaves_most = [&](Node part) {
    return grammar.is_anything(part) ||
           (grammar.kind(part) == Grammar::kNot && !(traits[grammar.args(part)[0]] & (kInfinite | kAsserts)));
  };
  return grammar.kind(node) == Grammar::kAnd ? std::ranges::all_of(grammar.children(node), leaves_most)
                                             : leaves_most(node);
}

}  // namespace

IdList<Node> Grammar::children(Node node) const {
  switch (kind(node)) {
    case kSeq:
    case kAlt:
    case kAnd: return {args(node)};
    case kRepeat:
    case kNot:
    case kAhead:
    case kBehind:
    case kTerminal: return {args(node).first(1)};
    default: return {};
  }
}

bool Grammar::is_anything(Node node) const {
  return kind(node) == kRepeat && args(node)[1] == 0 && args(node)[2] == kUnbounded &&
         std::ranges::equal(nodes[child(node)], std::array<Id, 3>{kChars, 0, kCharCount - 1});
}

Ids Grammar::literal(Node terminal) const {
  const Node pattern = kind(terminal) == kText ? terminal : child(terminal);
  return kind(pattern) == kText && !has_escapes(encoding(terminal)) ? args(pattern) : Ids{};
}

std::string Grammar::name(Node terminal) const {
  if (!names[terminal].empty()) return std::string(names[terminal]);
  if (kind(terminal) == kRule) return "";
  const Node pattern = kind(terminal) == kText ? terminal : child(terminal);
  if (encoding(terminal) == Encoding::kJsonString) return "a string";
  if (kind(pattern) != kText) return "";
  std::string quoted = "\"";
  for (Char c : args(pattern)) {
    const char letter = escape_letter(c);
    if (letter) quoted += '\\';
    append_utf8(quoted, letter ? Char(letter) : c);
  }
  return quoted + '"';
}

Node Grammar::add_rule(Scope scope) {
  bodies.push_back(kNone);
  return nodes.intern({kRule, Id(bodies.size() - 1), Id(scope)});
}

void Grammar::set_start(Node symbol) {
  const Node body = nodes.intern({kSeq, symbol});
  start = add_rule(Scope::kInherited);
  bodies.back() = body;
}

void Grammar::analyse(const Alphabet& alphabet, Meter& meter) {
  for_each([&](Node node) {
    if (kind(node) != kMembers || args(node).size() < 3 * KeyTrie::kFewKeys) return;
    meter.charge(args(node).size());
    if (KeyTrie trie(*this, node); !trie.fragments.empty()) key_tries_.emplace(node, std::move(trie));
  });
  lengths_.assign(nodes.size(), kUnbounded);
  sees_context_.resize(nodes.size());
  measure_patterns(alphabet, meter);
  std::erase_if(key_tries_,
                [&](const auto& entry) { return !Members(*this, entry.first).can_write_all_named(); });
  if (!std::ranges::all_of(ignored, [&](Node node) { return is_terminal(node); })) {
    throw std::invalid_argument("only a terminal can be ignored");
  }
  sort_unique(ignored);
  std::erase_if(ignored, [&](Node terminal) { return !is_productive(terminal); });
  // JSON does without follow sets, so that all schemas share their lexer states.
  if (has_json_ && !has_runs_on_ && !contextual_) return;
  find_firsts(meter);
  find_follows(meter);
}

bool Grammar::is_opaque(Node symbol) const {
  if (kind(symbol) == kRule) return has_scope(symbol, Scope::kNone) || kind(body(symbol)) == kMembers;
  return is_distinct(symbol) || is_token(symbol) || encoding(symbol) == Encoding::kJsonString;
}

uint32_t Grammar::measure(Node node) const {
  uint64_t total = kind(node) == kAlt ? kUnbounded : 0;
  switch (kind(node)) {
    case kAlt:
      for (Node item : children(node)) total = std::min<uint64_t>(total, length(item));
      return uint32_t(total);
    case kSeq:
      for (Node item : children(node)) {
        if (!is_productive(item)) return kUnbounded;
        total += length(item);
      }
      return finite(total);
    case kRepeat: {
      const Ids a = args(node);
      if (a[1] > a[2] || (a[1] > 0 && !is_productive(child(node)))) return kUnbounded;
      return finite(uint64_t(a[1]) * length(child(node)));
    }
    case kMembers: return Members(*this, node).length();
    default: return kind(node) == kMultiple;
  }
}

void Grammar::measure_patterns(const Alphabet& alphabet, Meter& meter) {
  std::vector<uint8_t> traits(nodes.size());
  std::vector<Node> symbolic;
  symbolic.reserve(nodes.size() / 2);
  // The proofs have patterns of their own, so that a hard one keeps nobody waiting and leaves nothing behind.
  std::optional<Patterns> patterns;
  std::optional<Lowering> lowering;
  const bool writes_json = alphabet.is_complete() || alphabet.has_json_escapes();

  const auto measure_terminal = [&](Node node) -> uint32_t {
    const Node pattern = child(node);
    const bool json = encoding(node) == Encoding::kJsonString, in_context = is_in_context(encoding(node));
    if (traits[pattern] & kSymbolic)
      throw std::invalid_argument("a terminal or a rule stands inside a pattern");
    if (is_token(node) && kind(pattern) != kChars) throw std::invalid_argument("a token terminal needs ids");
    if (is_token(node)) return args(pattern).empty() ? kUnbounded : 1;
    if (json && !alphabet.has('"')) return kUnbounded;
    uint32_t length = lengths_[pattern];
    if (traits[pattern] & kNeedsProof && !(json && writes_json && is_cofinite(*this, traits, pattern))) {
      if (!patterns) lowering.emplace(*this, patterns.emplace(meter), alphabet);
      const Pattern lowered = lowering->terminal(node);
      const bool sees_context = in_context && traits[pattern] & kAsserts;
      contextual_ |= sees_context;
      sees_context_[node] = sees_context;
      // Whether such a terminal can match depends on its neighbours, which is for `Lookahead` to find.
      if (!sees_context && !patterns->is_live(lowered)) return kUnbounded;
      length = finite(std::max<uint32_t>(patterns->min_length(lowered), !patterns->nullable(lowered)));
    }
    if (length == kUnbounded) return length;
    return json ? finite(uint64_t(length) + 2) : std::max<uint32_t>(length, in_context);
  };

  for_each([&](Node node) {
    const Kind k = kind(node);
    const Ids a = args(node);
    uint8_t& trait = traits[node];
    for (Node child : children(node)) trait |= traits[child];
    if (k == kText || k == kChars) {
      const bool writable = alphabet.is_complete() ? k == kText || !a.empty()
                            : k == kText ? std::ranges::all_of(a, [&](Char c) { return alphabet.has(c); })
                                         : !alphabet.restrict(a).empty();
      if (writable) lengths_[node] = k == kText ? uint32_t(a.size()) : 1;
      if (!writable) trait |= kNeedsProof;
    } else if (k == kTerminal) {
      lengths_[node] = measure_terminal(node);
      has_distinct_ |= is_distinct(node);
      has_json_ |= is_distinct(node) || encoding(node) == Encoding::kJsonString;
      has_tokens_ |= is_token(node);
      has_runs_on_ |= runs_on(node);
      has_max_tokens_ |= max_tokens(node) != kUnbounded;
      if (max_tokens(node) == 0 || (is_distinct(node) && encoding(node) > Encoding::kJsonString)) {
        throw std::invalid_argument("a terminal has options that do not go together");
      }
    } else if (k != kRule) {
      lengths_[node] = measure(node);
      has_json_ |= k == kMembers;
    }
    if (k >= kAnd && k <= kMultiple) trait |= kNeedsProof;
    if (k == kAhead || k == kBehind) trait |= kAsserts;
    if (k == kRepeat || k == kNot || k == kMultiple) trait |= kInfinite;
    if (k >= kTerminal) trait = kSymbolic;
    if (k == kChars || k == kMembers || (k >= kAnd && k <= kMultiple)) trait |= kNoBody;
    if (trait & kSymbolic && k != kTerminal && k != kRule) symbolic.push_back(node);
  });
  for (Node body : bodies) {
    const bool fits =
        kind(body) == kMembers ? Members(*this, body).is_made_of_symbols() : !(traits[body] & kNoBody);
    if (!fits) throw std::invalid_argument("a pattern stands in a rule without a terminal around it");
  }
  // Only recursion takes more than the one pass that confirms.
  for (bool changed = true; changed;) {
    changed = false;
    for (Node node : symbolic) {
      const uint32_t length = measure(node);
      changed |= length < lengths_[node];
      lengths_[node] = std::min(lengths_[node], length);
      meter.charge(1 + args(node).size() / 16);
    }
  }
}

void Grammar::find_firsts(Meter& meter) {
  firsts_.resize(nodes.size());
  for (bool changed = true; changed;) {
    changed = false;
    for_each([&](Node node) {
      const Ids a = args(node);
      ByteSet first = firsts_[node];
      if (kind(node) == kText && !a.empty()) first.add(lead_of(a[0]));
      for (size_t i = 0; kind(node) == kChars && i < a.size(); i += 2)
        first.add(lead_of(a[i]), lead_of(a[i + 1]));
      if (kind(node) == kNot || kind(node) == kMultiple) first = ByteSet::all();
      if (kind(node) == kRule) first = firsts_[body(node)];
      if (kind(node) == kMembers) first = Members(*this, node).first();
      if (kind(node) == kTerminal && has_escapes(encoding(node))) first.add('\\');
      if (is_token(node) || (kind(node) == kTerminal && encoding(node) == Encoding::kJsonString)) {
        first = {};
        first.add(is_token(node) ? kReferenceLead : '"');
      } else if (kind(node) != kAhead && kind(node) != kBehind) {
        for (Node child : children(node)) {
          first |= firsts_[child];
          if (kind(node) == kSeq && length(child) > 0) break;
        }
      }
      changed |= first != firsts_[node];
      firsts_[node] = first;
    });
    meter.charge(nodes.size() / 2);
  }
}

void Grammar::find_follows(Meter& meter) {
  follows_.resize(nodes.size());
  for (bool changed = true; changed;) {
    changed = false;
    const auto add = [&](Node node, ByteSet bytes) {
      bytes |= follows_[node];
      changed |= bytes != follows_[node];
      follows_[node] = bytes;
    };
    for (Id index = nodes.size(); index-- > 0;) {
      const Node node{index};
      ByteSet after = follows_[node];
      if (kind(node) == kRule) add(body(node), after);
      if (kind(node) == kMembers) Members(*this, node).for_each_follow(add);
      if (kind(node) == kTerminal) continue;
      if (kind(node) == kRepeat && args(node)[2] > 1) after |= firsts_[node];
      const IdList<Node> items = children(node);
      for (size_t i = items.size(); i-- > 0;) {
        add(items[i], after);
        if (kind(node) != kSeq) continue;
        if (length(items[i]) > 0) after = {};
        after |= firsts_[items[i]];
      }
    }
    meter.charge(nodes.size() / 2);
  }
  ByteSet skipped;
  for (Node terminal : ignored) skipped |= firsts_[terminal];
  for (ByteSet& follow : follows_) follow |= skipped;
  for (Node terminal : ignored) follows_[terminal] = ByteSet::all();
}

}  // namespace ost
