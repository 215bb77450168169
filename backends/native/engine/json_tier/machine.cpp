#include "json_tier/machine.h"

namespace ost::tier {

inline void Machine::add_ended(const Branch& branch, int byte) {
  // The options of a choice meet again in their caller.
  const auto add = [&](Place place) {
    while (place.address == Program::kReturn && place.caller != kNone) place = parse_.frames[place.caller];
    if (!contains(shared_.ended, place)) shared_.ended.push_back(place);
  };
  if (branch.state == kNone) {
    after_words(branch.place, branch.cursor, add);
  } else if (lexer_.exit(branch.state) != kNone && (byte < 0 || lexer_.follow(branch.state).has(byte))) {
    add(branch.place.at(program_[branch.place.address].next));
  }
}

void Machine::find_ended() {
  shared_.ended.clear();
  for (const Branch& branch : branches_) add_ended(branch, -1);
}

inline Branch Machine::first_branch(Place place, size_t position) {
  const Instruction& instruction = program_[place.address];
  if (instruction.op != Op::kTerminal) return {place, program_.lists[instruction.arg].start};
  const uint32_t value_start = terminal_at(place).is_distinct ? uint32_t(position + 1) : 0;
  return {place, {}, tables_.terminals.start(instruction.arg).state, value_start};
}

// Says whether the branch survives.
inline bool Machine::step(Branch& branch, uint8_t byte, size_t position) {
  if (branch.state == kNone) {
    const Id node = branch.cursor.node;
    // Within a node the words stay the same, but those of a root have not been asked about.
    return words_.step(branch.cursor, char(byte)) &&
           ((branch.cursor.node == node && branch.cursor.depth > 1) ||
            is_offered(branch.place, words_.below(branch.cursor)));
  }
  branch.state = lexer_.step(branch.state, byte);
  if (branch.state == Lexer::kDead) return false;
  const bool closes_value = byte == '"' && branch.value_start != 0 && lexer_.exit(branch.state) != kNone;
  return !closes_value || close_value(branch, parse_.text_between(branch.value_start, position));
}

std::optional<Words::Cursor> Machine::find_names(const Program::Terminal& terminal,
                                                 std::string_view text) const {
  Words::Cursor cursor = terminal.names;
  if (cursor.node == kNone) return {};
  for (const char byte : text) {
    if (!words_.step(cursor, byte)) return {};
  }
  return cursor;
}

// Notes that a distinct string has taken a value, unless it may not.
bool Machine::close_value(Branch& branch, std::string_view text) {
  const size_t offset = parse_.letters.size();
  append_unescaped(parse_.letters, text);
  const std::string_view value = std::string_view(parse_.letters).substr(offset);
  if (const auto names = find_names(terminal_at(branch.place), value)) {
    if (const auto [first, end] = words_.finished(*names); first < end) return false;
  }
  uint32_t count = 1;
  for (Id used = branch.place.used; used != kNone; used = parse_.values[used].previous, ++count) {
    if (parse_.value(used) == value) return false;
  }
  charge(count / 16);
  if (count > kMaxUsed) return give_up();
  Content content = branch.place.used == kNone ? Content{} : parse_.values[branch.place.used].content;
  parse_.values.push_back({branch.place.used, uint32_t(offset), uint32_t(value.size()), content.add(value)});
  branch.place.used = Id(parse_.values.size() - 1);
  branch.value_start = 0;
  return true;
}

size_t Machine::advance(std::string_view bytes) {
  std::vector<Branch>& branches = shared_.branches;
  if (branches_.data() != branches.data()) {
    branches.clear();
    for (const Branch& branch : branches_) branches.push_back(branch);
  }
  const size_t start = parse_.text.size();
  if (start + bytes.size() + parse_.records.size() > kMaxParseBytes) return give_up();
  parse_.text.insert(parse_.text.end(), bytes.begin(), bytes.end());
  charge(bytes.size() * branches.size() / 4);
  size_t at = 0;
  for (; at < bytes.size(); ++at) {
    const uint8_t byte = uint8_t(bytes[at]);
    shared_.ended.clear();
    for (size_t i = branches.size(); i-- > 0;) {
      add_ended(branches[i], byte);
      if (!step(branches[i], byte, start + at)) branches.erase(branches.begin() + i);
    }
    if (!shared_.ended.empty()) begin_branches(byte, start + at);
    if (branches.empty() || has_given_up_) break;
  }
  branches_ = branches;
  return at;
}

// Adds the branches that begin with this byte, after those that have ended.
void Machine::begin_branches(uint8_t byte, size_t position) {
  std::vector<Branch>& branches = shared_.branches;
  visits_ = 0;
  for (const Place ended : shared_.ended) {
    expand(ended, [&](Place place) {
      if (Branch branch = first_branch(place, position); step(branch, byte, position))
        branches.push_back(branch);
    });
  }
  sort_unique(branches);
  if (branches.size() > kMaxBranches) give_up();
}

bool Machine::advance(Token token) {
  const Vocabulary& vocabulary = shared_.lexicon.vocabulary;
  const std::string_view bytes = vocabulary.bytes(token);
  const auto by_text = [&] { return vocabulary.is_text(token) && advance(bytes) == bytes.size(); };
  if (!program_.names_tokens) return by_text();

  const std::span<const Branch> before = parse_.branches();
  const size_t text_size = parse_.text.size();
  std::vector<Branch> referred;
  if (advance(reference_to(token)) > kReferenceDigits) append(referred, branches_);
  parse_.text.resize(text_size);
  branches_ = before;
  if (!by_text()) shared_.branches.clear();
  append(shared_.branches, referred);
  branches_ = shared_.branches;
  return !branches_.empty();
}

bool Machine::may_end() {
  visits_ = 0;
  find_ended();
  return std::ranges::any_of(shared_.ended, [&](Place place) { return expand(place, [](Place) {}); });
}

ByteSet Machine::next_bytes() {
  const size_t position = parse_.text.size();
  ByteSet bytes;
  const auto add = [&](const Branch& branch) {
    ByteSet own;
    if (branch.state == kNone) {
      for (const uint8_t byte : words_.next_bytes(branch.cursor)) own.add(byte);
    } else {
      for (const Edge edge : lexer_.edges(branch.state)) own.add(edge.first, edge.last);
    }
    // A key may not be offered, and a quote may close a value that is used up.
    own.for_each([&](unsigned byte) {
      Branch tried = branch;
      if ((branch.state != kNone && byte != '"') || step(tried, uint8_t(byte), position)) bytes.add(byte);
    });
  };
  visits_ = 0;
  for (const Branch& branch : branches_) add(branch);
  find_ended();
  for (const Place ended : shared_.ended)
    expand(ended, [&](Place place) { add(first_branch(place, position)); });
  return bytes;
}

}  // namespace ost::tier
