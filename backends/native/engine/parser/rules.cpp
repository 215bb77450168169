#include "parser/rules.h"

namespace ost {
namespace {

// Calls `take(symbol, derivative)` for each way on from a body.
template <class Take>
void for_each_symbol(Patterns& patterns, Pattern body, Take take) {
  const Moves<Pattern> moves = patterns.moves(body);
  for (size_t i = 0; i + 1 < moves.size(); ++i) {
    if (moves[i].target == Patterns::kNothing) continue;
    for (Char node = moves[i].first; node < moves[i + 1].first; ++node) take(Node(node), moves[i].target);
  }
}

bool is_numeral(std::string_view text) {
  return text.find_first_not_of("-.0123456789") == text.npos && text.find_first_not_of("-.") != text.npos;
}

}  // namespace

Rules::Rules(const Grammar& grammar, Lexicon& lexicon)
    : grammar_(grammar),
      vocabulary_(lexicon.vocabulary),
      patterns_(lexicon.patterns),
      lexer_(lexicon.lexer),
      lowering_(grammar, patterns_, vocabulary_.alphabet()),
      lookahead_(grammar, lowering_, patterns_, lexer_),
      top_(intern_symbol(grammar.start, Patterns::kNothing, lookahead_.end_of_text(), top_entry())),
      nothing_(intern_symbol(grammar.start, Patterns::kNothing, kAnyGoal, top_entry(), true)) {
  lowering_.prepare();
}

LexerState Rules::first_state() {
  if (!lookahead_.covers_top())
    return lexer_.start(Patterns::kEmpty, lexer_.mode(Encoding::kPlain, ByteSet::all()), Lexer::kFree);
  return lexer_.start(Patterns::kEmpty, lexer_.mode(Encoding::kInContext, ByteSet::all(), {}, ByteSet::all()),
                      lookahead_.first_boundary());
}

Symbol Rules::intern_symbol(Node node, Pattern used, Goal goal, Entry entry, bool ignored) {
  return symbol_ids_.memo({node, used, goal << 3 | entry << 1 | ignored}, [&] {
    const bool is_rule = grammar_.kind(node) == Grammar::kRule;
    int16_t first_byte = -1;
    bool ends_text = false;
    if (!is_rule && !grammar_.literal(node).empty()) {
      first_byte = int16_t(lead_of(grammar_.literal(node)[0]));
    } else if (grammar_.is_token(node)) {
      const Ids ids = grammar_.args(grammar_.child(node));
      first_byte = kReferenceLead;
      ends_text = ids.front() == ids.back() && vocabulary_.is_eos(Token(ids.front()));
    } else if (!is_rule && grammar_.encoding(node) == Encoding::kJsonString) {
      first_byte = '"';
    }
    symbols_.push_back({node, used, goal, kNone, first_byte, entry, grammar_.max_tokens(node), is_rule,
                        grammar_.length(node) == 0, grammar_.is_distinct(node), ignored, ends_text});
    return Symbol(symbols_.size() - 1);
  });
}

Rules::Field Rules::used_field(Node terminal) const {
  return grammar_.encoding(terminal) == Encoding::kJsonString ? kUsedStrings : kUsedPlain;
}

Symbol Rules::symbol_at(Ids dot_key, Node node, Goal goal) {
  Entry entry = Entry(dot_key[kEntry]);
  if (grammar_.is_contextual() && grammar_.is_opaque(node)) {
    entry = kOutside;
  } else if (grammar_.is_contextual() && entry == kOutside && grammar_.has_scope(node, Scope::kOwn)) {
    entry = kFirstInScope;
    goal = lookahead_.end_of_text();
  }
  const Pattern used = grammar_.is_distinct(node) ? Pattern(dot_key[used_field(node)]) : Patterns::kNothing;
  return intern_symbol(node, used, goal, entry);
}

LexerState Rules::start(Symbol terminal, Boundary boundary) {
  const auto compute = [&] {
    const SymbolFacts facts = symbols_[terminal];
    if (facts.entry != kInside && !lexer_.may_end_text(boundary)) return Lexer::kDead;
    if (facts.entry == kOutside) {
      const LexerMode mode = lexer_.mode(grammar_.encoding(facts.node), grammar_.follow(facts.node));
      return lowering_.start(lexer_, facts.node, mode, Lexer::kFree, facts.used);
    }
    return lowering_.start(lexer_, facts.node, lookahead_.mode(facts.node, facts.goal),
                           facts.entry == kInside ? boundary : lookahead_.first_boundary());
  };
  if (boundary != Lexer::kFree) return memo_.memo({kStartMemo, terminal, boundary}, compute);
  if (symbols_[terminal].start == kNone) symbols_[terminal].start = compute();
  return symbols_[terminal].start;
}

void Rules::add_ignored(std::vector<Symbol>& terminals, bool may_end) {
  if (grammar_.ignored.empty()) return;
  Goal goal = kAnyGoal;
  if (lookahead_.restricts() && lookahead_.covers_top()) {
    goal = may_end ? lookahead_.end_of_text() : kNoGoal;
    for (Symbol terminal : terminals) {
      goal = lookahead_.either(
          goal, lookahead_.before(patterns_.one(symbols_[terminal].node), symbols_[terminal].goal));
    }
  }
  if (goal == kNoGoal) return;
  for (Node node : grammar_.ignored) {
    terminals.push_back(intern_symbol(node, Patterns::kNothing, goal,
                                      grammar_.is_opaque(node) ? kOutside : top_entry(), true));
  }
}

Dot Rules::intern_dot(Ids key) {
  const Dot dot = dot_keys_.intern(key);
  if (dot == dots_.size()) dots_.emplace_back();
  return dot;
}

Dot Rules::first_dot(Symbol rule) {
  return memo_.memo({kFirstDotMemo, rule}, [&] {
    const Node body = grammar_.body(symbols_[rule].node);
    constexpr Pattern kUnused = Patterns::kNothing;
    if (grammar_.kind(body) != Grammar::kMembers)
      return intern_dot({rule, symbols_[rule].entry, kUnused, kUnused, lowering_.body(body)});
    return intern_dot({rule, kOutside, kUnused, kUnused, kBeforeOpen, kNone, 0, 0, 0});
  });
}

Members Rules::members_of(Ids dot_key) const {
  return {grammar_, grammar_.body(symbols_[dot_key[kRule]].node)};
}

Members::Progress Rules::progress_of(Ids dot_key) {
  const Ids fields = dot_key.subspan(kProgress);
  return {fields[0], fields[1], fields[2], {fields.begin() + 3, fields.end()}};
}

bool Rules::is_used_up(Ids dot_key, Node node) {
  return grammar_.is_distinct(node) && dot_key[used_field(node)] != Patterns::kNothing &&
         start(symbol_at(dot_key, node, kAnyGoal), Lexer::kFree) == Lexer::kDead;
}

// Whether a body has a distinct terminal that can run out of values, or of ways to go on.
bool Rules::can_run_out(Node node) {
  return memo_.memo({kRunOutMemo, node}, [&]() -> Id {
    Meter::Nested nested(patterns_.meter());
    if (grammar_.is_terminal(node)) {
      return grammar_.is_distinct(node) &&
             (grammar_.encoding(node) != Encoding::kJsonString ||
              patterns_.without_exceptions(lowering_.terminal(node)) != Patterns::kAnything);
    }
    if (grammar_.kind(node) != Grammar::kMembers) {
      return std::ranges::any_of(grammar_.children(node), [&](Node child) { return can_run_out(child); });
    }
    const Members members(grammar_, node);
    for (Id member = members.named_count(); member < members.size(); ++member) {
      if (can_run_out(members.key(member))) return true;
    }
    return false;
  });
}

void Rules::expand(Dot dot) {
  const Ids key = dot_keys_[dot];
  DotFacts facts;
  edges_.clear();
  is_object(key) ? expand_object(key, facts, edges_) : expand_regular(key, facts, edges_);
  facts.edges = pool_.copy(edges_);
  facts.has_nullable_edge =
      std::ranges::any_of(edges_, [&](DotEdge edge) { return symbols_[edge.symbol].is_nullable; });
  facts.expanded = true;
  dots_[dot] = facts;
  patterns_.meter().charge(2 + edges_.size());
}

void Rules::expand_regular(Ids key, DotFacts& facts, std::vector<DotEdge>& edges) {
  const SymbolFacts rule = symbols_[key[kRule]];
  facts.accepts = patterns_.nullable(derivative(key));
  facts.can_run_out = grammar_.has_distinct() && can_run_out(grammar_.body(rule.node));
  for_each_symbol(patterns_, derivative(key), [&](Node node, Pattern rest) {
    if (facts.can_run_out) {
      bool goes_on = patterns_.nullable(rest);
      for_each_symbol(patterns_, rest,
                      [&](Node next, Pattern) { goes_on = goes_on || !is_used_up(key, next); });
      if (!goes_on || is_used_up(key, node)) return;
    }
    const Goal goal = rule.entry == kOutside ? kAnyGoal : lookahead_.before(rest, rule.goal);
    if (goal != kNoGoal) edges.push_back({symbol_at(key, node, goal), rest});
  });
}

void Rules::expand_object(Ids key, DotFacts& facts, std::vector<DotEdge>& edges) {
  const Members members = members_of(key);
  const auto add = [&](Node node, Id choice) {
    if (grammar_.is_productive(node)) edges.push_back({symbol_at(key, node, kAnyGoal), choice});
  };
  const Id phase = key[kPhase];
  facts.accepts = phase == kClosed;
  if (phase == kBeforeColon) add(members.punctuation(Members::kColon), kBeforeValue);
  if (phase == kBeforeValue) add(Node(key[kValue]), kAfterValue);
  if (phase == kBeforeColon || phase == kBeforeValue || phase == kClosed) return;

  const Node object = grammar_.body(symbols_[key[kRule]].node);
  const Members::Progress progress = progress_of(key);
  const KeyTrie* trie = grammar_.key_trie(object);
  const bool by_fragments = trie && members.count_offered(progress, *trie) > KeyTrie::kFewKeys;
  if (by_fragments && (phase == kBeforeKey || phase == kInKey)) {
    const KeyTrie::Fragment& parent = trie->fragments[phase == kInKey ? key[kValue] : 0];
    for (Id child = parent.first_child; child < parent.end_child; ++child) {
      const KeyTrie::Fragment& fragment = trie->fragments[child];
      if (!members.offers(progress, *trie, fragment.members)) continue;
      add(fragment.text, fragment.members.size() == 1 ? fragment.members[0] : child | kIsFragment);
    }
    patterns_.meter().charge(parent.end_child - parent.first_child + progress.taken.size() / 4);
    if (phase == kInKey) return;
  }
  std::vector<Id> choices = members.choices(progress, by_fragments ? trie : nullptr);
  patterns_.meter().charge((trie ? choices.size() + progress.taken.size() : members.size()) / 4);
  facts.can_run_out = phase != kBeforeOpen && can_run_out(object);
  if (facts.can_run_out)
    std::erase_if(choices, [&](Id member) { return is_used_up(key, members.key(member)); });
  if (phase == kBeforeKey) {
    for (Id member : choices) add(members.key(member), member);
    return;
  }
  if (by_fragments || !choices.empty())
    add(members.punctuation(phase == kBeforeOpen ? Members::kOpen : Members::kComma), kBeforeKey);
  if (members.may_close(progress, trie)) {
    add(members.punctuation(phase == kBeforeOpen ? Members::kEmpty : Members::kClose), kClosed);
  }
}

Dot Rules::after(Dot dot, DotEdge edge, Lexeme lexeme, bool is_empty) {
  const Ids key = dot_keys_[dot];
  key_.assign(key.begin(), key.end());
  if (key[kEntry] == kFirstInScope && !is_empty) key_[kEntry] = kInside;
  if (const SymbolFacts& symbol = symbols_[edge.symbol]; symbol.is_distinct && lexeme != kNone) {
    key_[used_field(symbol.node)] = with_lexeme(symbol.used, symbol.node, lexeme);
  }
  if (!is_object(key)) {
    key_[kDerivative] = edge.choice;
  } else if (edge.choice & kIsFragment) {
    key_[kPhase] = kInKey;
    key_[kValue] = edge.choice & ~kIsFragment;
  } else if (key[kPhase] == kBeforeKey || key[kPhase] == kInKey) {
    const Members members = members_of(key);
    Members::Progress progress = progress_of(key);
    members.take(progress, edge.choice);
    key_.resize(kPhase);
    key_.insert(key_.end(), {kBeforeColon, members.value(edge.choice), progress.position, progress.count,
                             progress.others});
    key_.insert(key_.end(), progress.taken.begin(), progress.taken.end());
  } else if (edge.choice == kClosed) {
    key_.assign({key[kRule], kOutside, Patterns::kNothing, Patterns::kNothing, kClosed, kNone, 0, 0, 0});
  } else {
    key_[kPhase] = edge.choice;
    if (edge.choice == kAfterValue) key_[kValue] = kNone;
  }
  return intern_dot(key_);
}

Lexeme Rules::extend(Lexeme lexeme, uint8_t byte) {
  return lexeme_ids_.memo({lexeme, byte}, [&] {
    lexemes_.emplace_back(lexeme, byte);
    return Lexeme(lexemes_.size() - 1);
  });
}

// Adds every way to write the lexeme's value.
Pattern Rules::with_lexeme(Pattern used, Node terminal, Lexeme lexeme) {
  std::string text;
  for (; lexeme != kEmptyLexeme; lexeme = lexemes_[lexeme].first) text += char(lexemes_[lexeme].second);
  std::ranges::reverse(text);
  if (grammar_.encoding(terminal) == Encoding::kJsonString) {
    return patterns_.with_text(used, decode_json_string(text), Patterns::kEmpty);
  }
  if (!is_numeral(text)) return patterns_.with_text(used, decode_utf8(text), Patterns::kEmpty);

  if (text.find('.') != text.npos) text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  Pattern padding = patterns_.repeat(patterns_.one('0'), 0, kUnbounded);
  if (text.find('.') == text.npos)
    padding = patterns_.repeat(patterns_.concat(patterns_.one('.'), padding), 0, 1);
  if (text == "0" || text == "-0")
    used = patterns_.with_text(used, decode_utf8(text == "0" ? "-0" : "0"), padding);
  return patterns_.with_text(used, decode_utf8(text), padding);
}

bool Rules::is_skipped(Dot dot, DotEdge edge) {
  // Otherwise a loop with a large count would be skipped through once for each round.
  const Ids key = dot_keys_[dot];
  return symbols_[edge.symbol].is_nullable &&
         (is_object(key) || !patterns_.is_one_round_less(derivative(key), Pattern(edge.choice)));
}

Dot Rules::join_counts(Dot a, Dot b) {
  const Ids key = dot_keys_[a];
  if (!std::ranges::equal(key.first(kDerivative), dot_keys_[b].first(kDerivative))) return kNone;
  const Pattern both = patterns_.either(rest(a), rest(b));
  if (patterns_.kind(both) == Patterns::kOr) return kNone;
  return intern_dot({key[kRule], key[kEntry], key[kUsedStrings], key[kUsedPlain], both});
}

Dot Rules::representative(Dot dot) {
  const Ids key = dot_keys_[dot];
  if (is_object(key) || (key[kEntry] != kOutside && lookahead_.restricts())) return dot;
  const Pattern clamped = patterns_.clamp(derivative(key), vocabulary_.reach() + 1);
  return clamped == key[kDerivative]
             ? dot
             : intern_dot({key[kRule], key[kEntry], key[kUsedStrings], key[kUsedPlain], clamped});
}

uint32_t Rules::body_length(Pattern body) {
  return memo_.memo({kLengthMemo, body}, [&] {
    Meter::Nested nested(patterns_.meter());
    const Ids args = patterns_.args(body);
    uint64_t length = 0;
    switch (patterns_.kind(body)) {
      case Patterns::kSet: return finite(grammar_.length(Node(args[0])));
      case Patterns::kRepeat: return finite(uint64_t(args[1]) * body_length(patterns_.child(body)));
      case Patterns::kConcat:
        for (Pattern part : patterns_.children(body)) length += body_length(part);
        return finite(length);
      default:
        length = kUnbounded;
        for (Pattern option : patterns_.children(body))
          length = std::min<uint64_t>(length, body_length(option));
        return finite(length);
    }
  });
}

uint32_t Rules::remaining_length(Dot at) {
  const Ids key = dot_keys_[at];
  if (!is_object(key)) return body_length(derivative(key));
  const Members members = members_of(key);
  if (key[kPhase] == kClosed) return 0;
  if (key[kPhase] == kBeforeOpen) return members.length();
  if (key[kPhase] == kAfterValue) {
    return finite(uint64_t(members.remaining_length(progress_of(key))) +
                  grammar_.length(members.punctuation(Members::kClose)));
  }
  uint64_t best = kUnbounded;
  for (const DotEdge edge : dot(at).edges) {
    const uint64_t first = grammar_.length(symbols_[edge.symbol].node);
    if (first < best) best = std::min(best, first + remaining_length(after(at, edge, kNone)));
  }
  return finite(best);
}

size_t Rules::bytes() const {
  return lowering_.bytes() + lookahead_.bytes() + bytes_of(symbols_) + dot_keys_.bytes() + bytes_of(dots_) +
         bytes_of(lexemes_) + symbol_ids_.bytes() + lexeme_ids_.bytes() + memo_.bytes() + pool_.bytes();
}

}  // namespace ost
