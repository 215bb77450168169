#include "snapshot_link.h"

namespace ost {

SnapshotLink::Shape SnapshotLink::shape(Id likeness) {
  if (likeness >= shapes_.size()) shapes_.resize(likeness + 1);
  if (shapes_[likeness].fingerprint != 0) return shapes_[likeness];
  const Ids key = parser_.items_of_likeness(likeness);
  std::vector<std::pair<uint64_t, Id>> items;
  for (size_t i = 0; i < key.size(); i += 2) items.emplace_back(rules_.fingerprint(key[i]), key[i + 1]);
  std::ranges::sort(items);
  std::vector<Id> slots;
  Fingerprint whole;
  for (auto [dot, slot] : items) {
    if (slot != Parser::kNoOrigin) {
      const Id number = Id(std::ranges::find(slots, slot) - slots.begin());
      if (number == slots.size()) slots.push_back(slot);
      slot = number;
    }
    whole.add(dot).add(slot);
    work_.charge(1 + slots.size() / 16);
  }
  return shapes_[likeness] = {std::max(whole.value, Forest::kFirstCore), pool_.copy(slots)};
}

Set SnapshotLink::follow(Set set, Id slot) {
  work_.charge();
  const Ids slots = shape(parser_.core(set).likeness).live_slots;
  return slot < slots.size() ? parser_.links(set)[slots[slot]] : kNone;
}

uint64_t SnapshotLink::fingerprint(const Question& question, Id likeness, Id topic) {
  Fingerprint whole;
  whole.add(lexicon_.splitter.fingerprint(question.leftover))
      .add(lexicon_.lexer.fingerprint(question.boundary));
  return whole.add(question.blind).add(shape(likeness).fingerprint).add(topic).value;
}

TokenSet SnapshotLink::look_up(const Question& question, std::vector<Set>& reads) {
  if (!snapshot_) return kNone;
  const Id tree = snapshot_->tree(fingerprint(question, parser_.core(reads.back()).likeness, kWholeAnswer));
  const Id answer = tree == kNone ? kNone : snapshot_->forest.look_up(tree, *this, reads, reads.size() - 1);
  return answer == kNone ? kNone : import_set(answer);
}

TokenSet SnapshotLink::local_part(const Question& question, Id likeness) {
  const Id tree = snapshot_ ? snapshot_->tree(fingerprint(question, likeness, kLocalPart)) : kNone;
  return tree == kNone || snapshot_->forest.answer(tree) == kNone
             ? kNone
             : import_set(snapshot_->forest.answer(tree));
}

bool SnapshotLink::is_deep(const Question& question, Id likeness, Node terminal) {
  return snapshot_->tree(fingerprint(question, likeness, terminal)) != kNone;
}

TokenSet SnapshotLink::import_set(Id set) {
  return imported_.memo({set}, [&] {
    Work::Nested nested(work_);
    const TokenSetForm form = snapshot_->form(set);
    if (form == kDense) return lexicon_.token_sets.of_mask(snapshot_->items(set));
    std::vector<Id> items(snapshot_->items(set).begin(), snapshot_->items(set).end());
    work_.charge(1 + items.size() / 4);
    if (form == kList) return lexicon_.token_sets.of_tokens(items);
    for (Id& item : items) item = import_set(item);
    return form == kUnion ? masks_.unite(items, 0) : masks_.suspect(masks_.unite(items, 0));
  });
}

Id SnapshotLink::export_set(TokenSet set, Snapshot& snapshot, IdMap& exported) {
  return exported.memo({set}, [&] {
    Work::Nested nested(work_);
    if (form_of(set) == kList || form_of(set) == kDense)
      return snapshot.add_set(form_of(set), lexicon_.token_sets[set]);
    std::vector<Id> items;
    for (TokenSet part : masks_.parts(set)) items.push_back(export_set(part, snapshot, exported));
    return snapshot.add_set(form_of(set), items);
  });
}

Snapshot SnapshotLink::take_snapshot(const Forest& forest, std::span<const Root> roots, size_t max_sets) {
  // For each live node: its copy, and the path to it as a list of cores that runs backwards.
  struct Copy {
    Id node = kNone;
    Id likeness = kNone, path_length = 1;
    Id previous = kNone;  // The live node that put the core before this one on the path.
  };
  Snapshot snapshot;
  std::vector<Copy> copies(forest.size());
  IdMap exported;
  for (const auto& [tree, question, likeness, local, deep_terminals] : roots) {
    copies[tree] = {snapshot.add_tree(fingerprint(question, likeness, kWholeAnswer)), likeness};
    if (local == kNone || deep_terminals.empty()) continue;
    const Id set = export_set(local, snapshot, exported);
    snapshot.forest.set_answer(snapshot.add_tree(fingerprint(question, likeness, kLocalPart)), set);
    for (Node terminal : deep_terminals) snapshot.add_tree(fingerprint(question, likeness, terminal));
  }
  const std::vector<Forest::Edge> edges = forest.edges();
  for (Id node = 0; node < forest.size(); ++node) {
    if (auto [parent, link, observation] = edges[node]; parent != kNone) {
      if (copies[parent].node == kNone ||
          (observation >= Forest::kFirstCore && copies[parent].path_length == max_sets))
        continue;
      Id owner = parent;
      while (copies[owner].path_length > link.from + 1) owner = copies[owner].previous;
      const Ids slots = shape(copies[owner].likeness).live_slots;
      link.slot = Id(std::ranges::find(slots, link.slot) - slots.begin());
      copies[node] = copies[parent];
      if (observation >= Forest::kFirstCore) {
        copies[node] = {kNone, Id(observation - Forest::kFirstCore), copies[parent].path_length + 1, parent};
        observation = shape(copies[node].likeness).fingerprint;
      }
      copies[node].node = snapshot.forest.child(copies[parent].node, link, observation);
    }
    if (forest.answer(node) == kNone) continue;
    snapshot.forest.set_answer(copies[node].node, export_set(forest.answer(node), snapshot, exported));
  }
  return snapshot;
}

}  // namespace ost
