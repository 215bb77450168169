#include "grammar.h"

#include <optional>

#include "lowering.h"
#include "members.h"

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

bool is_anything(const Grammar& grammar, Node node) {
  const Ids args = grammar.args(node);
  return grammar.kind(node) == Grammar::kRepeat && args[1] == 0 && args[2] == kUnbounded &&
         std::ranges::equal(grammar.nodes[args[0]], std::array<Id, 3>{Grammar::kChars, 0, kCharCount - 1});
}

// "Any text but a few", as nearly every object has for its other keys.
bool is_cofinite(const Grammar& grammar, const std::vector<uint8_t>& traits, Node node) {
  const auto leaves_most = [&](Node part) {
    return is_anything(grammar, part) ||
           (grammar.kind(part) == Grammar::kNot && !(traits[grammar.args(part)[0]] & (kInfinite | kAsserts)));
  };
  return grammar.kind(node) == Grammar::kAnd ? std::ranges::all_of(grammar.args(node), leaves_most)
                                             : leaves_most(node);
}

}  // namespace

Ids Grammar::children(Node node) const {
  switch (kind(node)) {
    case kSeq:
    case kAlt:
    case kAnd: return args(node);
    case kRepeat:
    case kNot:
    case kAhead:
    case kBehind:
    case kTerminal: return args(node).first(1);
    default: return {};
  }
}

std::string Grammar::name(Node terminal) const {
  if (const auto named = names.find(terminal); named != names.end()) return named->second;
  const Node pattern = kind(terminal) == kText ? terminal : args(terminal)[0];
  if (spelling(terminal) == Spelling::kJsonString) return "a string";
  if (kind(pattern) != kText) return "";
  std::string quoted = "\"";
  for (Char c : args(pattern)) {
    const auto escape =
        std::ranges::find_if(kJsonEscapes, [&](auto pair) { return pair[1] == c && c != '/'; });
    if (escape != kJsonEscapes.end()) quoted += '\\';
    append_utf8(quoted, escape != kJsonEscapes.end() ? (*escape)[0] : c);
  }
  return quoted + '"';
}

void Grammar::analyse(const Alphabet& alphabet, Work& work) {
  lengths_.assign(nodes.size(), kUnbounded);
  measure_patterns(alphabet, work);
  if (!std::ranges::all_of(ignored, [&](Node node) { return is_terminal(node); })) {
    throw std::invalid_argument("only a terminal can be ignored");
  }
  sort_unique(ignored);
  std::erase_if(ignored, [&](Node terminal) { return !is_productive(terminal); });
  // JSON does without follow sets, so that all schemas share their lexer states.
  for (Node node = 0; node < nodes.size(); ++node) {
    const bool is_json = kind(node) == kMembers || is_distinct(node) ||
                         (is_terminal(node) && spelling(node) == Spelling::kJsonString);
    if (!is_json) continue;
    if (contextual_)
      throw std::invalid_argument("JSON cannot be mixed with terminals that see their context");
    return;
  }
  find_firsts(work);
  find_follows(work);
}

uint32_t Grammar::measure(Node node) const {
  uint64_t total = kind(node) == kAlt ? kUnbounded : 0;
  switch (kind(node)) {
    case kAlt:
      for (Node item : args(node)) total = std::min<uint64_t>(total, length(item));
      return uint32_t(total);
    case kSeq:
      for (Node item : args(node)) {
        if (!is_productive(item)) return kUnbounded;
        total += length(item);
      }
      return finite(total);
    case kRepeat: {
      const Ids a = args(node);
      if (a[1] > a[2] || (a[1] > 0 && !is_productive(a[0]))) return kUnbounded;
      return finite(uint64_t(a[1]) * length(a[0]));
    }
    case kMembers: return Members(*this, node).length();
    default: return kind(node) == kMultiple;
  }
}

void Grammar::measure_patterns(const Alphabet& alphabet, Work& work) {
  std::vector<uint8_t> traits(nodes.size());
  std::vector<Node> symbolic;
  // The proofs have patterns of their own, so that a hard one holds no lock and leaves nothing behind.
  std::optional<Patterns> patterns;
  std::optional<Lowering> lowering;
  const bool writes_json = alphabet.is_complete() || alphabet.has_json_escapes();

  const auto measure_terminal = [&](Node node) -> uint32_t {
    const Node pattern = args(node)[0];
    const bool json = spelling(node) == Spelling::kJsonString,
               in_context = spelling(node) == Spelling::kInContext;
    if (traits[pattern] & kSymbolic)
      throw std::invalid_argument("a terminal or a rule stands inside a pattern");
    if (json && !alphabet.has('"')) return kUnbounded;
    uint32_t length = lengths_[pattern];
    if (traits[pattern] & kNeedsProof && !(json && writes_json && is_cofinite(*this, traits, pattern))) {
      if (!patterns) lowering.emplace(*this, patterns.emplace(work), alphabet);
      const Pattern lowered = lowering->terminal(node);
      const bool sees_context = in_context && traits[pattern] & kAsserts;
      contextual_ |= sees_context;
      // Whether such a terminal can match depends on its neighbours, which is for `Guards` to find.
      if (!sees_context && !patterns->is_live(lowered)) return kUnbounded;
      length = finite(std::max<uint32_t>(patterns->min_length(lowered), !patterns->nullable(lowered)));
    }
    if (length == kUnbounded) return length;
    return json ? finite(uint64_t(length) + 2) : std::max<uint32_t>(length, in_context);
  };

  for (Node node = 0; node < nodes.size(); ++node) {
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
    } else if (k != kRule) {
      lengths_[node] = measure(node);
    }
    if (k >= kAnd && k <= kMultiple) trait |= kNeedsProof;
    if (k == kAhead || k == kBehind) trait |= kAsserts;
    if (k == kRepeat || k == kNot || k == kMultiple) trait |= kInfinite;
    if (k >= kTerminal) trait = kSymbolic;
    if (k == kChars || k == kMembers || (k >= kAnd && k <= kMultiple)) trait |= kNoBody;
    if (trait & kSymbolic && k != kTerminal && k != kRule) symbolic.push_back(node);
  }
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
      work.charge(1 + args(node).size() / 16);
    }
  }
}

void Grammar::find_firsts(Work& work) {
  firsts_.resize(nodes.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (Node node = 0; node < nodes.size(); ++node) {
      const Ids a = args(node);
      ByteSet first = firsts_[node];
      if (kind(node) == kText && !a.empty()) first.add(lead_of(a[0]));
      for (size_t i = 0; kind(node) == kChars && i < a.size(); i += 2)
        first.add(lead_of(a[i]), lead_of(a[i + 1]));
      if (kind(node) == kNot || kind(node) == kMultiple) first = ByteSet::all();
      if (kind(node) == kRule) first = firsts_[body(node)];
      if (kind(node) != kAhead && kind(node) != kBehind) {
        for (Node child : children(node)) {
          first |= firsts_[child];
          if (kind(node) == kSeq && length(child) > 0) break;
        }
      }
      changed |= first != firsts_[node];
      firsts_[node] = first;
    }
    work.charge(nodes.size() / 2);
  }
}

void Grammar::find_follows(Work& work) {
  follows_.resize(nodes.size());
  for (bool changed = true; changed;) {
    changed = false;
    const auto add = [&](Node node, ByteSet bytes) {
      bytes |= follows_[node];
      changed |= bytes != follows_[node];
      follows_[node] = bytes;
    };
    for (Node node = nodes.size(); node-- > 0;) {
      ByteSet after = follows_[node];
      if (kind(node) == kRule) add(body(node), after);
      if (kind(node) == kTerminal) continue;
      if (kind(node) == kRepeat && args(node)[2] > 1) after |= firsts_[node];
      const Ids items = children(node);
      for (size_t i = items.size(); i-- > 0;) {
        add(items[i], after);
        if (kind(node) != kSeq) continue;
        if (length(items[i]) > 0) after = {};
        after |= firsts_[items[i]];
      }
    }
    work.charge(nodes.size() / 2);
  }
  ByteSet skipped;
  for (Node terminal : ignored) skipped |= firsts_[terminal];
  for (ByteSet& follow : follows_) follow |= skipped;
  for (Node terminal : ignored) follows_[terminal] = ByteSet::all();
}

}  // namespace ost
