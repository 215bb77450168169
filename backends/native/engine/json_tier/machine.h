// The stack machine of the JSON tier: it moves a parse along bytes. mask_builder.h gives it masks.
//
// It follows every way to read the text side by side, one branch for each. JSON is seldom ambiguous, so there
// are one or two. A terminal that could end is left only when the next byte is known.
//
// The machine *gives up* when it meets kHandOver, or when a text has too many branches, paths or used values.
// What it has found is then void, and the caller asks the general engine.
//
// Invariant: every branch can be finished, so a token is allowed just when a branch survives it.
#pragma once

#include "json_tier/closings.h"
#include "json_tier/listings.h"
#include "json_tier/parse.h"
#include "json_tier/recent.h"
#include "json_tier/terminals.h"

namespace ost::tier {

// The tier's part of a lexicon.
struct Shared {
  explicit Shared(Lexicon& lexicon)
      : lexicon(lexicon), closings(lexicon.splitter, lexicon.meter), splits(lexicon) {}
  size_t bytes() const { return sizeof splits + masks.bytes() + starts.bytes() + closings.bytes(); }

  Lexicon& lexicon;
  KnownStarts starts;
  Closings closings;
  RecentSplits splits;
  RecentMasks masks;
  uint64_t tables_made = 0;
  TokenSet plain_ascii = kNone;  // The tokens that stand for themselves in a string, once they are needed.
  // Scratch, which is here so that neither a grammar nor a text needs its own.
  std::vector<Branch> branches;
  std::vector<Place> ended;
  std::vector<TokenSet> dense_sets;
  std::vector<Token> unchecked;
  std::vector<Id> nodes;
  std::string value;
};

// The tier's part of a grammar's tables.
struct Tables {
  Tables(const Grammar& grammar, const Program& program, Shared& shared)
      : serial(++shared.tables_made),
        terminals(grammar, program, shared.lexicon, shared.starts),
        listings(program.words, shared.lexicon.vocabulary.trie(), shared.lexicon.meter) {}
  size_t bytes() const { return terminals.bytes() + listings.bytes(); }

  const uint64_t serial;  // Tells its states from those of other tables in the recent masks.
  Terminals terminals;
  Listings listings;
};

// Lives for one operation. It starts after the parse's last step, and adds one only by `commit`.
class Machine {
 public:
  Machine(const Program& program, Tables& tables, Shared& shared, Parse& parse)
      : program_(program),
        words_(program.words),
        tables_(tables),
        shared_(shared),
        parse_(parse),
        lexer_(shared.lexicon.lexer),
        meter_(shared.lexicon.meter) {
    restart();
  }

  // Goes along the bytes, and says how many fit. Unless all do, it cannot go on.
  size_t advance(std::string_view bytes);
  // As its first move, goes along a token: by its bytes and, if the grammar names tokens, by its reference
  // too.
  bool advance(Token token);
  // Makes that a step of the parse, unless it has given up. It also does so if the parse has grown too large.
  bool commit(size_t most_bytes) {
    if (has_given_up_ || parse_.bytes() > std::min(most_bytes, kMaxParseBytes)) return give_up();
    parse_.add_step(branches_);
    return true;
  }
  bool may_end();
  ByteSet next_bytes();
  bool has_given_up() const { return has_given_up_; }

  // Whether any of some words may be read at a place.
  bool is_offered(Place place, Words::Range words) const {
    const Instruction& instruction = program_[place.address];
    if (instruction.op != Op::kKeys) return true;
    const Id first = program_.lists[instruction.arg].first_word;
    return Object::offers(&parse_.records[place.progress], words.first - first, words.end - first);
  }
  const Program::Terminal& terminal_at(Place place) const {
    return program_.terminals[program_[place.address].arg];
  }
  const Program& program() const { return program_; }
  const Parse& parse() const { return parse_; }
  Lexicon& lexicon() const { return shared_.lexicon; }

 private:
  friend class MaskBuilder;

  static constexpr size_t kMaxBranches = 256, kMaxVisits = 8192, kMaxUsed = 1024;
  static constexpr size_t kMaxParseBytes = 1 << 30;  // Its offsets have 32 bits.
  static constexpr int kMaxDepth = 100;

  // Gives up if the recursion is too deep.
  struct Deeper {
    explicit Deeper(Machine& machine) : machine(machine) {
      machine.has_given_up_ |= ++machine.depth_ > kMaxDepth;
    }
    ~Deeper() { --machine.depth_; }
    Machine& machine;
  };

  void restart() {
    parse_.cut();
    branches_ = parse_.branches();
  }
  void charge(size_t steps = 1) { own_work_ += steps, meter_.charge(steps); }
  bool give_up() { return has_given_up_ = true, false; }
  // Calls `offer` with each place that reads text and that can be reached from here without reading any. Says
  // whether the end of the text can be reached too.
  template <class Offer>
  bool expand(Place place, const Offer& offer);
  // Calls `take` with each place that follows a word which ends at the cursor.
  template <class Take>
  void after_words(Place place, Words::Cursor cursor, Take take) const;
  // Adds to `ended` the places that follow the branch if it can end here: before this byte, or any if -1.
  void add_ended(const Branch& branch, int byte);
  void find_ended();
  // These take the byte at `position` in the text.
  Branch first_branch(Place place, size_t position);
  bool step(Branch& branch, uint8_t byte, size_t position);
  void begin_branches(uint8_t byte, size_t position);
  bool close_value(Branch& branch, std::string_view text);
  // The cursor after some text in the names that a terminal excludes, if any of them begins so.
  std::optional<Words::Cursor> find_names(const Program::Terminal& terminal, std::string_view text) const;

  const Program& program_;
  const Words& words_;
  Tables& tables_;
  Shared& shared_;
  Parse& parse_;
  Lexer& lexer_;
  Meter& meter_;
  std::span<const Branch> branches_;  // The parse's until the machine moves, and then the scratch.
  size_t visits_ = 0;                 // For one byte, or one mask.
  size_t own_work_ = 0;               // The rest of what the meter counts is the lexicon's learning.
  int depth_ = 0;
  bool has_given_up_ = false;
};

template <class Offer>
bool Machine::expand(Place place, const Offer& offer) {
  const Deeper deeper(*this);
  std::vector<Id>& records = parse_.records;
  bool may_end = false;
  for (; !has_given_up_; has_given_up_ |= ++visits_ > kMaxVisits) {
    const auto [op, arg, next] = program_[place.address];
    switch (op) {
      case Op::kReturn:
        if (place.caller == kNone) return true;
        place = parse_.frames[place.caller];
        continue;
      case Op::kFork: may_end |= expand(place.at(arg), offer); break;
      case Op::kCall:
        parse_.frames.push_back(place.at(next));
        place = {Address(arg), Id(parse_.frames.size() - 1)};
        continue;
      case Op::kTailCall: place = {Address(arg), place.caller}; continue;
      case Op::kRepeat: {
        const auto [item, min, max] = program_.repeats[arg];
        const Id count = std::exchange(place.progress, Place::kFirstCount) - Place::kFirstCount;
        // Without a maximum, counting stops at the minimum.
        if (count < max)
          expand({item, place.caller, Place::kFirstCount + count + (max != kUnbounded || count < min),
                  place.used},
                 offer);
        if (count < min) return may_end;
        break;
      }
      case Op::kOpen:
        place.progress = Id(records.size());
        program_.objects[arg].open(records);
        break;
      case Op::kOtherKeys: {
        const Program::ObjectCode& object = program_.objects[arg];
        Id bit = Id(object.members.size() - object.other_keys.size());
        for (Address key : object.other_keys) {
          if (Object::offers(&records[place.progress], bit, bit + 1)) may_end |= expand(place.at(key), offer);
          ++bit;
        }
        return may_end;
      }
      case Op::kTake: {
        const auto [object, member] = program_.takes[arg];
        const Id earlier = std::exchange(place.progress, Id(records.size()));
        for (size_t i = 0; i < records[earlier + Object::kSize]; ++i) records.push_back(records[earlier + i]);
        program_.objects[object].take(&records[place.progress], member);
        break;
      }
      case Op::kAfterValue: {
        const Program::ObjectCode& object = program_.objects[arg];
        if (object.may_go_on(&records[place.progress])) may_end |= expand(place.at(object.comma), offer);
        if (!object.may_close(&records[place.progress])) return may_end;
        place.address = object.close;
        continue;
      }
      case Op::kWords:
      case Op::kKeys:
      case Op::kTerminal:
        ++visits_;
        charge();
        offer(place);
        return may_end;
      case Op::kCheck:
        if (tables_.terminals.is_endless(arg)) break;
        [[fallthrough]];
      case Op::kHandOver: return give_up();
    }
    place.address = next;
  }
  return false;
}

template <class Take>
void Machine::after_words(Place place, Words::Cursor cursor, Take take) const {
  for (auto [word, end] = words_.finished(cursor); word < end; ++word) {
    const Id own = words_.payload(word);
    if (is_offered(place, {word, word + 1}))
      take(place.at(own != kNone ? own : program_[place.address].next));
  }
}

}  // namespace ost::tier
