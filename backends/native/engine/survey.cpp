#include "survey.h"

#include <utility>

namespace ost {
namespace {

// So many visits in a row that teach nothing end the survey of a recursive grammar.
constexpr size_t kMaxFruitless = 200000;

constexpr int64_t kItemsPerDepth = 16;
constexpr size_t kSetsWorthKeeping = 4;

Work& begun(Work& work, uint64_t limit) {
  work.begin(limit, "step_work", nullptr);
  return work;
}

}  // namespace

Survey::Survey(const Grammar& grammar, const Vocabulary& vocabulary, uint64_t step_work)
    : step_work_(step_work),
      lexicon_(vocabulary, begun(work_, step_work)),
      places_(grammar, lexicon_, nullptr, work_) {
  first_round_.push({0, Places::kStart});
}

// A hash of the cores within `depth` links.
uint64_t Survey::outline(Set set, size_t depth) {
  if (set >= outlines_.size()) outlines_.resize(set + 1);
  if (outlines_[set][depth] == 0) {
    Fingerprint hash;
    hash.add(places_.parser().core(set).likeness);
    for (Set origin : depth > 0 ? places_.parser().links(set) : Ids{}) hash.add(outline(origin, depth - 1));
    outlines_[set][depth] = hash.value;
  }
  return outlines_[set][depth];
}

// Each value of a distinct terminal would lead to places of its own, so none is recorded.
Place Survey::without_lexemes(Place place) {
  std::vector<Places::Branch> branches = places_.branches(place);
  for (Places::Branch& branch : branches) has_gaps_ |= std::exchange(branch.lexeme, kNone) != kNone;
  return places_.intern(branches);
}

// Queues a place for the first round, at the least depth at which it looks new.
void Survey::offer(Place place) {
  std::vector<std::pair<Set, Boundary>> ends;
  for (const Places::Branch& branch : places_.branches(place)) {
    const Boundary boundary = lexicon_.lexer.exit(branch.state);
    if (boundary != kNone)
      ends.emplace_back(places_.parser().scan(branch.set, branch.terminal, kNone).set, boundary);
  }
  size_t depth = kDepths;
  for (; depth > 0; --depth) {
    Fingerprint hash;
    for (const auto& [set, boundary] : ends) hash.add(boundary).add(outline(set, depth - 1));
    if (!outlines_seen_.add({Id(hash.value), Id(hash.value >> 32), Id(depth)})) break;
  }
  if (depth == kDepths) return;
  int64_t cost = int64_t(depth) * kItemsPerDepth;
  bool has_new_dot = false;
  for (const auto& [set, boundary] : ends) {
    for (const Parser::Item item : places_.parser().core(set).items) {
      has_new_dot |= outlines_seen_.add({places_.rules().likeness(item.dot), 0, 0});
      ++cost;
    }
  }
  first_round_.push({has_new_dot ? 0 : -(cost << 32 | place), place});
}

void Survey::write_terminals(Place place) {
  const auto texts_at = [&](Place at, bool ignored) {
    std::vector<std::string_view> texts;
    for (const Places::Branch& branch : places_.branches(at)) {
      places_.for_each_successor(branch, -1, [&](const Places::Branch& next) {
        if (places_.rules().symbol(next.terminal).is_ignored != ignored) return;
        for (const Completer::Ending& ending : completer_.endings(next.state)) texts.push_back(ending.bytes);
      });
    }
    sort_unique(texts);
    return texts;
  };
  if (const auto gaps = texts_at(place, true); !gaps.empty()) {
    place = places_.read(place, std::ranges::min(gaps, {}, &std::string_view::size)).first;
    places_.classify(place);
  }
  for (const std::string_view text : texts_at(place, false)) {
    // Tokens end inside strings too.
    const Place inside = without_lexemes(places_.read(place, text.substr(0, text.size() - 1)).first);
    places_.classify(inside);
    offer(without_lexemes(places_.read(inside, text.substr(text.size() - 1)).first));
  }
}

void Survey::write_bytes(Place place) {
  ByteSet cuts;  // Between two of these, all bytes lead to the same place.
  places_.for_each_edge(place, [&](Edge edge) {
    cuts.add(edge.first);
    cuts.add(uint8_t(edge.last + 1));
  });
  cuts.for_each([&](unsigned byte) {
    const char text = char(byte);
    const Place next = without_lexemes(places_.read(place, {&text, 1}).first);
    if (offered_.add({next})) second_round_.push_back(next);
  });
}

bool Survey::step() {
  const bool is_first_round = !first_round_.empty();
  if ((!is_first_round && second_round_.empty()) || fruitless_ >= kMaxFruitless) return false;
  const Place place = is_first_round ? std::get<Place>(first_round_.top()) : second_round_.front();
  is_first_round ? first_round_.pop() : second_round_.pop_front();
  begun(work_, step_work_);
  const uint64_t misses = places_.classifier().misses();
  places_.classify(place);
  is_first_round ? write_terminals(place) : write_bytes(place);
  fruitless_ = places_.classifier().misses() == misses ? fruitless_ + 1 : 0;
  return true;
}

bool Survey::is_complete() const { return !has_gaps_ && second_round_.empty(); }

size_t Survey::bytes() const {
  return lexicon_.bytes() + places_.bytes() + offered_.bytes() + outlines_seen_.bytes() + bytes_of(outlines_);
}

Snapshot Survey::take_snapshot() {
  begun(work_, uint64_t{1} << 62);  // It takes time in proportion to the tables.
                                    // Of an endless grammar, a long path is one of too many to be met again.
  return places_.classifier().take_snapshot(is_complete() ? kMaxPathLinks + 1 : kSetsWorthKeeping);
}

}  // namespace ost
