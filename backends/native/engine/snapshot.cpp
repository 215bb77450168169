#include "snapshot.h"

namespace ost {

Id Snapshot::add_set(TokenSetForm form, Ids items) {
  forms_.push_back(form);
  items_.insert(items_.end(), items.begin(), items.end());
  starts_.push_back(items_.size());
  return Id(forms_.size() - 1);
}

size_t Snapshot::answer_count() const {
  size_t count = 0;
  for (Id node = 0; node < forest.size(); ++node) count += forest.answer(node) != kNone;
  return count;
}

size_t Snapshot::bytes() const {
  return forest.bytes() + trees_.bytes() + bytes_of(forms_) + bytes_of(starts_) + bytes_of(items_);
}

// The sets, then each node: its parent, link, observation and answer. A root has its fingerprint for
// an observation.
void Snapshot::write(std::vector<Id>& words) const {
  words.push_back(Id(forms_.size()));
  for (Id set = 0; set < forms_.size(); ++set) {
    words.push_back(form(set));
    write_list(words, items(set));
  }
  std::vector<Forest::Edge> edges = forest.edges();
  trees_.for_each([&](IdMap::Key key, Id root) { edges[root].observation = uint64_t(key.b) << 32 | key.a; });
  words.push_back(forest.size());
  for (Id node = 0; node < forest.size(); ++node) {
    const auto [parent, link, observation] = edges[node];
    words.insert(words.end(),
                 {parent, link.from, link.slot, Id(observation), Id(observation >> 32), forest.answer(node)});
  }
}

Snapshot Snapshot::read(WordReader& reader, const Vocabulary& vocabulary) {
  Snapshot snapshot;
  const Id set_count = reader.word();
  for (Id set = 0; set < set_count; ++set) {
    const Id form = reader.word();
    const Ids items = reader.list();
    const Id end = form == kList ? vocabulary.size() : set;
    reader.require(form == kDense
                       ? items.size() == vocabulary.words()
                       : form <= kSuspects && std::ranges::all_of(items, [&](Id id) { return id < end; }));
    snapshot.add_set(TokenSetForm(form), items);
  }
  std::vector<uint8_t> depths;
  for (Id node = 0, count = reader.word(); node < count; ++node) {
    const Ids fields = reader.take(6);
    const Id parent = fields[0], answer = fields[5];
    const uint64_t observation = uint64_t(fields[4]) << 32 | fields[3];
    reader.require(parent == kNone || (parent < node && depths[parent] < kMaxPathLinks));
    reader.require(fields[1] <= kMaxPathLinks && (answer == kNone || answer < set_count));
    const Id added = parent == kNone ? snapshot.add_tree(observation)
                                     : snapshot.forest.child(parent, {fields[1], fields[2]}, observation);
    reader.require(added == node);
    snapshot.forest.set_answer(node, answer);
    depths.push_back(parent == kNone ? 0 : depths[parent] + 1);
  }
  return snapshot;
}

}  // namespace ost
