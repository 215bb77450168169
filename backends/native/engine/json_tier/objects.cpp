#include "json_tier/objects.h"

namespace ost::tier {
namespace {

void offer(Id* record, Object::Member member) {
  record[Object::kBits + member.bit / 32] |= 1u << member.bit % 32;
}
void withhold(Id* record, Object::Member member) {
  record[Object::kBits + member.bit / 32] &= ~(1u << member.bit % 32);
}

}  // namespace

void Object::open(std::vector<Id>& records) const {
  records.resize(records.size() + record_size());
  Id* record = records.data() + records.size() - record_size();
  record[kSize] = Id(record_size());
  record[kMissing] = required_count;
  for (Id member = ordered_count; member < named_count; ++member) offer(record, members[member]);
  offer_from_position(record);
  keep_room_for_required(record);
}

void Object::take(Id* record, Id member) const {
  const Member taken = members[member];
  ++record[kCount];
  record[kMissing] -= taken.is_required;
  if (!taken.repeats) withhold(record, taken);
  if (member < ordered_count || member >= named_count) {
    for (Id& passed = record[kPosition]; passed < std::min(member + 1, ordered_count); ++passed)
      withhold(record, members[passed]);
  }
  if (member < ordered_count && taken.is_required) offer_from_position(record);
  keep_room_for_required(record);
}

// The ordered members up to the next that is required. If there is none, the other members too.
void Object::offer_from_position(Id* record) const {
  for (const Member member : members.first(ordered_count).subspan(record[kPosition])) {
    offer(record, member);
    if (member.is_required) return;
  }
  for (const Member member : members.subspan(named_count)) offer(record, member);
}

void Object::keep_room_for_required(Id* record) const {
  if (max == kUnbounded || uint64_t(record[kCount]) + record[kMissing] < max) return;
  for (const Member member : members) {
    if (!member.is_required) withhold(record, member);
  }
}

}  // namespace ost::tier
