#include "piece.h"

#include "grammar/members.h"

namespace ost {

void Piece::copy_into(Grammar& target, std::vector<Id>& stack) const {
  const size_t copies = stack.size();  // From here on, by the number of the original.
  const Id first_rule = Id(target.bodies.size());
  grammar.for_each([&](Node node) {
    const Ids original = grammar.nodes[node];
    stack.insert(stack.end(), original.begin(), original.end());
    const std::span<Id> key = std::span(stack).last(original.size()), args = key.subspan(1);
    const auto renumber = [&](size_t first, size_t count) {
      for (Id& child : args.subspan(first, count)) child = stack[copies + child];
    };
    renumber(0, grammar.children(node).size());
    if (key[0] == Grammar::kRule) args[0] += first_rule;
    if (key[0] == Grammar::kMembers) {
      renumber(Members::kEmpty, Members::kFieldCount - Members::kEmpty);
      for (size_t member = Members::kFieldCount; member < args.size(); member += 3) renumber(member, 2);
    }
    const Node copy = target.nodes.intern(Ids(key));
    if (key[0] >= Grammar::kTerminal) target.names.add(copy, grammar.names[node]);
    key[0] = copy;
    stack.resize(copies + node + 1);
  });
  for (Node body : grammar.bodies) target.bodies.push_back(Node(stack[copies + body]));
  for (Node root : roots) stack.push_back(Id(stack[copies + root]));
  stack.erase(stack.begin() + ptrdiff_t(copies), stack.end() - ptrdiff_t(roots.size()));
}

size_t Piece::bytes() const {
  return sizeof(Piece) + grammar.nodes.bytes() + bytes_of(grammar.bodies) + grammar.names.bytes();
}

}  // namespace ost
