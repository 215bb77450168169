#include "mask/snapshot.h"

namespace ost {

Id Snapshot::add_set(TokenSetForm form, Ids items) {
  forms_.push_back(form);
  items_.insert(items_.end(), items.begin(), items.end());
  starts_.push_back(items_.size());
  return Id(forms_.size() - 1);
}

size_t Snapshot::answer_count() const {
  size_t count = 0;
  for (Id node = 0; node < trees.size(); ++node) count += trees.answer(node) != kNone;
  return count;
}

size_t Snapshot::bytes() const {
  return trees.bytes() + roots_.bytes() + bytes_of(forms_) + bytes_of(starts_) + bytes_of(items_);
}

}  // namespace ost
