// Compiles each body from its end to its start, so that an instruction is made after the one that follows it.
#include "json_tier/program.h"

#include "grammar/members.h"
#include "json_tier/survey.h"

namespace ost::tier {
namespace {

constexpr int kMaxNesting = 200;      // Within one body.
constexpr size_t kLongestText = 256;  // Texts in a row are joined up to this many bytes.
// A body that shares its nodes can unfold to any size. A program may be so many times as large as its
// grammar.
constexpr size_t kMostGrowth = 16, kSmallProgram = 1 << 16;

class Compiler {
 public:
  Compiler(const Grammar& grammar, const Vocabulary& vocabulary, const Survey& survey, Program& program)
      : grammar_(grammar),
        vocabulary_(vocabulary),
        survey_(survey),
        program_(program),
        words_(program.words),
        most_work_(kSmallProgram + kMostGrowth * survey.size()) {}

  // False if the program grows too large.
  bool compile();

 private:
  // What is left of a rule: `text`, which has no instruction yet, and then the code at `address`.
  struct Rest {
    Address address;
    bool is_delimited;  // It is known to begin with a delimiter, if anything comes at all.
    std::string text{};
  };
  struct Body {
    Node node;
    bool is_delimited;
  };

  void reserve();
  Address emit(Op op, Id arg = 0, Address next = kNone);
  Address fork(Address a, Address b) { return a == kNone ? b : b == kNone ? a : emit(Op::kFork, a, b); }
  Address flush(const Rest& rest);
  Id end_list();
  bool begins_delimited(Node node, bool rest_is) const {
    return survey_.begins_with_delimiter(node) && (grammar_.length(node) > 0 || rest_is);
  }
  bool is_too_large() const { return work_ + words_.letter_count() > most_work_; }

  Address compile_body(Body body);
  Rest prepend(Node node, Rest rest);
  Address before(Node node, Address next, bool is_delimited) {
    return flush(prepend(node, {next, is_delimited}));
  }
  Address compile_node(Node node, Address next, bool is_delimited);
  Address compile_choice(Node node, Address next, bool is_delimited);
  Address compile_repeat(Node node, Address next, bool is_delimited);
  Address compile_terminal(Node node, Address next, bool is_delimited);
  Address compile_object(Node node, bool is_delimited);
  Program::ObjectCode usable_members(const Members& members);
  bool can_run(const Members& members, const Object& object) const;
  Address compile_keys(const Members& members, Program::ObjectCode& object, std::span<const Address> colons);
  bool is_single_key(const Members& members, Id member) const;
  Node excluded_names(Node pattern) const;
  Id word_list(Node texts);
  Id terminal(Node node, bool is_delimited, bool is_distinct);

  const Grammar& grammar_;
  const Vocabulary& vocabulary_;
  const Survey& survey_;
  Program& program_;
  Words& words_;
  enum Memo : Id { kBodyMemo, kListMemo, kTerminalMemo };
  IdMap memo_;
  std::vector<Body> bodies_;
  size_t work_ = 0;
  const size_t most_work_;
  const bool writes_any_string_ =
      vocabulary_.alphabet().is_complete() || vocabulary_.alphabet().has_json_escapes();
  // Of the body that is being compiled.
  std::vector<Id> checks_, usable_;
  std::vector<Address> colons_;
  int nesting_ = 0;
  bool is_counting_ = false;
};

bool Compiler::compile() {
  reserve();
  program_.names_tokens = grammar_.has_tokens();
  emit(Op::kReturn);
  words_.add("", kNone);
  emit(Op::kWords, end_list());
  const Address first = compile_node(grammar_.start, Program::kReturn, true);
  program_.instructions[Program::kStart].next = first;
  std::vector<Address> entries;
  entries.reserve(bodies_.capacity());
  while (entries.size() < bodies_.size() && !is_too_large())
    entries.push_back(compile_body(bodies_[entries.size()]));
  if (is_too_large()) return false;
  for (Instruction& instruction : program_.instructions) {
    if (instruction.op == Op::kCall || instruction.op == Op::kTailCall)
      instruction.arg = entries[instruction.arg];
  }
  return true;
}

// A usual schema compiles in less time than these arrays would take to grow.
void Compiler::reserve() {
  const size_t members = survey_.size(Grammar::kMembers) / 3, objects = survey_.count(Grammar::kMembers);
  const size_t terminals = survey_.count(Grammar::kTerminal), rules = survey_.count(Grammar::kRule);
  program_.instructions.reserve(4 * members + 12 * rules);
  program_.objects.reserve(objects);
  program_.takes.reserve(members);
  program_.lists.reserve(objects + terminals);
  program_.terminals.reserve(terminals + 2);
  words_.reserve(survey_.count(Grammar::kText) + members / 2, survey_.size(Grammar::kText));
  bodies_.reserve(rules + 2);
}

Address Compiler::emit(Op op, Id arg, Address next) {
  program_.instructions.push_back({op, arg, next});
  return Address(program_.instructions.size() - 1);
}

Address Compiler::flush(const Rest& rest) {
  if (rest.text.empty()) return rest.address;
  words_.add(rest.text, kNone);
  return emit(Op::kWords, end_list(), rest.address);
}

Id Compiler::end_list() {
  const Words::Cursor start = words_.end_list();
  const auto [first, end] = words_.below(start);
  bool is_plain = true;
  for (Id word = first; is_plain && word < end; ++word) is_plain = is_plain_string(words_.text(word));
  program_.lists.push_back({start, first, is_plain});
  return Id(program_.lists.size() - 1);
}

Address Compiler::compile_body(Body body) {
  checks_.clear();
  Address entry = grammar_.kind(body.node) == Grammar::kMembers
                      ? compile_object(body.node, body.is_delimited)
                      : before(body.node, Program::kReturn, body.is_delimited);
  // A terminal that can run out has a say in what precedes it, so the check comes first.
  sort_unique(checks_);
  for (Id terminal : checks_) entry = emit(Op::kCheck, terminal, entry);
  return entry;
}

Compiler::Rest Compiler::prepend(Node node, Rest rest) {
  ++work_;
  if (nesting_ == kMaxNesting || is_too_large()) return {emit(Op::kHandOver), false};
  ++nesting_;
  const bool is_delimited = begins_delimited(node, rest.is_delimited);
  if (grammar_.kind(node) == Grammar::kText) {
    if (rest.text.size() > kLongestText) rest = {flush(rest), false};
    rest.text.insert(0, encode_utf8(grammar_.args(node)));
  } else if (grammar_.kind(node) == Grammar::kSeq) {
    const IdList<Node> items = grammar_.children(node);
    for (size_t i = items.size(); i-- > 0;) rest = prepend(items[i], std::move(rest));
  } else {
    rest = {compile_node(node, flush(rest), rest.is_delimited), false};
  }
  --nesting_;
  rest.is_delimited = is_delimited;
  return rest;
}

Address Compiler::compile_node(Node node, Address next, bool is_delimited) {
  if (grammar_.kind(node) == Grammar::kAlt) return compile_choice(node, next, is_delimited);
  if (grammar_.kind(node) == Grammar::kRepeat) return compile_repeat(node, next, is_delimited);
  if (grammar_.kind(node) == Grammar::kTerminal) return compile_terminal(node, next, is_delimited);
  // Until `compile` ends, a call has the number of its body.
  const Id body = memo_.memo({kBodyMemo, grammar_.body(node), is_delimited}, [&] {
    bodies_.push_back({grammar_.body(node), is_delimited});
    return Id(bodies_.size() - 1);
  });
  return emit(next == Program::kReturn ? Op::kTailCall : Op::kCall, body, next);
}

// The options that begin with a text, such as the calls of many tools, share one list of words.
Address Compiler::compile_choice(Node node, Address next, bool is_delimited) {
  Address entry = kNone;
  std::vector<Rest> with_text;
  for (Node option : grammar_.children(node)) {
    if (!grammar_.is_productive(option)) continue;
    Rest rest = prepend(option, {next, is_delimited});
    rest.text.empty() ? void(entry = fork(rest.address, entry)) : with_text.push_back(std::move(rest));
  }
  if (with_text.empty()) return entry;
  for (const Rest& rest : with_text) words_.add(rest.text, rest.address);
  return fork(emit(Op::kWords, end_list()), entry);
}

Address Compiler::compile_repeat(Node node, Address next, bool is_delimited) {
  const Node item = grammar_.child(node);
  const uint32_t min = grammar_.args(node)[1], max = grammar_.args(node)[2];
  if (max == 0 || !grammar_.is_productive(item)) return next;
  if (max == 1) return fork(before(item, next, is_delimited), min == 0 ? next : kNone);
  const bool counts = min > 1 || max != kUnbounded;
  if (grammar_.length(item) == 0 || (counts && is_counting_)) return emit(Op::kHandOver);

  const Address loop = emit(counts ? Op::kRepeat : Op::kFork, 0, next);
  const bool was_counting = std::exchange(is_counting_, is_counting_ || counts);
  const Address first = before(item, loop, is_delimited && survey_.begins_with_delimiter(item));
  is_counting_ = was_counting;
  program_.instructions[loop].arg = counts ? Id(program_.repeats.size()) : Id(first);
  if (counts) program_.repeats.push_back({first, min, max});
  return counts || min == 0 ? loop : first;
}

Address Compiler::compile_terminal(Node node, Address next, bool is_delimited) {
  const Node pattern = grammar_.child(node);
  const bool is_distinct = grammar_.is_distinct(node);
  const auto names_end = [&](Token end) {
    return !Alphabet{{{end, end}}}.restrict(grammar_.args(pattern)).empty();
  };
  if (grammar_.is_token(node) && std::ranges::any_of(vocabulary_.eos(), names_end))
    return emit(Op::kHandOver);

  const bool is_words =
      grammar_.encoding(node) == Encoding::kPlain && !is_distinct && survey_.is_word_list(pattern);
  const Id arg = is_words ? word_list(pattern) : terminal(node, is_delimited, is_distinct);
  if (is_distinct && !program_.terminals[arg].is_any_string) checks_.push_back(arg);
  return fork(emit(is_words ? Op::kWords : Op::kTerminal, arg, next),
              grammar_.length(node) == 0 ? next : kNone);
}

Id Compiler::word_list(Node texts) {
  return memo_.memo({kListMemo, texts}, [&] {
    if (grammar_.kind(texts) == Grammar::kText) words_.add(grammar_.args(texts), kNone);
    for (Node text : grammar_.children(texts)) {
      if (grammar_.is_productive(text)) words_.add(grammar_.args(text), kNone);
    }
    return end_list();
  });
}

// For `And(keys, Not(names))`, the names. Otherwise kNone.
Node Compiler::excluded_names(Node pattern) const {
  const IdList<Node> parts = grammar_.children(pattern);
  const bool excludes = grammar_.kind(pattern) == Grammar::kAnd && parts.size() == 2 &&
                        grammar_.kind(parts[1]) == Grammar::kNot &&
                        survey_.is_word_list(grammar_.child(parts[1]));
  return excludes ? grammar_.child(parts[1]) : kNone;
}

Id Compiler::terminal(Node node, bool is_delimited, bool is_distinct) {
  return memo_.memo({kTerminalMemo, node, Id(is_delimited * 2 + is_distinct)}, [&] {
    Program::Terminal terminal{.node = node, .is_distinct = is_distinct, .is_token = grammar_.is_token(node)};
    Node pattern = grammar_.child(node);
    const Node names = is_distinct ? excluded_names(pattern) : kNone;
    terminal.is_any_string = grammar_.encoding(node) == Encoding::kJsonString && writes_any_string_ &&
                             grammar_.is_anything(names == kNone ? pattern : grammar_.child(pattern));
    if (terminal.is_any_string && names != kNone) {
      pattern = grammar_.child(pattern);
      // A name counts even if the vocabulary can only write it with escapes.
      if (grammar_.kind(names) == Grammar::kText) words_.add(grammar_.args(names), kNone);
      for (Node name : grammar_.children(names)) words_.add(grammar_.args(name), kNone);
      terminal.names = words_.end_list();
      for (auto [word, end] = words_.below(terminal.names); word < end; ++word) {
        if (!words_.text(word).empty()) terminal.last_bytes_of_names.add(uint8_t(words_.text(word).back()));
      }
    }
    // With few bytes that can follow, few tokens leave the terminal, and its splits are cheap.
    if (!is_delimited) terminal.follow = grammar_.follow(node);
    for (const char delimiter : is_delimited ? kDelimiters : "") terminal.follow.add(uint8_t(delimiter));
    Content content = survey_.content(pattern);
    for (const uint64_t word : terminal.follow.words) content.add(word);
    terminal.content = content.add(Id(grammar_.encoding(node))).key();
    program_.terminals.push_back(terminal);
    return Id(program_.terminals.size() - 1);
  });
}

// Whether an other member has one key, which no other member can take. It then comes once, like a named one.
bool Compiler::is_single_key(const Members& members, Id member) const {
  const auto pattern_of = [&](Id other) -> Node {
    const Node key = members.key(other);
    return grammar_.is_distinct(key) && grammar_.encoding(key) == Encoding::kJsonString ? grammar_.child(key)
                                                                                        : kNone;
  };
  const Node name = pattern_of(member);
  if (name == kNone || grammar_.kind(name) != Grammar::kText) return false;
  for (Id other = members.named_count(); other < members.size(); ++other) {
    const Node keys = pattern_of(other);
    if (keys == kNone || (keys == name && other != member)) return false;
    if (grammar_.kind(keys) == Grammar::kText) continue;
    const Node names = excluded_names(keys);
    if (names == kNone || (names != name && !contains(grammar_.children(names), name))) return false;
  }
  return true;
}

// Also fills `usable_` with the number that each of the object's members has in the grammar.
Program::ObjectCode Compiler::usable_members(const Members& members) {
  Program::ObjectCode object;
  object.min = members.min();
  object.max = members.max();
  const std::span<Object::Member> room = program_.pool.make<Object::Member>(members.size());
  usable_.clear();
  usable_.reserve(members.size());
  for (Id member = 0; member < members.size(); ++member) {
    if (!grammar_.is_productive(members.key(member)) || !grammar_.is_productive(members.value(member)))
      continue;
    const bool repeats = !members.is_named(member) && !is_single_key(members, member);
    room[usable_.size()] = {kNone, members.is_required(member), repeats};
    object.ordered_count += members.is_ordered(member);
    object.named_count += members.is_named(member);
    object.required_count += members.is_required(member);
    usable_.push_back(member);
  }
  object.members = room.first(usable_.size());
  return object;
}

bool Compiler::can_run(const Members& members, const Object& object) const {
  for (const auto field :
       {Members::kEmpty, Members::kOpen, Members::kColon, Members::kComma, Members::kClose}) {
    const Node mark = members.punctuation(field);
    if (!grammar_.is_productive(mark) || grammar_.is_distinct(mark)) return false;
  }
  for (Id member = 0; member < members.size(); ++member) {
    if (grammar_.is_distinct(members.value(member))) return false;
    if (members.is_named(member) && grammar_.is_distinct(members.key(member))) return false;
  }
  const auto all = object.members;
  if (std::ranges::any_of(all, [](Object::Member member) { return member.repeats && member.is_required; }))
    return false;
  // A record does not foresee that passing over ordered members can put the minimum out of reach.
  const bool any_member_will_do =
      object.min == 1 && (members.supply() > 0 || all.size() == object.named_count);
  return object.min <= object.required_count || any_member_will_do ||
         std::ranges::all_of(all.first(object.ordered_count), &Object::Member::is_required) ||
         (members.supply() >= object.min && std::ranges::any_of(all, &Object::Member::repeats));
}

// Gives each member its bit, and returns the code that reads any key. `colons` has what follows each key.
Address Compiler::compile_keys(const Members& members, Program::ObjectCode& object,
                               std::span<const Address> colons) {
  Id bit = 0;
  for (Id index = 0; index < object.named_count; ++index) {
    const Node key = members.key(usable_[index]);
    if (grammar_.kind(key) == Grammar::kText && grammar_.length(key) > 0)
      words_.add(grammar_.args(key), index), ++bit;
  }
  const Address words = bit == 0 ? kNone : emit(Op::kKeys, end_list());
  for (Id rank = 0; rank < bit; ++rank) {
    Id& payload = words_.payload(program_.lists.back().first_word + rank);
    object.members[payload].bit = rank;
    payload = colons[payload];
  }
  const bool is_delimited = begins_delimited(members.punctuation(Members::kColon), false);
  const std::span<Address> other_keys = program_.pool.make<Address>(usable_.size() - bit);
  auto other_key = other_keys.begin();
  for (Id index = 0; index < usable_.size(); ++index) {
    Object::Member& member = object.members[index];
    if (member.bit != kNone) continue;
    member.bit = bit++;
    const Node key = members.key(usable_[index]);
    const bool is_single = index >= object.named_count && !member.repeats;  // Its bit keeps it distinct.
    *other_key++ = is_single ? emit(Op::kTerminal, terminal(key, is_delimited, false), colons[index])
                             : before(key, colons[index], is_delimited);
  }
  object.other_keys = other_keys;
  return fork(words, other_keys.empty() ? kNone : emit(Op::kOtherKeys, Id(program_.objects.size())));
}

Address Compiler::compile_object(Node node, bool is_delimited) {
  const Members members(grammar_, node);
  const auto mark = [&](Members::Field field) { return members.punctuation(field); };
  work_ += members.size() + size_t(members.size()) * (members.size() - members.named_count()) / 8;
  if (is_too_large()) return emit(Op::kHandOver);
  Program::ObjectCode object = usable_members(members);
  if (!can_run(members, object)) return emit(Op::kHandOver);
  const bool may_be_empty = object.required_count == 0 && object.min == 0;
  const Address empty = may_be_empty ? before(mark(Members::kEmpty), Program::kReturn, is_delimited) : kNone;
  if (usable_.empty() || object.max == 0) return empty;

  const Id id = Id(program_.objects.size());
  const Address after_value = emit(Op::kAfterValue, id);
  const bool ends_delimited =
      begins_delimited(mark(Members::kComma), false) && begins_delimited(mark(Members::kClose), is_delimited);
  colons_.clear();
  colons_.reserve(usable_.size());
  for (Id index = 0; index < usable_.size(); ++index) {
    const Address value = before(members.value(usable_[index]), after_value, ends_delimited);
    const Address take = emit(Op::kTake, Id(program_.takes.size()), value);
    program_.takes.push_back({id, index});
    colons_.push_back(before(mark(Members::kColon), take, false));
  }
  const Address keys = compile_keys(members, object, colons_);
  object.comma = before(mark(Members::kComma), keys, false);
  object.close = before(mark(Members::kClose), Program::kReturn, is_delimited);
  program_.objects.push_back(object);
  return fork(empty, before(mark(Members::kOpen), emit(Op::kOpen, id, keys), false));
}

}  // namespace

std::unique_ptr<const Program> compile_program(const Grammar& grammar, const Vocabulary& vocabulary) {
  if (grammar.is_contextual() || !grammar.ignored.empty() || grammar.has_max_tokens()) return nullptr;
  const Survey survey(grammar);
  if (!survey.has_json()) return nullptr;
  auto program = std::make_unique<Program>();
  return Compiler(grammar, vocabulary, survey, *program).compile() ? std::move(program) : nullptr;
}

}  // namespace ost::tier
