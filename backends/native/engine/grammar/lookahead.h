// Look-ahead analysis: keeps greedy terminals from leading into dead ends.
//
// A greedy terminal ends under a condition: after a name, no letter may follow. In `"(" NAME NAME` that
// leaves no way on, so even "(" must be refused. A grammar has finitely many boundaries (see lexer.h), so
// each symbol is a relation between them, from where it starts to where it can end. Going backwards
// from the end of the text, that gives every use of a symbol a *goal*: the boundaries at which it may
// end and still leave a way to finish. The lexer counts a state as live only if it can reach its goal.
//
// Most grammars ignore white space, which meets every condition. Then all goals are kAnyGoal.
//
// Only the symbols in a *scope* take part: the whole grammar, or a rule that was a grammar of its own. Each
// scope starts at the first boundary, and ends as a text does. An opaque symbol in it is a terminal that
// needs a boundary at which a text can end, and leaves a free one.
#pragma once

#include "grammar/lowering.h"

namespace ost {

enum Goal : Id {};
inline constexpr Goal kAnyGoal{0}, kNoGoal{1};

class Lookahead {
 public:
  // Throws ConstraintError if no text meets the conditions.
  Lookahead(const Grammar& grammar, Lowering& lowering, Patterns& patterns, Lexer& lexer);

  Boundary first_boundary() const { return boundaries_[0]; }
  // Whether the whole grammar is a scope.
  bool covers_top() const { return covers_top_; }
  bool restricts() const { return restricts_; }
  Goal end_of_text() const { return end_of_text_; }
  // The goal for what comes before `body`, a pattern over symbols.
  Goal before(Pattern body, Goal goal);
  Goal either(Goal a, Goal b);
  // The lexer's mode for a terminal in a scope, with that goal.
  LexerMode mode(Node terminal, Goal goal);
  size_t bytes() const;

 private:
  using Row = Bits<4>;  // A set of indices into `classes_`.
  using Relation = std::vector<Row>;

  bool gather(Node scope);
  void explore();
  bool always_escapes() const;
  void merge_equivalent();
  void relate();
  const Relation& relation(Pattern body);
  Relation compose(const Relation& a, const Relation& b);
  Relation power(Relation base, uint32_t exponent);
  Relation identity() const;
  static Relation unite(Relation a, const Relation& b);
  Row sources(const Relation& relation, const Row& targets) const;
  Goal intern(const Row& row);
  [[noreturn]] void refuse() const;

  const Grammar& grammar_;
  Lowering& lowering_;
  Patterns& patterns_;
  Lexer& lexer_;
  std::vector<Node> scopes_, rules_;
  std::vector<Node> terminals_;  // Those that are only ignored come last.
  std::vector<bool> gathered_;
  ByteSet beyond_;  // The bytes that can come right after a scope, or begin an opaque symbol.
  size_t named_by_rules_ = 0;
  std::vector<Boundary> boundaries_;
  // Boundaries after which the same sequences of terminals can come. Only made if goals are needed.
  std::vector<std::vector<Boundary>> classes_;
  // For each terminal, for each boundary, the indices of the boundaries at which it can end. Once there
  // are classes, it goes from class to classes.
  std::unordered_map<Node, std::vector<std::vector<Id>>> exits_;
  std::unordered_map<Node, Relation> symbols_;  // With any ignored text in front.
  std::unordered_map<Pattern, Relation> bodies_;
  std::vector<Row> goals_{Row::all(), Row{}};
  IdMap before_;
  bool covers_top_ = false, restricts_ = false;
  Goal end_of_text_ = kAnyGoal;
};

}  // namespace ost
