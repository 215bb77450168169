#include "api/describe.h"

#include <cstdio>
#include <functional>

#include "json_tier/mask_builder.h"

namespace ost {
namespace {

constexpr size_t kLongestPattern = 160, kMostTokens = 12, kMostSets = 12;

std::string number(const char* format, uint32_t value) {
  char text[16];
  std::snprintf(text, sizeof text, format, value);
  return text;
}

std::string printable(Char c) {
  if (c < ' ' || c >= 0x7F) return number("\\u{%x}", to_code_point(c));
  return std::string(contains(std::string_view("\\[]()|&~*+?.{}/"), char(c)), '\\') + char(c);
}

std::string char_class(Ids ranges) {
  if (ranges.size() == 2 && ranges[0] == ranges[1]) return printable(ranges[0]);
  if (ranges[0] == 0 && ranges[1] == kCharCount - 1) return ".";
  std::string text = "[";
  for (size_t i = 0; i < ranges.size() && text.size() < kLongestPattern; i += 2) {
    text += printable(ranges[i]) + (ranges[i] < ranges[i + 1] ? "-" + printable(ranges[i + 1]) : "");
  }
  return text + "]";
}

std::string quantifier(uint32_t min, uint32_t max) {
  if (max == kUnbounded) return min == 0 ? "*" : min == 1 ? "+" : number("{%u,}", min);
  return min == 0 && max == 1 ? "?" : number("{%u,", min) + number("%u}", max);
}

// In the syntax of a regex, with & for intersection and ~ for complement.
struct PatternPrinter {
  const Patterns& patterns;
  std::function<std::string(Ids)> set;
  const char* between;  // The parts of a sequence.
  std::string text{};

  void wrapped(const char* open, Pattern p, const char* separator) {
    text += open;
    joined(p, separator);
    text += ")";
  }
  void joined(Pattern p, const char* separator) {
    for (size_t i = 0; i < patterns.children(p).size() && text.size() < kLongestPattern; ++i) {
      if (i > 0) text += separator;
      print(patterns.child(p, i));
    }
  }
  void print(Pattern p) {
    const Ids args = patterns.args(p);
    switch (patterns.kind(p)) {
      case Patterns::kSet: text += set(args); break;
      case Patterns::kWord:
        for (Char c : args) text += set(std::array{c, c});
        break;
      case Patterns::kConcat: return joined(p, between);
      case Patterns::kOr: return wrapped("(", p, "|");
      case Patterns::kAnd: return wrapped("(", p, "&");
      case Patterns::kNot: return wrapped("~(", p, "");
      case Patterns::kAhead: return wrapped("(?rest ", p, "");
      case Patterns::kBehind: return wrapped("(?before ", p, "");
      case Patterns::kIsolated: return wrapped("(?alone ", p, "");
      case Patterns::kMultiple: text += number("(?mod %u", args[0]) + number(" %u)", args[2]); break;
      case Patterns::kRepeat:
        patterns.kind(patterns.child(p)) == Patterns::kConcat ? wrapped("(", p, "") : joined(p, "");
        text += quantifier(args[1], args[2]);
    }
  }
  std::string operator()(Pattern p) {
    print(p);
    return text.size() < kLongestPattern ? text : text + "...";
  }
};

// With a bar after the first so many bytes, unless those are none.
std::string quoted(std::string_view bytes, size_t bar) {
  std::string text = " '";
  for (size_t at = 0; at <= bytes.size(); ++at) {
    if (at > 0 && at == bar) text += '|';
    if (at == bytes.size()) break;
    const uint8_t byte = uint8_t(bytes[at]);
    text += byte < ' ' || byte >= 0x7F ? number("\\x%02x", byte) : std::string(1, char(byte));
  }
  return text + "'";
}

// What both engines have in common.
class Printer {
 public:
  Printer(const Grammar& grammar, Lexicon& lexicon) : grammar_(grammar), lexicon_(lexicon) {}

  std::string name(Node node) const {
    const std::string name = grammar_.name(node);
    return name.empty() ? number("#%u", node) : name;
  }

  std::string lexer_state(LexerState state) const {
    const Pattern pattern = lexicon_.lexer.pattern(state);
    std::string text = "  lexer: ";
    text += pattern == kNone ? "no pattern here"
                             : "/" + PatternPrinter{lexicon_.patterns, char_class, ""}(pattern) + "/";
    text += lexicon_.lexer.exit(state) == kNone ? "\n" : ", may end\n";
    const Splitter::Split split = lexicon_.splitter.split(Splitter::kWholeTokens, state);
    std::vector<Token> stay;
    lexicon_.token_sets.append_to(stay, split.stay);
    if (!stay.empty()) text += "  stay:" + whole_tokens(stay) + "\n";
    for (const Splitter::Exit exit : split.exits)
      text += "  leftover:" + tokens(lexicon_.splitter.entries(exit.leftover)) + "\n";
    return text;
  }

  std::string mask(const auto& mask, bool may_end) const {
    std::vector<Id> row(lexicon_.vocabulary.mask_words());
    mask.write(row.data(), row.size());
    std::vector<Token> tokens;
    append_bits(tokens, row);
    return "mask:" + whole_tokens(tokens) + (may_end ? " <end>\n" : "\n");
  }

 protected:
  const Grammar& grammar_;
  Lexicon& lexicon_;

 private:
  std::string tokens(std::span<const Trie::Entry> entries) const {
    std::string text;
    for (const auto [token, skipped] : entries.first(std::min(entries.size(), kMostTokens))) {
      const std::string_view bytes = lexicon_.vocabulary.bytes(token);
      text += quoted(bytes, skipped);
    }
    return entries.size() > kMostTokens ? text + number(" ... (%u)", Id(entries.size())) : text;
  }
  std::string whole_tokens(std::span<const Token> ids) const {
    std::vector<Trie::Entry> entries;
    for (Token token : ids) entries.push_back({token, 0});
    return tokens(entries);
  }
};

class Describer : Printer {
 public:
  explicit Describer(TokenAutomaton& automaton)
      : Printer(automaton.rules().grammar(), automaton.lexicon()), automaton_(automaton) {}

  std::string text_state(TextState state) {
    std::string text;
    for (const TokenAutomaton::Branch& branch : automaton_.branches(state)) text += this->branch(branch);
    for (size_t i = 0; i < std::min(sets_.size(), kMostSets); ++i) text += earley_set(sets_[i]);
    const TokenAutomaton::Allowed allowed = automaton_.allowed(state);
    return text + mask(allowed.mask, allowed.may_end);
  }

 private:
  // Sets are numbered as they are mentioned, since their ids depend on what came before.
  std::string mention(EarleySet set) {
    if (!contains(sets_, set)) sets_.push_back(set);
    return number("set %u", Id(std::ranges::find(sets_, set) - sets_.begin()));
  }

  std::string branch(const TokenAutomaton::Branch& branch) {
    std::string text = branch.terminal == rules_.nothing()
                           ? "at the start"
                           : "in " + name(rules_.symbol(branch.terminal).node);
    return text + ", on " + mention(branch.set) + "\n" + lexer_state(branch.state);
  }

  std::string earley_set(EarleySet set) {
    const Parser& parser = automaton_.parser();
    std::string text = mention(set) + "\n";
    for (const auto [dot, slot] : parser.core(set).items) {
      const Pattern rest = rules_.rest(dot);
      text += "  " +
              (slot == Parser::kNoOrigin ? "the text" : name(rules_.symbol(rules_.rule_of(dot)).node)) +
              " needs ";
      if (rest != kNone)
        text += PatternPrinter{lexicon_.patterns, [&](Ids node) { return name(Node(node[0])); }, " "}(rest);
      if (rest == Patterns::kEmpty) text += "nothing";
      if (rest == kNone) text += "the rest of an object";
      text += slot == Parser::kNoOrigin ? "\n" : ", since " + mention(parser.links(set)[slot]) + "\n";
    }
    return text;
  }

  TokenAutomaton& automaton_;
  Rules& rules_ = automaton_.rules();
  std::vector<EarleySet> sets_;
};

// The words that begin with what has been read, with a bar after that.
std::string describe_words(const tier::Machine& machine, const tier::Branch& branch) {
  const tier::Words& words = machine.program().words;
  std::string text = "  words:";
  size_t count = 0;
  for (auto [word, end] = words.below(branch.cursor); word < end; ++word) {
    if (machine.is_offered(branch.place, {word, word + 1}) && ++count <= kMostTokens)
      text += quoted(words.text(word), branch.cursor.depth);
  }
  return text + (count > kMostTokens ? number(" ... (%u)\n", Id(count)) : "\n");
}

}  // namespace

std::string describe(const Grammar& grammar, tier::Machine& machine) {
  const Printer printer(grammar, machine.lexicon());
  const tier::Parse& parse = machine.parse();
  std::string text;
  for (const tier::Branch& branch : parse.branches()) {
    if (branch.place.address == tier::Program::kStart) {
      text += "at the start\n";
      continue;
    }
    const bool is_in_words = branch.state == kNone;
    text += "in " + (is_in_words ? "a word" : printer.name(machine.terminal_at(branch.place).node));
    Id depth = 0;
    for (Id frame = branch.place.caller; frame != kNone; frame = parse.frames[frame].caller) ++depth;
    text += number(", at depth %u\n", depth);
    text += is_in_words ? describe_words(machine, branch) : printer.lexer_state(branch.state);
    if (branch.value_start == 0 || branch.place.used == kNone) continue;
    text += "  used:";
    size_t count = 0;
    for (Id used = branch.place.used; used != kNone && count < kMostTokens;
         used = parse.values[used].previous, ++count)
      text += quoted(parse.value(used), 0);
    text += "\n";
  }
  tier::MaskBuilder(machine).build();
  return machine.has_given_up() ? "" : text + printer.mask(parse.allowed, parse.allowed.may_end);
}

std::string describe(TokenAutomaton& automaton, TextState state) {
  return Describer(automaton).text_state(state);
}

}  // namespace ost
