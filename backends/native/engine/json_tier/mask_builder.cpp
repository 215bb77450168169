#include "json_tier/mask_builder.h"

namespace ost::tier {
namespace {

// The child of a node on this byte, or 0.
Id child_on(const Trie& trie, const Trie::Node& node, char byte) {
  const void* label = std::memchr(trie.label.data() + node.first_child, byte, node.child_count);
  return label ? Id(static_cast<const uint8_t*>(label) - trie.label.data()) : 0;
}

}  // namespace

bool MaskBuilder::build() {
  const uint64_t work_before = machine_.meter_.left() + machine_.own_work_;
  shared_.dense_sets.clear();
  shared_.lists.clear();
  shared_.unchecked.clear();
  allowed_.extra.clear();
  allowed_.is_known = allowed_.may_end = allowed_.depends_on_text = false;
  add_branches();
  machine_.find_ended(-1);
  for (const Place place : shared_.ended) allowed_.may_end |= add_from(Splitter::kWholeTokens, place);
  if (!shared_.unchecked.empty()) try_unchecked();
  if (machine_.has_given_up()) return false;

  sort_unique(shared_.dense_sets);
  allowed_.base =
      shared_.dense_sets.empty() ? nullptr : token_sets_[token_sets_.merge(shared_.dense_sets)].data();
  allowed_.is_known = true;
  return machine_.meter_.left() + machine_.own_work_ < work_before;
}

void MaskBuilder::add(TokenSet set) {
  if (form_of(set) == kDense) return shared_.dense_sets.push_back(set);
  if (set == kNoTokens || contains(shared_.lists, set)) return;
  shared_.lists.push_back(set);
  const IdList<Token> tokens{token_sets_[set]};
  const size_t size = allowed_.extra.size();
  allowed_.extra.resize(size + tokens.size());
  std::ranges::copy(tokens, allowed_.extra.begin() + size);
}

// The tokens of which the branches take at least the first byte.
void MaskBuilder::add_branches() {
  const Lexer& lexer = machine_.lexer_;
  const auto takes_any_text = [&](const Branch& branch) {
    return branch.state != kNone && lexer.between_chars(branch.state) &&
           lexer.is_any_json_string(branch.state);
  };
  const bool in_any_string =
      shared_.current.size() > 1 && std::ranges::any_of(shared_.current, takes_any_text);
  for (const Branch& branch : shared_.current) {
    if (branch.state == kNone) {
      const bool only_quotes =
          in_any_string && program_.lists[program_[branch.place.address].arg].has_only_plain_strings;
      add_words({Splitter::kWholeTokens, splitter_.trie(Splitter::kWholeTokens), branch.place, only_quotes},
                branch.cursor);
    } else if (branch.value_start != 0) {
      add_within_distinct(branch);
    } else {
      shared_.nodes.clear();
      add_split(Splitter::kWholeTokens, branch.place, branch.state);
    }
  }
}

// The tokens whose leftover can be read from this place on. Says whether the text can end there.
bool MaskBuilder::add_from(Leftover leftover, Place from) {
  const ByteSet first_bytes = splitter_.first_bytes(leftover);
  return machine_.expand(from, [&](Place place) {
    const Instruction& instruction = program_[place.address];
    if (instruction.op != Op::kTerminal)
      return add_words({leftover, splitter_.trie(leftover), place, false},
                       program_.lists[instruction.arg].start);
    const Start& start = machine_.terminals_.start(instruction.arg);
    if (leftover == Splitter::kWholeTokens) add(start.named_tokens);
    if (!(start.first_bytes & first_bytes).any()) return;
    shared_.nodes.clear();
    program_.terminals[instruction.arg].is_distinct ? add_distinct(leftover, place, start.state)
                                                    : add_split(leftover, place, start.state);
  });
}

// Without the subtrees in `nodes`.
void MaskBuilder::add_split(Leftover leftover, Place place, LexerState state) {
  sort_unique(shared_.nodes);
  const Splitter::Split split = shared_.nodes.empty()
                                    ? splitter_.split(leftover, state)
                                    : splitter_.split_without(leftover, state, shared_.nodes);
  add(split.stay);
  for (const Splitter::Exit exit : split.exits)
    add_from(exit.leftover, place.at(program_[place.address].next));
}

void MaskBuilder::add_within_distinct(const Branch& branch) {
  shared_.value.clear();
  shared_.nodes.clear();
  const std::string_view escape =
      append_unescaped(shared_.value, std::string_view(parse_.text).substr(branch.value_start));
  allowed_.depends_on_text |=
      find_excluded(shared_.closings.within_string(escape), branch.place, shared_.value);
  Place place = branch.place;
  place.used = kUnknownValue;
  add_split(Splitter::kWholeTokens, place, branch.state);
}

void MaskBuilder::add_distinct(Leftover leftover, Place place, LexerState state) {
  const Closings::List& closings = shared_.closings.from_opening(leftover);
  if (place.used != kUnknownValue) {
    if (!closings.closings.empty()) find_excluded(closings, place, "");
  } else {
    const Trie& trie = splitter_.trie(leftover);
    for (const Closings::Closing& closing : closings.closings) {
      shared_.nodes.push_back(closing.node);
      const Trie::Node& node = trie.nodes[closing.node];
      for (uint32_t i = node.first_entry; i < node.entry_end; ++i)
        shared_.unchecked.push_back(trie.entries[i].token);
      if (shared_.unchecked.size() > kMaxUnchecked) return void(machine_.give_up());
    }
  }
  place.used = kUnknownValue;
  add_split(leftover, place, state);
}

// Adds to `nodes` the closings that would make a value that begins so into one that it may not be. Says
// whether any such value begins so.
bool MaskBuilder::find_excluded(const Closings::List& closings, Place place, std::string_view start) {
  const auto exclude = [&](std::string_view value) {
    value.remove_prefix(start.size());
    if (!value.empty() && !closings.last_bytes.has(uint8_t(value.back()))) return;
    for (const auto& closing :
         std::ranges::equal_range(closings.closings, value, {}, &Closings::Closing::value))
      shared_.nodes.push_back(closing.node);
  };
  const Program::Terminal& terminal = machine_.terminal_at(place);
  const std::optional<Words::Cursor> names = machine_.find_names(terminal, start);
  bool found = names.has_value();
  size_t work = 0;
  if (names) {
    const bool any_longer = (terminal.last_bytes_of_names & closings.last_bytes).any();
    for (auto [word, end] = any_longer ? words_.below(*names) : words_.finished(*names); word < end;
         ++word, ++work)
      exclude(words_.text(word));
  }
  for (Id used = place.used; used != kNone; used = parse_.values[used].previous, ++work) {
    if (!parse_.value(used).starts_with(start)) continue;
    found = true;
    exclude(parse_.value(used));
  }
  machine_.charge(work / 16);
  return found;
}

void MaskBuilder::add_words(const Walk& walk, Words::Cursor cursor) {
  const std::string_view bytes = words_.next_bytes(cursor);
  for (size_t index = 0; index < bytes.size(); ++index) {
    for (Id head : splitter_.heads(walk.leftover, uint8_t(bytes[index])))
      follow(walk, words_.after(cursor, index), head);
  }
}

// The cursor and the node have both just taken the same byte.
void MaskBuilder::follow(const Walk& walk, Words::Cursor cursor, Id id) {
  const Trie& trie = walk.trie;
  const Machine::Deeper deeper(machine_);
  if (machine_.has_given_up() || !machine_.is_offered(walk.place, words_.below(cursor))) return;
  machine_.charge();
  for (std::string_view stem = words_.stem(cursor);; stem.remove_prefix(1), ++cursor.depth) {
    if (walk.only_quotes && trie.label[id] != '"' && !trie.below[id].has('"')) return;
    const Trie::Node& node = trie.nodes[id];
    for (uint32_t i = node.first_entry; i < node.own_end; ++i)
      allowed_.extra.push_back(trie.entries[i].token);
    if (node.child_count == 0) return;
    if (stem.empty()) break;
    if (!(id = child_on(trie, node, stem[0]))) return;
  }
  machine_.after_words(walk.place, cursor,
                       [&](Place place) { add_from(splitter_.below(walk.leftover, id), place); });
  const std::string_view bytes = words_.next_bytes(cursor);
  for (size_t index = 0; index < bytes.size(); ++index) {
    if (const Id child = child_on(trie, trie.nodes[id], bytes[index]))
      follow(walk, words_.after(cursor, index), child);
  }
}

void MaskBuilder::try_unchecked() {
  allowed_.depends_on_text = true;
  sort_unique(shared_.unchecked);
  for (Token token : shared_.unchecked) {
    machine_.restart();
    if (machine_.advance(token)) allowed_.extra.push_back(token);
  }
  machine_.restart();
}

}  // namespace ost::tier
