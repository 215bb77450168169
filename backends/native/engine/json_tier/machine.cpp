#include "json_tier/machine.h"

namespace ost::tier {

void Machine::find_ended(int byte) {
  std::vector<Place>& ended = shared_.ended;
  ended.clear();
  // The options of a choice meet again in their caller.
  const auto add = [&](Place place) {
    while (place.address == Program::kReturn && place.caller != kNone) place = parse_.frames[place.caller];
    ended.push_back(place);
  };
  for (const Branch& branch : shared_.current) {
    if (branch.state == kNone) {
      after_words(branch.place, branch.cursor, add);
    } else if (lexer_.exit(branch.state) != kNone && (byte < 0 || lexer_.follow(branch.state).has(byte))) {
      add(branch.place.at(program_[branch.place.address].next));
    }
  }
  sort_unique(ended);
}

Branch Machine::first_branch(Place place) {
  const Instruction& instruction = program_[place.address];
  if (instruction.op != Op::kTerminal) return {place, program_.lists[instruction.arg].start};
  const uint32_t value_start = terminal_at(place).is_distinct ? uint32_t(parse_.text.size() + 1) : 0;
  return {place, {}, terminals_.start(instruction.arg).state, value_start};
}

// Adds to `next` what the byte makes of the branch.
void Machine::step(Branch branch, uint8_t byte) {
  if (branch.state == kNone) {
    if (!words_.step(branch.cursor, char(byte)) || !is_offered(branch.place, words_.below(branch.cursor)))
      return;
  } else {
    branch.state = lexer_.step(branch.state, byte);
    if (branch.state == Lexer::kDead) return;
    const bool closes_value = byte == '"' && branch.value_start != 0 && lexer_.exit(branch.state) != kNone;
    if (closes_value && !close_value(branch, std::string_view(parse_.text).substr(branch.value_start)))
      return;
  }
  shared_.next.push_back(branch);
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
  parse_.values.push_back({branch.place.used, uint32_t(offset), uint32_t(value.size())});
  branch.place.used = Id(parse_.values.size() - 1);
  branch.value_start = 0;
  return true;
}

size_t Machine::advance(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    const uint8_t byte = uint8_t(bytes[at]);
    visits_ = 0;
    shared_.next.clear();
    for (const Branch& branch : shared_.current) step(branch, byte);
    find_ended(byte);
    for (const Place place : shared_.ended)
      expand(place, [&](Place offered) { step(first_branch(offered), byte); });
    if (!shared_.ended.empty()) sort_unique(shared_.next);
    if (shared_.next.size() > kMaxBranches) give_up();
    if (shared_.next.empty() || has_given_up_) return at;
    charge(1 + shared_.next.size() / 4);
    if (parse_.records.size() + parse_.text.size() > kMaxParseBytes) return give_up();
    shared_.current.swap(shared_.next);
    parse_.text += char(byte);
  }
  return bytes.size();
}

bool Machine::advance(Token token) {
  std::vector<Branch> referred;
  if (program_.names_tokens) {
    const std::vector<Branch> before = shared_.current;
    const size_t text_size = parse_.text.size();
    if (advance(reference_to(token)) > kReferenceDigits) referred = shared_.current;
    shared_.current = before;
    parse_.text.resize(text_size);
  }
  const Vocabulary& vocabulary = shared_.lexicon.vocabulary;
  const std::string_view bytes = vocabulary.bytes(token);
  if (!vocabulary.is_text(token) || advance(bytes) < bytes.size()) shared_.current.clear();
  append(shared_.current, referred);
  return !shared_.current.empty();
}

bool Machine::may_end() {
  visits_ = 0;
  find_ended(-1);
  return std::ranges::count_if(shared_.ended, [&](Place place) { return expand(place, [](Place) {}); }) > 0;
}

ByteSet Machine::next_bytes() {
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
      shared_.next.clear();
      const bool is_doubtful = branch.state == kNone || byte == '"';
      if (is_doubtful) step(branch, uint8_t(byte));
      if (!is_doubtful || !shared_.next.empty()) bytes.add(byte);
    });
  };
  visits_ = 0;
  for (const Branch& branch : shared_.current) add(branch);
  find_ended(-1);
  for (const Place place : shared_.ended) expand(place, [&](Place offered) { add(first_branch(offered)); });
  return bytes;
}

}  // namespace ost::tier
