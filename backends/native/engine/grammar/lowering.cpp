#include "grammar/lowering.h"

namespace ost {
namespace {

// So many texts become a trie, in which a derivative costs no more than the characters that can come next.
constexpr size_t kManyTexts = 64, kVeryManyTexts = 512;
constexpr uint32_t kMaxTrieDepth = 16;
constexpr size_t kLongestWord = 64;  // Each derivative of a word is a copy.

}  // namespace

bool Lowering::is_word_list(Node node) const {
  return grammar_.kind(node) == Grammar::kAlt && grammar_.args(node).size() >= kManyTexts &&
         std::ranges::all_of(grammar_.children(node),
                             [&](Node item) { return grammar_.kind(item) == Grammar::kText; });
}

void Lowering::prepare() {
  grammar_.for_each([&](Node node) {
    if (grammar_.args(node).size() >= kVeryManyTexts && is_word_list(node)) pattern(node);
  });
}

// The texts all begin with the same `start` characters, which are left out.
Pattern Lowering::trie_of(std::span<const Ids> texts, size_t start, uint32_t depth) {
  std::vector<Pattern> options, items;
  for (auto first = texts.begin(); first != texts.end();) {
    const bool groups = first->size() > start && depth < kMaxTrieDepth;
    const auto end = std::find_if(first + 1, texts.end(),
                                  [&](Ids text) { return !groups || text[start] != (*first)[start]; });
    const Ids common(first->begin(), std::ranges::mismatch(*first, end[-1]).in1);
    items.clear();
    if (const Ids rest = common.subspan(start); end - first == 1 && rest.size() <= kLongestWord) {
      items.push_back(patterns_.word(rest));
    } else {
      for (Char c : rest) items.push_back(patterns_.one(c));
    }
    if (end - first > 1) items.push_back(trie_of({first, end}, common.size(), depth + 1));
    options.push_back(sequence(items));
    first = end;
  }
  return patterns_.any_of(options);
}

Pattern Lowering::terminal(Node node) {
  if (grammar_.kind(node) == Grammar::kText)
    return lower(node, alphabet_.is_complete() ? kUnrestricted : kRestricted);
  const bool writes_all = alphabet_.is_complete() || grammar_.is_token(node) ||
                          (has_escapes(grammar_.encoding(node)) && alphabet_.has_json_escapes());
  const Pattern pattern = lower(grammar_.child(node), writes_all ? kUnrestricted : kRestricted);
  // In such a grammar the lexer reads every terminal in its context.
  const bool must_not_see = grammar_.is_contextual() && !is_in_context(grammar_.encoding(node));
  return must_not_see ? patterns_.isolate(pattern) : pattern;
}

LexerState Lowering::start(Lexer& lexer, Node node, LexerMode mode, Boundary boundary, Pattern used) {
  if (const Ids text = grammar_.literal(node); !text.empty() && used == Patterns::kNothing) {
    if (const LexerState state = lexer.start_literal(text, mode, boundary); state != kNone) return state;
  }
  return lexer.start(patterns_.both(terminal(node), patterns_.negate(used)), mode, boundary);
}

// In runs, so that whatever recurses along a long sequence stays shallow.
Pattern Lowering::sequence(std::vector<Pattern>& items) {
  constexpr size_t kRun = 64;
  while (items.size() > 1) {
    size_t runs = 0;
    for (size_t first = 0; first < items.size(); first += kRun) {
      Pattern run = Patterns::kEmpty;
      for (size_t i = std::min(first + kRun, items.size()); i-- > first;)
        run = patterns_.concat(items[i], run);
      items[runs++] = run;
    }
    items.resize(runs);
  }
  return items.empty() ? Patterns::kEmpty : items[0];
}

Pattern Lowering::lower(Node node, Level level) {
  const Grammar::Kind kind = grammar_.kind(node);
  const Ids args = grammar_.args(node);
  if (level == kSymbols && (grammar_.is_terminal(node) || kind == Grammar::kRule)) {
    // A symbol that can only be empty would keep a finished rule open, and right recursion quadratic.
    if (args.empty() || (grammar_.length(node) == 0 && !grammar_.first(node).any())) return Patterns::kEmpty;
    return grammar_.is_productive(node) ? patterns_.one(node) : Patterns::kNothing;
  }
  return memo_.memo({node, level}, [&] {
    if (kind == Grammar::kText) {
      std::vector<Pattern> chars;
      chars.reserve(args.size());
      for (Char c : args)
        chars.push_back(level != kRestricted || alphabet_.has(c) ? patterns_.one(c) : Patterns::kNothing);
      return sequence(chars);
    }
    if (kind == Grammar::kChars)
      return patterns_.set((level == kRestricted ? alphabet_ : Alphabet{}).restrict(args));
    if (level == kUnrestricted && is_word_list(node)) {
      std::vector<Ids> texts;
      for (Node item : grammar_.children(node)) texts.push_back(grammar_.args(item));
      patterns_.meter().charge(texts.size());
      std::ranges::sort(texts, std::ranges::lexicographical_compare);
      return trie_of(texts, 0, 0);
    }
    const Pattern pattern = lower_parent(node, level);
    if (level != kRestricted || (kind != Grammar::kNot && kind != Grammar::kMultiple)) return pattern;
    return patterns_.both(pattern, patterns_.repeat(patterns_.set(alphabet_.ranges), 0, kUnbounded));
  });
}

Pattern Lowering::lower_parent(Node node, Level level) {
  Meter::Nested nested(patterns_.meter());
  const Grammar::Kind kind = grammar_.kind(node);
  const Ids args = grammar_.args(node);
  // What is only looked at or excluded need not be writable.
  if (kind == Grammar::kNot || kind == Grammar::kAhead || kind == Grammar::kBehind) level = kUnrestricted;
  std::vector<Pattern> items;
  for (Node child : grammar_.children(node)) {
    const bool is_word = kind == Grammar::kAlt && level == kUnrestricted &&
                         grammar_.kind(child) == Grammar::kText &&
                         grammar_.args(child).size() <= kLongestWord;
    items.push_back(is_word ? patterns_.word(grammar_.args(child)) : lower(child, level));
  }
  switch (kind) {
    case Grammar::kSeq: return sequence(items);
    case Grammar::kAlt: return patterns_.any_of(items);
    case Grammar::kAnd: return patterns_.all_of(items);
    case Grammar::kRepeat:
      return patterns_.repeat(
          items[0],
          level == kSymbols && args[1] <= args[2] && grammar_.length(grammar_.child(node)) == 0 ? 0 : args[1],
          args[2]);
    case Grammar::kNot: return patterns_.negate(items[0]);
    case Grammar::kAhead: return patterns_.ahead(items[0]);
    case Grammar::kBehind: return patterns_.behind(items[0]);
    case Grammar::kMultiple: return patterns_.multiple(args[0], args[1]);
    default: throw std::invalid_argument("a terminal or a rule stands inside a pattern");
  }
}

}  // namespace ost
