#include "json_tier/parse.h"

namespace ost::tier {

size_t Parse::bytes() const {
  return bytes_of(frames) + bytes_of(records) + bytes_of(values) + letters.capacity() + text.capacity() +
         bytes_of(frame_contents_) + bytes_of(steps_) + bytes_of(branches_);
}

Content Parse::content(Place place) const {
  Content whole = place.caller == kNone ? Content{} : frame_contents_[place.caller];
  const bool has_record = place.progress < Place::kFirstCount;
  whole.add(place.address, has_record ? 0 : place.progress);
  if (has_record) whole.add(Ids(&records[place.progress], records[place.progress + Object::kSize]));
  return place.used == kNone ? whole.add(0) : whole.add(1).add(values[place.used].content);
}

Content Parse::content(uint64_t salt) {
  while (frame_contents_.size() < frames.size())
    frame_contents_.push_back(content(frames[frame_contents_.size()]));
  Content whole;
  whole.add(salt);
  for (const Branch& branch : branches()) {
    whole.add(content(branch.place)
                  .add(branch.cursor.node, branch.state == kNone ? branch.cursor.depth : branch.state));
    if (branch.value_start != 0) whole.add(text_between(branch.value_start, text.size()));
  }
  return whole;
}

void Parse::add_step(std::span<const Branch> branches) {
  // Within a string most tokens lead back to the same branches, and so to the same mask.
  if (!steps_.empty() && std::ranges::equal(branches, this->branches())) {
    steps_.push_back({steps_.back().first_branch, steps_.back().end_branch, mark()});
    allowed.is_known &= !allowed.depends_on_text;
    return;
  }
  constexpr size_t kUsualSteps = 128;
  if (steps_.capacity() == 0) {
    steps_.reserve(kUsualSteps), branches_.reserve(kUsualSteps), frames.reserve(kUsualSteps / 2),
        frame_contents_.reserve(kUsualSteps / 2);
    records.reserve(2 * kUsualSteps), text.reserve(4 * kUsualSteps);
  }
  steps_.push_back({uint32_t(branches_.size()), uint32_t(branches_.size() + branches.size()), mark()});
  append(branches_, branches);
  allowed.is_known = false;
}

void Parse::roll_back_to(size_t step_count) {
  if (step_count >= steps_.size()) return;
  steps_.resize(step_count);
  frame_contents_.resize(
      std::min<size_t>(frame_contents_.size(), steps_.empty() ? 0 : steps_.back().mark.frames));
  branches_.resize(steps_.empty() ? 0 : steps_.back().end_branch);
  allowed.is_known = false;
}

}  // namespace ost::tier
