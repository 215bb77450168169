#include "grammar_file.h"

#include "members.h"

namespace ost {
namespace {

// Whether the arguments have the shape that grammar.h gives, with older nodes for children.
bool is_well_formed(Node node, Id kind, Ids args) {
  const auto are_below = [](Ids ids, Id end) {
    return std::ranges::all_of(ids, [&](Id id) { return id < end; });
  };
  switch (kind) {
    case Grammar::kText: return are_below(args, kCharCount);
    case Grammar::kChars:
      for (size_t i = 1; i < args.size(); ++i) {
        if (args[i] < uint64_t(args[i - 1]) + (i % 2 == 0 ? 2 : 0)) return false;
      }
      return args.size() % 2 == 0 && are_below(args, kCharCount);
    case Grammar::kSeq:
    case Grammar::kAlt:
    case Grammar::kAnd: return are_below(args, node);
    case Grammar::kRepeat: return args.size() == 3 && args[0] < node && args[1] != kUnbounded;
    case Grammar::kNot:
    case Grammar::kAhead:
    case Grammar::kBehind: return args.size() == 1 && args[0] < node;
    case Grammar::kMultiple: return args.size() == 2 && args[0] > 0;
    case Grammar::kTerminal: return args.size() == 3 && args[0] < node && args[1] <= Id(Spelling::kInContext);
    case Grammar::kRule: return args.size() == 1;
    case Grammar::kMembers:
      if (args.size() < Members::kFieldCount || (args.size() - Members::kFieldCount) % 3 != 0) return false;
      for (size_t i = Members::kFieldCount; i < args.size(); i += 3) {
        if (!are_below(args.subspan(i, 2), node)) return false;
      }
      return args[Members::kNamedCount] <= (args.size() - Members::kFieldCount) / 3 &&
             are_below(args.subspan(Members::kEmpty, Members::kFieldCount - Members::kEmpty), node);
    default: return false;
  }
}

}  // namespace

void write_grammar(const Grammar& grammar, std::vector<Id>& words) {
  words.push_back(grammar.nodes.size());
  for (Node node = 0; node < grammar.nodes.size(); ++node) write_list(words, grammar.nodes[node]);
  write_list(words, grammar.bodies);
  write_list(words, grammar.ignored);
  words.insert(words.end(), {grammar.start, Id(grammar.names.size())});
  for (Node node = 0; node < grammar.nodes.size(); ++node) {
    if (!grammar.names.contains(node)) continue;
    words.push_back(node);
    write_list(words, decode_utf8(grammar.names.at(node)));
  }
}

Grammar read_grammar(WordReader& reader) {
  Grammar grammar;
  const Id count = reader.word();
  Id rules = 0;
  for (Node node = 0; node < count; ++node) {
    const Ids key = reader.list();
    reader.require(!key.empty() && is_well_formed(node, key[0], key.subspan(1)) &&
                   grammar.nodes.intern(key) == node);
    reader.require(key[0] != Grammar::kRule || key[1] == rules++);
  }
  for (std::vector<Node>* nodes : {&grammar.bodies, &grammar.ignored}) {
    for (Node node : reader.list()) {
      reader.require(node < count && grammar.kind(node) != Grammar::kRule);
      nodes->push_back(node);
    }
  }
  grammar.start = reader.word();
  reader.require(grammar.bodies.size() == rules && grammar.start < count &&
                 grammar.kind(grammar.start) == Grammar::kRule);
  for (Id names = reader.word(); names > 0; --names) {
    const Node node = reader.word();
    const Ids name = reader.list();
    reader.require(is_well_formed(node, Grammar::kText, name));
    grammar.names[node] = encode_utf8(name);
  }
  return grammar;
}

}  // namespace ost
