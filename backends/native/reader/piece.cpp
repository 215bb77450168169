#include "piece.h"

#include "grammar/members.h"

namespace ost {

Node add_rule(Grammar& grammar, Scope scope) {
  grammar.bodies.push_back(kNone);
  return grammar.nodes.intern({Grammar::kRule, Id(grammar.bodies.size() - 1), Id(scope)});
}

void set_start(Grammar& grammar, Node symbol) {
  const Node body = grammar.nodes.intern({Grammar::kSeq, symbol});
  grammar.start = add_rule(grammar, Scope::kInherited);
  grammar.bodies.back() = body;
}

std::vector<Node> Piece::copy_into(Grammar& target) const {
  std::vector<Node> copies(grammar.nodes.size());
  std::vector<Id> key;
  const Id first_rule = Id(target.bodies.size());
  grammar.for_each([&](Node node) {
    const Ids original = grammar.nodes[node];
    if (original[0] == Grammar::kText || original[0] == Grammar::kChars) {
      copies[node] = target.nodes.intern(original);
      return;
    }
    key.assign(original.begin(), original.end());
    const std::span<Id> args = std::span(key).subspan(1);
    const auto renumber = [&](size_t first, size_t count) {
      for (Id& child : args.subspan(first, count)) child = copies[child];
    };
    renumber(0, grammar.children(node).size());
    if (key[0] == Grammar::kRule) args[0] += first_rule;
    if (key[0] == Grammar::kMembers) {
      renumber(Members::kEmpty, Members::kFieldCount - Members::kEmpty);
      for (size_t member = Members::kFieldCount; member < args.size(); member += 3) renumber(member, 2);
    }
    copies[node] = target.nodes.intern(key);
  });
  for (Node body : grammar.bodies) target.bodies.push_back(copies[body]);
  for (const auto& [node, name] : grammar.names) target.names.try_emplace(copies[node], name);
  std::vector<Node> result;
  for (Node root : roots) result.push_back(copies[root]);
  return result;
}

size_t Piece::bytes() const {
  size_t total = sizeof(Piece) + grammar.nodes.bytes() + bytes_of(grammar.bodies);
  for (const auto& entry : grammar.names) total += 2 * sizeof entry + entry.second.size();
  return total;
}

}  // namespace ost
