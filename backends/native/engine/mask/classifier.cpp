#include "mask/classifier.h"

namespace ost {
namespace {

constexpr uint64_t kMaxMisses = 6000;  // For one question. Beyond this, trying every token is quicker.

// Whether an unrecorded value could rule out anything at all that this core offers.
bool must_check_all(const Question& question, const Parser::Core& core) {
  return question.unrecorded && (core.own.can_run_out || core.predicted.can_run_out);
}

}  // namespace

Classifier::Classifier(Rules& rules, Parser& parser, Lexicon& lexicon, Masks& masks)
    : rules_(rules), parser_(parser), splitter_(lexicon.splitter), masks_(masks), meter_(lexicon.meter) {}

TokenSet Classifier::allowed(const Question& question, EarleySet set) {
  reads_.clear();
  parts_.clear();
  last_miss_ = misses_ + kMaxMisses;
  try {
    return classify(question, set);
  } catch (GiveUp) {
    return kNone;
  }
}

// Leaves on `reads_` the sets that decided the answer, `set` first, or kNone among them if they are too many.
TokenSet Classifier::classify(const Question& question, EarleySet set) {
  const size_t reads_start = reads_.size();
  reads_.push_back(set);
  const Parser::Core& core = parser_.core(set);
  if (!(core.terminals->first_bytes & splitter_.first_bytes(question.leftover)).any()) return kNoTokens;
  const IdMap::Key key{question.leftover, question.boundary * 2 + question.unrecorded, core.core_class};
  const Id plan = plan_ids_.memo(key, [&] {
    plans_.push_back({trees_.add_tree()});
    return Id(plans_.size() - 1);
  });
  TokenSet answer{trees_.look_up(plans_[plan].tree, parser_, reads_, reads_start)};
  if (answer != kNone) return answer;

  answer = deep_answers_.find<TokenSet>({plan, set});
  if (answer == kNone) {
    answer = work_out(question, set, plan);
    if (record(plans_[plan].tree, reads_start, answer)) return answer;
    deep_answers_.put({plan, set}, answer);
  }
  reads_.push_back(kNone);
  return answer;
}

void Classifier::make_plan(Plan& plan, const Question& question, const Parser::Core& core) {
  const IdMap::Key key{question.leftover,
                       (question.boundary * 2 + question.unrecorded) * 2 + must_check_all(question, core),
                       core.terminals->id};
  if (const Id known = first_plan_ids_.find(key); known != kNone) {
    std::tie(plan.stay, plan.steps) = first_plans_[known];
    return;
  }
  const ByteSet first_bytes = splitter_.first_bytes(question.leftover);
  const size_t parts_start = parts_.size();
  steps_.clear();
  Bits<8> unshared;
  const auto add_row = [&] { return empty_splits_.emplace_back(), Id(empty_splits_.size() - 1); };
  Bits<8>& is_empty = rules_.grammar().is_contextual()
                          ? empty_splits_[row_ids_.memo({question.leftover, question.boundary}, add_row)]
                          : unshared;
  for (Symbol terminal : core.terminals->all) {
    const bool has_bit = terminal < sizeof is_empty * 8;
    if (has_bit && is_empty.has(terminal)) continue;
    const int first_byte = rules_.symbol(terminal).first_byte;
    if (first_byte >= 0 ? !first_bytes.has(first_byte)
                        : !(rules_.grammar().first(rules_.symbol(terminal).node) & first_bytes).any()) {
      if (has_bit) is_empty.add(terminal);
      continue;
    }
    const Splitter::Split split =
        splitter_.split(question.leftover, rules_.start(terminal, question.boundary));
    if (split.stay == kNoTokens && split.exits.empty()) {
      if (has_bit) is_empty.add(terminal);
      continue;
    }
    const bool is_unchecked = must_check_all(question, core) ||
                              (question.unrecorded && split.finishes && rules_.symbol(terminal).is_distinct);
    // A token can leave a terminal with a small max_tokens too few of them to end.
    const TokenSet stay = is_unchecked || rules_.symbol(terminal).max_tokens <= Rules::kBytesToEnd
                              ? masks_.unchecked(split.stay)
                              : split.stay;
    if (parts_.size() == parts_start || parts_.back() != stay) parts_.push_back(stay);
    if (!split.exits.empty()) steps_.push_back({terminal, split.exits, is_unchecked});
  }
  meter_.charge(2 + core.terminals->all.size());
  plan.stay = masks_.unite(parts_, parts_start);
  plan.steps = pool_.copy(steps_);
  first_plan_ids_.put(key, Id(first_plans_.size()));
  first_plans_.emplace_back(plan.stay, plan.steps);
}

TokenSet Classifier::work_out(const Question& question, EarleySet set, Id plan_id) {
  Meter::Nested nested(meter_);
  if (++misses_ > last_miss_) throw GiveUp{};
  const bool is_new = plans_[plan_id].stay == kNone;
  if (is_new) make_plan(plans_[plan_id], question, parser_.core(set));
  const Plan plan = plans_[plan_id];
  const size_t parts_start = parts_.size();
  const IdList<EarleySet> links = parser_.links(set);
  std::vector<TokenSet> local_parts;
  std::vector<Step> deep_steps;
  for (const Step step : plan.steps) {
    const size_t first_read = reads_.size(), first_part = parts_.size();
    const Parser::Scan scan = parser_.scan(set, step.terminal, kNone);
    reads_.insert(reads_.end(), scan.reads.begin(), scan.reads.end());
    const bool unrecorded = question.unrecorded || rules_.symbol(step.terminal).is_distinct;
    for (const auto [leftover, boundary] : step.exits) {
      meter_.charge(4);
      const TokenSet part = classify({leftover, boundary, unrecorded}, scan.set);
      parts_.push_back(step.is_unchecked ? masks_.unchecked(part) : part);
    }
    meter_.charge((reads_.size() - first_read) * links.size() / 64);
    const auto is_below = [&](EarleySet read) { return read == kNone || contains(links, read); };
    if (!is_new || std::any_of(reads_.begin() + first_read, reads_.end(), is_below)) {
      if (is_new) deep_steps.push_back(step);
      continue;
    }
    // A step that crossed no link gives the same for every stack, so it is never taken again.
    local_parts.insert(local_parts.end(), parts_.begin() + first_part, parts_.end());
    parts_.resize(first_part);
    reads_.resize(first_read);
  }
  if (!local_parts.empty()) {
    local_parts.push_back(plan.stay);
    plans_[plan_id].stay = masks_.unite(local_parts, 0);
    plans_[plan_id].steps = pool_.copy(deep_steps);
  }
  parts_.push_back(plans_[plan_id].stay);
  return masks_.unite(parts_, parts_start);
}

// Files the answer, and cuts the reads down to the path: the sets that the scans made are not on it.
bool Classifier::record(Id node, size_t path_start, TokenSet answer) {
  read_.clear();
  bool is_deep = false;
  for (EarleySet set : std::span(reads_).subspan(path_start + 1)) {
    is_deep |= set == kNone;
    if (set < reads_[path_start]) read_.push_back(set);  // Links point to older sets.
  }
  reads_.resize(path_start + 1);
  if (is_deep) return false;
  sort_unique(read_);
  size_t link_count = 0;
  for (Id from = 0; !read_.empty() && path_start + from < reads_.size(); ++from) {
    const IdList<EarleySet> links = parser_.links(reads_[path_start + from]);
    for (Id slot = 0; slot < links.size(); ++slot) {
      if (!std::ranges::binary_search(read_, links[slot])) continue;
      if (++link_count > kMaxPathLinks) return false;
      const uint64_t observation = DecisionTrees::observe(links[slot], parser_, reads_, path_start);
      if (observation >= DecisionTrees::kFirstCore) reads_.push_back(links[slot]);
      node = trees_.child(node, {from, slot}, observation);
    }
  }
  meter_.charge(link_count);
  trees_.set_answer(node, answer);
  return true;
}

size_t Classifier::bytes() const {
  return bytes_of(plans_) + plan_ids_.bytes() + bytes_of(first_plans_) + first_plan_ids_.bytes() +
         row_ids_.bytes() + bytes_of(empty_splits_) + trees_.bytes() + deep_answers_.bytes() + pool_.bytes();
}

}  // namespace ost
