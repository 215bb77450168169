// Where one text stands on the tier, after each of its steps. It belongs to a matcher.
//
// A *place* is an instruction with all that the rule around it has counted. A call pushes its place as a
// frame, so stacks are linked lists that share their tails. Nothing is changed once it is written, and
// everything lies in arrays that grow at the end: to roll back is to cut them short.
#pragma once

#include "json_tier/content.h"
#include "json_tier/program.h"
#include "mask/masks.h"

namespace ost::tier {

struct Place {
  static constexpr Id kFirstCount = 1u << 31;

  Address address;
  Id caller = kNone;  // One of the frames.
  Id progress =
      kFirstCount;  // Where the record of an object begins, or kFirstCount plus the count of a repeat.
  Id used = kNone;  // The last of the values that the distinct terminals of this rule have taken.

  Place at(Id other) const { return {Address(other), caller, progress, used}; }
  auto operator<=>(const Place&) const = default;
};

// One way to read the text so far: the instruction that is reading, and how far it has got.
struct Branch {
  Place place;
  Words::Cursor cursor{};    // In words.
  LexerState state = kNone;  // In a terminal.
  uint32_t value_start = 0;  // Within a distinct string, where its value begins in the text. Otherwise 0.
  auto operator<=>(const Branch&) const = default;
};

class Parse {
 public:
  struct Value {
    Id previous;
    uint32_t offset, size;  // In `letters`.
    Content content;        // With all those before it.
  };
  // The mask after the last step.
  struct Allowed {
    const Id* base = nullptr;
    std::vector<Ids> lists;  // These, like `base`, lie in the tables.
    std::vector<Token> extra;
    const Id* loop = nullptr;  // A bitmap of tokens that are known to leave the branches as they are.
    bool is_known = false, may_end = false;
    bool depends_on_text = false;  // And not on the branches alone.

    size_t bytes() const { return bytes_of(lists) + bytes_of(extra); }
    bool is_empty() const { return !base && lists.empty() && extra.empty(); }
    void write(Id* row, size_t words) const {
      Mask{base, extra}.write(row, words);
      for (const Ids list : lists) {
        for (const Id token : list) set_bit(row, Token(token));
      }
    }
  };

  std::span<const Branch> branches() const {
    if (steps_.empty()) return {&kFirstBranch, 1};
    return {branches_.data() + steps_.back().first_branch, branches_.data() + branches_.size()};
  }
  std::string_view value(Id id) const { return {letters.data() + values[id].offset, values[id].size}; }
  std::string_view text_between(size_t start, size_t end) const { return {text.data() + start, end - start}; }
  size_t step_count() const { return steps_.size(); }
  size_t bytes() const;

  // Stands for the branches after the last step, with all that they refer to.
  Content content(uint64_t salt);

  void add_step(std::span<const Branch> branches);
  // Adds a step if the token is in the loop of the mask. That needs no machine, and leaves `text` as it is.
  bool add_step_in_loop(Token token) {
    if (!allowed.is_known || !allowed.loop || !has_bit(allowed.loop, token)) return false;
    steps_.push_back(steps_.back());
    return true;
  }
  void roll_back_to(size_t step_count);
  void clear() { roll_back_to(0), allowed.is_known = false; }
  // Drops what has been written since the last step.
  void cut() {
    const Mark mark = steps_.empty() ? Mark{} : steps_.back().mark;
    const auto cut = [](auto& array, uint32_t size) { array.erase(array.begin() + size, array.end()); };
    cut(frames, mark.frames), cut(records, mark.records), cut(values, mark.values);
    cut(letters, mark.letters), cut(text, mark.text);
  }

  std::vector<Place> frames;
  std::vector<Id> records;
  std::vector<Value> values;
  std::string letters;
  std::vector<char> text;  // It is whole only within a distinct string.
  Allowed allowed;

 private:
  static constexpr Branch kFirstBranch{{Program::kStart}};

  // The sizes of the arrays.
  struct Mark {
    uint32_t frames, records, values, letters, text;
  };
  struct Step {
    uint32_t first_branch, end_branch;
    Mark mark;
  };

  Mark mark() const {
    return {uint32_t(frames.size()), uint32_t(records.size()), uint32_t(values.size()),
            uint32_t(letters.size()), uint32_t(text.size())};
  }

  Content content(Place place) const;

  std::vector<Content> frame_contents_;  // Of the first frames, each with its callers.
  std::vector<Step> steps_;
  std::vector<Branch> branches_;
};

}  // namespace ost::tier
