#include "precompute/serialize.h"

#include "grammar/members.h"

namespace ost {
namespace {

static_assert(std::endian::native == std::endian::little, "saved tables are little-endian");

void write_list(std::vector<Id>& words, const auto& list) {
  words.push_back(Id(list.size()));
  append(words, list);
}

// A file may hold anything, so whoever reads must `require` all that the engine takes for granted.
void require(bool holds) {
  if (!holds) throw std::invalid_argument("its tables are malformed");
}

class Deserializer {
 public:
  explicit Deserializer(Ids words) : words_(words) {}

  Ids take(size_t count) {
    require(count <= words_.size());
    const Ids taken = words_.first(count);
    words_ = words_.subspan(count);
    return taken;
  }
  Id word() { return take(1)[0]; }
  Ids list() { return take(word()); }
  bool at_end() const { return words_.empty(); }

 private:
  Ids words_;
};

// Whether the arguments have the shape that grammar.h gives, with older nodes for children.
bool is_well_formed(Id node, Id kind, Ids args) {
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
    case Grammar::kTerminal: return args.size() == 5 && args[0] < node && args[1] <= Id(Encoding::kToken);
    case Grammar::kRule: return args.size() == 2 && args[1] <= Id(Scope::kNone);
    case Grammar::kMembers:
      if (args.size() < Members::kFieldCount || (args.size() - Members::kFieldCount) % 3 != 0) return false;
      for (size_t i = Members::kFieldCount; i < args.size(); i += 3) {
        if (!are_below(args.subspan(i, 2), node)) return false;
      }
      return args[Members::kOrderedCount] <= args[Members::kNamedCount] &&
             args[Members::kNamedCount] <= (args.size() - Members::kFieldCount) / 3 &&
             are_below(args.subspan(Members::kEmpty, Members::kFieldCount - Members::kEmpty), node);
    default: return false;
  }
}

void write_grammar(const Grammar& grammar, std::vector<Id>& words) {
  words.push_back(grammar.nodes.size());
  grammar.for_each([&](Node node) { write_list(words, grammar.nodes[node]); });
  write_list(words, grammar.bodies);
  write_list(words, grammar.ignored);
  words.push_back(grammar.start);
  grammar.for_each([&](Node node) { write_list(words, decode_utf8(grammar.names[node])); });
}

Grammar read_grammar(Deserializer& reader) {
  Grammar grammar;
  const Id count = reader.word();
  Id rules = 0;
  for (Id node = 0; node < count; ++node) {
    const Ids key = reader.list();
    require(!key.empty() && is_well_formed(node, key[0], key.subspan(1)) &&
            grammar.nodes.intern(key) == node);
    require(key[0] != Grammar::kRule || key[1] == rules++);
  }
  for (std::vector<Node>* nodes : {&grammar.bodies, &grammar.ignored}) {
    for (Node node : IdList<Node>{reader.list()}) {
      require(node < count && grammar.kind(node) != Grammar::kRule);
      nodes->push_back(node);
    }
  }
  grammar.start = Node(reader.word());
  require(grammar.bodies.size() == rules && grammar.start < count &&
          grammar.kind(grammar.start) == Grammar::kRule);
  grammar.for_each([&](Node node) {
    const Ids name = reader.list();
    require(is_well_formed(node, Grammar::kText, name));
    grammar.names.add(node, encode_utf8(name));
  });
  return grammar;
}

}  // namespace

std::vector<Id> serialize(const Grammar& grammar) {
  std::vector<Id> words;
  write_grammar(grammar, words);
  return words;
}

Grammar deserialize(std::string_view bytes) {
  require(!bytes.empty() && bytes.size() % sizeof(Id) == 0);
  std::vector<Id> words(bytes.size() / sizeof(Id));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  Deserializer reader(words);
  Grammar grammar = read_grammar(reader);
  require(reader.at_end());
  return grammar;
}

}  // namespace ost
