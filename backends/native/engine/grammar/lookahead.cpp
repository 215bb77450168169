#include "grammar/lookahead.h"

namespace ost {

Lookahead::Lookahead(const Grammar& grammar, Lowering& lowering, Patterns& patterns, Lexer& lexer)
    : grammar_(grammar), lowering_(lowering), patterns_(patterns), lexer_(lexer), boundaries_{Lexer::kFree} {
  if (!grammar.is_contextual()) return;
  explore();
  restricts_ = !always_escapes();
  if (!restricts_) return;
  merge_equivalent();
  relate();
  for (Node scope : scopes_) {
    if (!goals_[before(lowering_.body(grammar.body(scope)), end_of_text_)].has(0)) refuse();
  }
}

// Adds the symbols under a rule, and says whether one of those that it is the nearest scope of sees its
// context.
bool Lookahead::gather(Node scope) {
  bool sees_context = false;
  for (std::vector<Node> pending{grammar_.body(scope)}; !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    if (gathered_[node] || !grammar_.is_productive(node)) continue;
    gathered_[node] = true;
    const bool is_rule = grammar_.kind(node) == Grammar::kRule;
    if (!is_rule && !grammar_.is_terminal(node)) {
      append(pending, grammar_.children(node));
    } else if (!is_rule || grammar_.is_opaque(node)) {
      terminals_.push_back(node);
      sees_context |= grammar_.sees_context(node);
    } else if (!grammar_.has_scope(node, Scope::kOwn)) {
      rules_.push_back(node);
      pending.push_back(grammar_.body(node));
    }
  }
  return sees_context;
}

void Lookahead::explore() {
  gathered_.resize(grammar_.nodes.size());
  covers_top_ = gather(grammar_.start) ||
                std::ranges::any_of(grammar_.ignored, [&](Node node) { return grammar_.sees_context(node); });
  if (covers_top_) {
    scopes_.push_back(grammar_.start);
  } else {
    gathered_.assign(gathered_.size(), false);
    terminals_.clear();
    rules_.clear();
  }
  grammar_.for_each([&](Node node) {
    if (!grammar_.has_scope(node, Scope::kOwn) || !grammar_.is_productive(node) || grammar_.is_opaque(node))
      return;
    scopes_.push_back(node);
    gather(node);
    beyond_ |= grammar_.follow(node);
  });
  append(rules_, scopes_);
  for (Node terminal : terminals_) {
    if (grammar_.is_opaque(terminal)) beyond_ |= grammar_.first(terminal);
  }
  std::vector<Pattern> behinds;
  named_by_rules_ = terminals_.size();
  std::ranges::copy_if(grammar_.ignored, std::back_inserter(terminals_),
                       [&](Node node) { return !gathered_[node]; });
  grammar_.for_each([&](Node node) {
    if (grammar_.kind(node) != Grammar::kBehind) return;
    if (const Pattern p = lowering_.pattern(node); patterns_.kind(p) == Patterns::kBehind)
      behinds.push_back(p);
  });
  sort_unique(behinds);
  boundaries_[0] = lexer_.first_boundary(behinds);

  IdMap indices;
  indices.put({boundaries_[0]}, Id{0});
  std::vector<LexerMode> modes;
  for (Node terminal : terminals_)
    modes.push_back(grammar_.is_opaque(terminal) ? kNone : mode(terminal, kAnyGoal));
  for (size_t from = 0; from < boundaries_.size(); ++from) {
    for (size_t i = 0; i < terminals_.size(); ++i) {
      const Node terminal = terminals_[i];
      patterns_.meter().charge(4);
      std::vector<Id>& exits = exits_[terminal].emplace_back();
      if (grammar_.length(terminal) == 0) exits.push_back(Id(from));
      const auto add = [&](Boundary exit) {
        exits.push_back(indices.memo({exit}, [&] {
          boundaries_.push_back(exit);
          return Id(boundaries_.size() - 1);
        }));
      };
      if (!grammar_.is_opaque(terminal)) {
        std::ranges::for_each(lexer_.exits(lowering_.start(lexer_, terminal, modes[i], boundaries_[from])),
                              add);
      } else if (lexer_.may_end_text(boundaries_[from])) {
        add(Lexer::kFree);
      }
    }
  }
}

// Whether from every boundary, perhaps after ignored text, each terminal can come and the text can end.
bool Lookahead::always_escapes() const {
  for (Id from = 0; from < boundaries_.size(); ++from) {
    std::vector<Id> reached{from};
    for (size_t i = 0; i < reached.size(); ++i) {
      for (Node terminal : grammar_.ignored) {
        for (Id exit : exits_.at(terminal)[reached[i]]) {
          patterns_.meter().charge(1 + reached.size() / 16);
          if (!contains(reached, exit)) reached.push_back(exit);
        }
      }
    }
    if (std::ranges::none_of(reached, [&](Id at) { return lexer_.may_end_text(boundaries_[at]); }))
      return false;
    for (Node terminal : std::span(terminals_).first(named_by_rules_)) {
      if (std::ranges::all_of(reached, [&](Id at) { return exits_.at(terminal)[at].empty(); })) return false;
    }
  }
  return true;
}

// Partition refinement, as in minimizing a DFA whose letters are the terminals. Conditions that outlive their
// terminal, like those of lazy strings, multiply the boundaries, but few of these differ in what can follow.
void Lookahead::merge_equivalent() {
  std::vector<Id> class_of(boundaries_.size()), signature;
  const auto classes_of = [&](std::vector<Id> indices) {
    patterns_.meter().charge(1 + indices.size() / 8);
    for (Id& index : indices) index = class_of[index];
    sort_unique(indices);
    return indices;
  };
  std::vector<Id> firsts;  // The first boundary of each class.
  for (size_t count = 0; firsts.empty() || firsts.size() > count;) {
    count = firsts.size();
    firsts.clear();
    Interner<> signatures;
    std::vector<Id> refined;
    for (Id from = 0; from < boundaries_.size(); ++from) {
      signature.assign(1, lexer_.may_end_text(boundaries_[from]));
      for (Node terminal : terminals_) {
        append(signature, classes_of(exits_.at(terminal)[from]));
        signature.push_back(kNone);
      }
      refined.push_back(signatures.intern(signature));
      if (refined.back() == firsts.size()) firsts.push_back(from);
    }
    if (firsts.size() > sizeof(Row) * 8) {
      throw LimitError(
          "the terminals of this grammar can end in too many different ways; simplify them or pass "
          "lexer=\"complete\"");
    }
    class_of = std::move(refined);
  }
  classes_.resize(firsts.size());
  for (Id i = 0; i < boundaries_.size(); ++i) classes_[class_of[i]].push_back(boundaries_[i]);
  for (auto& [terminal, exits] : exits_) {
    std::vector<std::vector<Id>> merged;
    for (Id first : firsts) merged.push_back(classes_of(exits[first]));
    exits = std::move(merged);
  }
}

Lookahead::Relation Lookahead::identity() const {
  Relation relation(classes_.size());
  for (Id i = 0; i < relation.size(); ++i) relation[i].add(i);
  return relation;
}

Lookahead::Relation Lookahead::unite(Relation a, const Relation& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] |= b[i];
  return a;
}

Lookahead::Relation Lookahead::compose(const Relation& a, const Relation& b) {
  Relation both(a.size());
  for (size_t i = 0; i < a.size(); ++i) a[i].for_each([&](unsigned middle) { both[i] |= b[middle]; });
  patterns_.meter().charge(1 + a.size() / 2);
  return both;
}

Lookahead::Relation Lookahead::power(Relation base, uint32_t exponent) {
  Relation result = identity();
  for (; exponent > 0; exponent /= 2, base = compose(base, base)) {
    if (exponent & 1) result = compose(result, base);
  }
  return result;
}

void Lookahead::relate() {
  const uint32_t count = uint32_t(classes_.size());
  for (Node terminal : terminals_) {
    Relation& relation = symbols_[terminal] = Relation(count);
    for (Id from = 0; from < count; ++from) {
      for (Id exit : exits_[terminal][from]) relation[from].add(exit);
    }
  }
  Relation skip = identity();
  for (Node terminal : grammar_.ignored) skip = unite(skip, symbols_[terminal]);
  skip = power(skip, count);
  for (Node terminal : terminals_) symbols_[terminal] = compose(skip, symbols_[terminal]);
  Row ends;
  for (Id i = 0; i < count; ++i) {
    if (lexer_.may_end_text(classes_[i][0])) ends.add(i);
  }
  end_of_text_ = intern(sources(skip, ends));

  grammar_.for_each([&](Node node) {
    if (grammar_.kind(node) == Grammar::kRule || grammar_.is_terminal(node))
      symbols_.try_emplace(node, count);
  });
  std::ranges::sort(rules_, {}, [&](Node rule) { return grammar_.body(rule); });
  for (bool changed = true; changed;) {
    changed = false;
    bodies_.clear();
    for (Node rule : rules_) {
      const Relation grown = unite(relation(lowering_.body(grammar_.body(rule))), symbols_[rule]);
      changed |= grown != symbols_[rule];
      symbols_[rule] = grown;
    }
  }
}

const Lookahead::Relation& Lookahead::relation(Pattern body) {
  if (const auto known = bodies_.find(body); known != bodies_.end()) return known->second;
  Meter::Nested nested(patterns_.meter());
  patterns_.meter().charge(2 + classes_.size());
  const Ids args = patterns_.args(body);
  Relation result(classes_.size());
  switch (patterns_.kind(body)) {
    case Patterns::kSet: result = symbols_.at(Node(args[0])); break;
    case Patterns::kOr:
      for (Pattern option : patterns_.children(body)) result = unite(std::move(result), relation(option));
      break;
    case Patterns::kConcat:
      result = args.empty() ? identity()
                            : compose(relation(patterns_.child(body)), relation(patterns_.child(body, 1)));
      break;
    default: {
      const Relation& item = relation(patterns_.child(body));
      const uint32_t optional = std::min(args[2] - args[1], uint32_t(classes_.size()));
      result = compose(power(item, args[1]), power(unite(identity(), item), optional));
    }
  }
  return bodies_[body] = std::move(result);
}

Lookahead::Row Lookahead::sources(const Relation& relation, const Row& targets) const {
  Row row;
  for (Id from = 0; from < relation.size(); ++from) {
    if ((relation[from] & targets).any()) row.add(from);
  }
  return row;
}

Goal Lookahead::intern(const Row& row) {
  if (row.count() == classes_.size()) return kAnyGoal;
  const auto known = std::ranges::find(goals_, row);
  if (known != goals_.end()) return Goal(known - goals_.begin());
  goals_.push_back(row);
  return Goal(goals_.size() - 1);
}

Goal Lookahead::before(Pattern body, Goal goal) {
  if (!restricts_) return kAnyGoal;
  return before_.memo({body, goal}, [&] { return intern(sources(relation(body), goals_[goal])); });
}

Goal Lookahead::either(Goal a, Goal b) {
  Row row = goals_[a];
  return intern(row |= goals_[b]);
}

LexerMode Lookahead::mode(Node terminal, Goal goal) {
  std::vector<Boundary> allowed;
  const auto misses_goal = [&](const std::vector<Id>& exits) {
    return std::ranges::any_of(exits, [&](Id exit) { return !goals_[goal].has(exit); });
  };
  if (goal != kAnyGoal && std::ranges::any_of(exits_.at(terminal), misses_goal)) {
    goals_[goal].for_each([&](unsigned index) { append(allowed, classes_[index]); });
    patterns_.meter().charge(1 + allowed.size() / 16);
    sort_unique(allowed);
  }
  const Encoding encoding =
      has_escapes(grammar_.encoding(terminal)) ? Encoding::kEscapedInContext : Encoding::kInContext;
  return lexer_.mode(encoding, grammar_.follow(terminal), allowed, beyond_);
}

void Lookahead::refuse() const {
  std::string culprits;
  for (Node terminal : terminals_) {
    const auto blocks = [&](Node next) {
      const std::vector<Id>& exits = exits_.at(terminal)[0];
      return (grammar_.first(next) & grammar_.follow(terminal)).any() && !exits.empty() &&
             std::ranges::none_of(exits, [&](Id exit) { return symbols_.at(next)[exit].any(); });
    };
    const auto next = std::ranges::find_if(terminals_, blocks);
    if (next != terminals_.end())
      culprits += " (" + grammar_.name(terminal) + " swallows " + grammar_.name(*next) + ")";
  }
  throw ConstraintError(
      "no text fits this grammar, because a terminal always takes in or rules out what must follow it" +
      culprits + "; put a separator between them, or pass lexer=\"complete\" to allow every split");
}

size_t Lookahead::bytes() const {
  return (symbols_.size() + bodies_.size() + exits_.size()) *
             (restricts_ ? classes_.size() : boundaries_.size()) * sizeof(Row) +
         2 * bytes_of(boundaries_) + before_.bytes();
}

}  // namespace ost
