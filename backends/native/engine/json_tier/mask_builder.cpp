#include "json_tier/mask_builder.h"

namespace ost::tier {

bool MaskBuilder::build() {
  constexpr size_t kUsualLists = 32;
  allowed_.lists.reserve(kUsualLists), allowed_.extra.reserve(2 * kUsualLists);
  const Content state = parse_.content(machine_.tables_.serial);
  if (const Parse::Allowed* known = shared_.masks.find(state)) return allowed_ = *known, false;
  const uint64_t work_before = machine_.meter_.left() + machine_.own_work_;
  shared_.dense_sets.clear();
  shared_.unchecked.clear();
  allowed_.lists.clear();
  allowed_.extra.clear();
  allowed_.is_known = allowed_.may_end = allowed_.depends_on_text = false;
  add_branches();
  machine_.find_ended();
  for (const Place place : shared_.ended) allowed_.may_end |= add_from(Splitter::kWholeTokens, place);
  if (!shared_.unchecked.empty()) try_unchecked();
  if (machine_.has_given_up()) return false;

  sort_unique(shared_.dense_sets);
  allowed_.base =
      shared_.dense_sets.empty() ? nullptr : token_sets_[token_sets_.merge(shared_.dense_sets)].data();
  allowed_.is_known = true;
  shared_.masks.put(state, allowed_);
  return machine_.meter_.left() + machine_.own_work_ < work_before;
}

inline void MaskBuilder::add(const Split& split) {
  if (form_of(split.stay) == kDense) {
    if (!contains(shared_.dense_sets, split.stay)) shared_.dense_sets.push_back(split.stay);
    return;
  }
  // It is quicker to set a few bits twice than to look for them.
  constexpr size_t kFewTokens = 16;
  const auto is_same = [&](Ids list) { return list.data() == split.list.data(); };
  if (split.list.size() > kFewTokens ? std::ranges::none_of(allowed_.lists, is_same) : !split.list.empty())
    allowed_.lists.push_back(split.list);
}

const Id* MaskBuilder::plain_ascii() {
  if (shared_.plain_ascii == kNone) {
    ByteSet plain;
    plain.add(' ', '"' - 1), plain.add('"' + 1, '\\' - 1), plain.add('\\' + 1, 0x7F);
    shared_.plain_ascii = token_sets_.made_of(plain, kUnbounded);
  }
  return form_of(shared_.plain_ascii) == kDense ? token_sets_[shared_.plain_ascii].data() : nullptr;
}

// The tokens of which the branches take at least the first byte.
void MaskBuilder::add_branches() {
  const Lexer& lexer = machine_.lexer_;
  const auto takes_any_text = [&](const Branch& branch) {
    return branch.state != kNone && lexer.between_chars(branch.state) &&
           lexer.is_any_json_string(branch.state);
  };
  const bool in_any_string = std::ranges::any_of(machine_.branches_, takes_any_text);
  const bool loops =
      in_any_string && machine_.branches_.size() == 1 && machine_.branches_[0].value_start == 0;
  allowed_.loop = loops ? plain_ascii() : nullptr;
  for (const Branch& branch : machine_.branches_) {
    if (branch.state == kNone) {
      const bool only_quotes =
          in_any_string && program_.lists[program_[branch.place.address].arg].has_only_plain_strings;
      add_words({Splitter::kWholeTokens, splitter_.trie(Splitter::kWholeTokens), branch.place, only_quotes},
                branch.cursor);
    } else if (branch.value_start != 0) {
      add_within_distinct(branch);
    } else {
      add_split(shared_.splits.find(Splitter::kWholeTokens, branch.state), branch.place);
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
    const Start& start = machine_.tables_.terminals.start(instruction.arg);
    if (start.named_tokens != kNoTokens && leftover == Splitter::kWholeTokens)
      add(shared_.splits.flatten({start.named_tokens, false, {}}));
    if (!(start.first_bytes & first_bytes).any()) return;
    if (program_.terminals[instruction.arg].is_distinct) return add_distinct(leftover, place, start.state);
    add_split(shared_.splits.find(leftover, start.state), place);
  });
}

inline void MaskBuilder::add_split(const Split& split, Place place) {
  add(split);
  if (split.rest != kNone) add_from(split.rest, place.at(program_[place.address].next));
}

// Without the subtrees in `nodes`.
void MaskBuilder::add_distinct_split(Leftover leftover, Place place, LexerState state) {
  sort_unique(shared_.nodes);
  place.used = kUnknownValue;
  add_split(shared_.nodes.empty()
                ? shared_.splits.find(leftover, state)
                : shared_.splits.flatten(splitter_.split_without(leftover, state, shared_.nodes)),
            place);
}

void MaskBuilder::add_within_distinct(const Branch& branch) {
  shared_.value.clear();
  shared_.nodes.clear();
  const std::string_view escape =
      append_unescaped(shared_.value, parse_.text_between(branch.value_start, parse_.text.size()));
  allowed_.depends_on_text |=
      find_excluded(shared_.closings.within_string(escape), branch.place, shared_.value);
  add_distinct_split(Splitter::kWholeTokens, branch.place, branch.state);
}

void MaskBuilder::add_distinct(Leftover leftover, Place place, LexerState state) {
  const Closings::List& closings = shared_.closings.from_opening(leftover);
  shared_.nodes.clear();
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
  add_distinct_split(leftover, place, state);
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
  const auto [first, end] = words_.below(cursor);
  if (end - first >= Listings::kManyWords && walk.leftover == Splitter::kWholeTokens && !walk.only_quotes)
    return add_listing(walk.place, machine_.tables_.listings.find(cursor));
  for (size_t index = 0; index < bytes.size(); ++index) {
    for (Id head : splitter_.heads(walk.leftover, uint8_t(bytes[index])))
      follow(walk, words_.after(cursor, index), head);
  }
}

void MaskBuilder::add_listing(Place place, const Listings::Listing& listing) {
  const Instruction& instruction = program_[place.address];
  if (instruction.op == Op::kKeys) {
    const Id* record = &parse_.records[place.progress];
    const Id first_word = program_.lists[instruction.arg].first_word;
    size_t size = allowed_.extra.size();
    allowed_.extra.resize(size + listing.tokens.size());
    for (size_t i = 0; i < listing.tokens.size(); ++i) {
      allowed_.extra[size] = Token(listing.tokens[i]);
      size +=
          Object::offers(record, listing.ranges[i].first - first_word, listing.ranges[i].end - first_word);
    }
    allowed_.extra.resize(size);
  } else if (!listing.tokens.empty()) {
    allowed_.lists.push_back(listing.tokens);
  }
  machine_.charge(listing.tokens.size() / 32 + listing.ends.size());
  for (const Listings::End& end : listing.ends) {
    machine_.after_words(place, end.cursor, [&](Place next) {
      add_from(splitter_.below(Splitter::kWholeTokens, end.node), next);
    });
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
