// The grammar as a reader gave it (grammar/ir.py), and the facts about it that outlive every cache.
//
// Nodes are hash-consed, and numbered so that children come before parents. Only a rule can refer
// forwards, through `body`. A node's key is its kind, followed by
//   kText: characters    kChars: first, last, ...    kSeq, kAlt, kAnd: items    kNot, kAhead, kBehind: item
//   kRepeat: item, min, max    kMultiple: modulus, scale    kRule: its number, scope    kMembers: see
//   members.h kTerminal: pattern, encoding, distinct, runs_on, max_tokens
// The pattern of a token terminal is a kChars whose characters are ids.
#pragma once

#include <unordered_map>

#include "grammar/key_trie.h"
#include "lexer/lexer.h"

namespace ost {

enum Node : Id {};

// As in grammar/ir.py.
enum class Scope : Id { kInherited, kOwn, kNone };

// The names of some nodes. They lie in one block, since a schema has many and is to start at once.
class Names {
 public:
  // A node keeps its first name.
  void add(Node node, std::string_view name) {
    if (name.empty() || !(*this)[node].empty()) return;
    if (node >= places_.size()) places_.resize(std::max<size_t>(2 * node, 256));
    if (text_.empty()) text_.reserve(256);
    places_[node] = {finite(text_.size()), finite(name.size())};
    text_ += name;
  }
  // Empty if it has none.
  std::string_view operator[](Node node) const {
    return node < places_.size() ? std::string_view(text_).substr(places_[node].start, places_[node].size)
                                 : "";
  }
  size_t bytes() const { return bytes_of(places_) + text_.capacity(); }

 private:
  struct Place {
    uint32_t start, size;
  };

  std::vector<Place> places_;
  std::string text_;
};

class Grammar {
 public:
  // In the order in which read_ir.cpp lists the classes.
  enum Kind : Id {
    kText,
    kChars,
    kSeq,
    kAlt,
    kRepeat,
    kAnd,
    kNot,
    kAhead,
    kBehind,
    kMultiple,
    kTerminal,
    kRule,
    kMembers
  };

  Kind kind(Node node) const { return Kind(nodes[node][0]); }
  Ids args(Node node) const { return nodes[node].subspan(1); }
  // A rule has none: see `body`.
  IdList<Node> children(Node node) const;
  Node child(Node node) const { return Node(args(node)[0]); }
  Node body(Node rule) const { return bodies[args(rule)[0]]; }
  bool is_terminal(Node node) const { return kind(node) == kText || kind(node) == kTerminal; }
  // Whether it is the plain pattern for any text.
  bool is_anything(Node node) const;
  bool is_distinct(Node node) const { return kind(node) == kTerminal && args(node)[2]; }
  bool is_token(Node node) const { return kind(node) == kTerminal && encoding(node) == Encoding::kToken; }
  bool runs_on(Node node) const { return kind(node) == kTerminal && args(node)[3]; }
  uint32_t max_tokens(Node node) const { return kind(node) == kTerminal ? args(node)[4] : kUnbounded; }
  bool has_scope(Node node, Scope scope) const {
    return kind(node) == kRule && Scope(args(node)[1]) == scope;
  }
  // Whether the assertions of the terminals around a symbol cannot see into it.
  bool is_opaque(Node symbol) const;
  Encoding encoding(Node terminal) const {
    return kind(terminal) == kText ? Encoding::kPlain : Encoding(args(terminal)[1]);
  }

  // The text of a terminal that is one text, written as it stands. Empty for any other.
  Ids literal(Node terminal) const;

  // For messages. A rule may have one too.
  std::string name(Node terminal) const;

  // Its body is the last of `bodies`, and still to be set.
  Node add_rule(Scope scope);
  void set_start(Node symbol);

  // Computes everything below.
  void analyse(const Alphabet& alphabet, Meter& meter);

  // About the fewest bytes that a node takes. It is 0 exactly when a symbol is nullable, and
  // kUnbounded exactly when it matches nothing.
  uint32_t length(Node node) const { return lengths_[kind(node) == kRule ? body(node) : node]; }
  bool is_productive(Node node) const { return length(node) != kUnbounded; }
  // Supersets of the bytes that begin a node, and that can come after a symbol.
  ByteSet first(Node node) const { return firsts_.empty() ? ByteSet::all() : firsts_[node]; }
  ByteSet follow(Node symbol) const {
    const bool is_known = !follows_.empty() && (!has_json_ || runs_on(symbol) || kind(symbol) == kRule);
    return is_known ? follows_[symbol] : ByteSet::all();
  }
  // Whether a terminal looks beyond its own text, and whether some terminal does.
  bool sees_context(Node node) const { return contextual_ && sees_context_[node]; }
  bool is_contextual() const { return contextual_; }
  bool has_distinct() const { return has_distinct_; }
  // Null unless the object has one, and all its named members can be written.
  const KeyTrie* key_trie(Node object) const {
    const auto found = key_tries_.find(object);
    return found == key_tries_.end() ? nullptr : &found->second;
  }
  bool has_tokens() const { return has_tokens_; }
  bool has_max_tokens() const { return has_max_tokens_; }

  // Calls `take` with each node, children first.
  template <class Take>
  void for_each(Take take) const {
    for (Id node = 0; node < nodes.size(); ++node) take(Node(node));
  }

  Interner<Node> nodes;
  std::vector<Node> bodies;
  Node start = kNone;  // A rule that no other rule names.
  std::vector<Node> ignored;
  Names names;

 private:
  void measure_patterns(const Alphabet& alphabet, Meter& meter);
  uint32_t measure(Node node) const;

  void find_firsts(Meter& meter);
  void find_follows(Meter& meter);

  std::vector<uint32_t> lengths_;
  std::vector<ByteSet> firsts_, follows_;
  std::vector<bool> sees_context_;
  std::unordered_map<Node, KeyTrie> key_tries_;
  bool contextual_ = false, has_distinct_ = false, has_tokens_ = false, has_max_tokens_ = false;
  bool has_json_ = false, has_runs_on_ = false;
};

}  // namespace ost
