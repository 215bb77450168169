// Building patterns in their one form. Derivatives are in derivatives.cpp.
#include "regex/patterns.h"

#include <numeric>

namespace ost {

Patterns::Patterns(Meter& meter) : meter_(meter) {
  intern({kOr});
  intern({kConcat});
  intern({kSet, 0, kCharCount - 1});
  intern({kRepeat, kAnyChar, 0, kUnbounded});
}

Pattern Patterns::intern(Ids key) {
  const Pattern p = keys_.intern(key);
  if (p == facts_.size()) {
    facts_.push_back(facts_of(p));
    if (p > kAnything) meter_.charge(2 + key.size() / 4);
  }
  return p;
}

IdList<Pattern> Patterns::children(Pattern p) const {
  if (kind(p) == kSet || kind(p) == kMultiple || kind(p) == kWord) return {};
  return {kind(p) == kRepeat ? args(p).first(1) : args(p)};
}

Patterns::Facts Patterns::facts_of(Pattern p) const {
  const Kind k = kind(p);
  const Ids a = args(p);
  Facts f;
  f.nullable = k == kConcat || k == kAnd;
  if (k == kOr) f.min_length = kUnbounded;
  if (k == kAnd) f.max_length = kUnbounded;
  for (Pattern child : children(p)) {
    const Facts& c = facts_[child];
    f.flags |= c.flags;
    f.max_count = std::max(f.max_count, c.max_count);
    f.nullable = k == kConcat || k == kAnd ? f.nullable && c.nullable : f.nullable || c.nullable;
    if (k == kConcat) {
      f.min_length = finite(uint64_t(f.min_length) + c.min_length);
      f.max_length = saturate(uint64_t(f.max_length) + c.max_length);
    } else if (k == kOr) {
      f.min_length = std::min(f.min_length, c.min_length);
      f.max_length = std::max(f.max_length, c.max_length);
    } else if (k == kAnd) {
      f.min_length = std::max(f.min_length, c.min_length);
      f.max_length = std::min(f.max_length, c.max_length);
    } else if (k == kRepeat) {
      f.min_length = finite(uint64_t(c.min_length) * a[1]);
      f.max_length = saturate(uint64_t(c.max_length) * a[2]);
      f.max_count = std::max(f.max_count, a[2] == kUnbounded ? a[1] : a[2]);
      f.nullable |= a[1] == 0;
    }
  }
  if (k == kSet) f.min_length = f.max_length = 1;
  if (k == kWord) f.min_length = f.max_length = uint32_t(a.size());
  if (k == kNot || k == kMultiple) {
    f.nullable = k == kNot ? !f.nullable : is_multiple(a);
    f.min_length = k == kMultiple && !f.nullable ? digits_to_multiple(a) : 0;
    f.max_length = kUnbounded;
  }
  if (k == kAnd || k == kNot || k == kMultiple) f.flags |= kHasLogic;
  if (k == kMultiple) f.flags |= kHasMultiple;
  if (k == kIsolated) {
    f.flags = kHasLogic;
    f.min_length = facts_[a[0]].min_length;
    f.max_length = facts_[a[0]].max_length;
  }
  if (k == kAhead) f.flags |= kHasAhead;
  if (k == kBehind) f.flags |= kHasBehind;
  return f;
}

Pattern Patterns::set(std::span<const CharRange> normalized) {
  if (normalized.empty()) return kNothing;
  key_.assign(1, kSet);
  for (CharRange range : normalized) key_.insert(key_.end(), {range.first, range.last});
  return intern(key_);
}

Pattern Patterns::one(Char c) {
  if (c >= ascii_.size()) return intern({kSet, c, c});
  if (ascii_[c] == kNothing) ascii_[c] = intern({kSet, c, c});
  return ascii_[c];
}

Pattern Patterns::text(Ids chars, Pattern tail) {
  for (size_t i = chars.size(); i-- > 0;) tail = concat(one(chars[i]), tail);
  return tail;
}

Pattern Patterns::word(Ids chars) {
  if (chars.size() < 2) return text(chars);
  key_.assign(1, kWord);
  key_.insert(key_.end(), chars.begin(), chars.end());
  return intern(key_);
}

Pattern Patterns::concat(Pattern head, Pattern tail) {
  if (head == kNothing || tail == kNothing) return kNothing;
  if (head == kEmpty) return tail;
  if (tail == kEmpty) return head;
  if (head == kAnything && head_of(tail) == kAnything) return tail;
  if (has(head, kHasAhead) && kind(head_of(head)) == kAhead) {
    return with_ahead(head_of(head), concat(tail_of(head), tail));
  }
  return intern({kConcat, head, tail});
}

// Look-aheads at one place merge, and move into unions; otherwise a loop would pile them up for ever.
Pattern Patterns::with_ahead(Pattern assertion, Pattern p) {
  if (p == kNothing) return p;
  if (has(p, kHasAhead)) {
    if (kind(p) == kOr) return rebuild(p, [&](Pattern option) { return concat(assertion, option); });
    if (kind(head_of(p)) == kAhead)
      return concat(ahead(both(child(assertion), child(head_of(p)))), tail_of(p));
  }
  return intern({kConcat, assertion, p});
}

// Makes `key_` the union of the patterns, flat but not yet sorted.
void Patterns::gather_options(std::span<const Pattern> patterns) {
  key_.assign(1, kOr);
  for (Pattern p : patterns) for_each_part(p, kOr, [&](Pattern option) { key_.push_back(option); });
}

Pattern Patterns::any_of(std::span<const Pattern> patterns) {
  if (patterns.size() == 1) return patterns[0];
  if (contains(patterns, kAnything)) return kAnything;
  gather_options(patterns);
  meter_.charge(key_.size());
  sort_unique(key_, 1);
  const auto counts = [&](Id p) { return has_count(Pattern(p)); };
  if (std::count_if(key_.begin() + 1, key_.end(), counts) > 1) join_counts();
  return key_.size() == 2 ? Pattern(key_[1]) : intern(key_);
}

// Makes `x r{1,4} | x r{3,7}` into `x r{1,7}` among the options in `key_`. Where a text can be cut into
// rounds in many ways, as for (\w+\s?){1,100}, every character would otherwise add an option.
void Patterns::join_counts() {
  struct Counted {
    std::array<Pattern, 4> parts;  // The item, then the heads in front of its repeat, then kEmpty.
    uint32_t min, max;
    Pattern whole;  // kNone once it has taken in another.
  };
  const auto take_apart = [&](Pattern whole) -> std::optional<Counted> {
    std::array parts{kEmpty, kEmpty, kEmpty, kEmpty};
    Pattern p = whole;
    for (size_t i = 1; i < parts.size() && is_concat(p); p = tail_of(p)) parts[i++] = head_of(p);
    if (kind(p) != kRepeat || !has_count(p)) return {};
    parts[0] = child(p);
    return Counted{parts, args(p)[1], args(p)[2], whole};
  };
  std::vector<Counted> counted;
  std::vector<Pattern> options;
  for (Pattern option : IdList<Pattern>{Ids(key_).subspan(1)}) {
    const auto found = take_apart(option);
    found ? counted.push_back(*found) : options.push_back(option);
  }
  std::ranges::sort(counted, [](const Counted& a, const Counted& b) {
    return a.parts == b.parts ? a.min < b.min : std::ranges::lexicographical_compare(a.parts, b.parts);
  });
  size_t last = 0;
  for (size_t i = 1; i < counted.size(); ++i) {
    if (counted[i].parts != counted[last].parts || counted[i].min > uint64_t(counted[last].max) + 1) {
      counted[++last] = counted[i];
      continue;
    }
    counted[last].max = std::max(counted[last].max, counted[i].max);
    counted[last].whole = kNone;
  }
  if (last + 1 >= counted.size()) return;
  counted.resize(last + 1);

  Meter::Nested nested(meter_);
  for (auto [parts, min, max, whole] : counted) {
    if (whole == kNone) {
      whole = repeat(parts[0], min, max);
      for (size_t i = parts.size(); i-- > 1;) whole = concat(parts[i], whole);
    }
    options.push_back(whole);
  }
  gather_options(options);
  sort_unique(key_, 1);
}

Pattern Patterns::all_of(std::span<const Pattern> patterns) {
  key_.assign(1, kAnd);
  for (Pattern p : patterns) {
    if (p == kNothing) return p;
    if (p != kAnything) for_each_part(p, kAnd, [&](Pattern part) { key_.push_back(part); });
  }
  meter_.charge(key_.size());
  sort_unique(key_, 1);
  if (key_.size() <= 2) return key_.size() == 1 ? kAnything : Pattern(key_[1]);
  const Ids parts = Ids(key_).subspan(1);
  for (Pattern p : IdList<Pattern>{parts}) {
    if (kind(p) == kNot && std::ranges::binary_search(parts, args(p)[0])) return kNothing;
  }
  const Pattern p = intern(key_);
  if (facts_[p].min_length > facts_[p].max_length) return kNothing;
  if (facts_[p].max_length == 0 && !has(p, kHasAssertion)) return nullable(p) ? kEmpty : kNothing;
  return p;
}

Pattern Patterns::negate(Pattern p) {
  if (p == kNothing) return kAnything;
  if (p == kAnything) return kNothing;
  return kind(p) == kNot ? child(p) : intern({kNot, p});
}

Pattern Patterns::repeat(Pattern p, uint32_t min, uint32_t max) {
  if (min > max) return kNothing;
  if (max == 0 || p == kEmpty) return kEmpty;
  if (p == kNothing) return min == 0 ? kEmpty : kNothing;
  if (nullable(p) && !has(p, kHasAssertion)) min = 0;
  if (max == 1 && (min == 1 || (nullable(p) && !has(p, kHasAssertion)))) return p;
  if (kind(p) == kRepeat && args(p)[1] <= 1 && args(p)[2] == kUnbounded) {
    return repeat(child(p), args(p)[1] * min, kUnbounded);
  }
  return intern({kRepeat, p, min, max});
}

Pattern Patterns::ahead(Pattern p) {
  return p == kNothing ? p : p == kAnything ? kEmpty : intern({kAhead, p});
}

Pattern Patterns::behind(Pattern p) {
  return p == kNothing ? p : p == kAnything ? kEmpty : intern({kBehind, p});
}

Pattern Patterns::isolate(Pattern p) { return has(p, kHasAssertion) ? intern({kIsolated, p}) : p; }

// The arguments are the modulus, the decimal places still to come, the remainder so far and the phase.
Pattern Patterns::multiple(uint32_t modulus, uint32_t scale) {
  return intern({kMultiple, modulus, scale, 0, kBeforeSign});
}

bool Patterns::is_multiple(Ids numeral) const {
  if (numeral[3] != kInteger && numeral[3] != kFraction) return false;
  uint64_t remainder = numeral[2];
  // More tens add nothing: a 32-bit modulus has at most 32 factors of two or five.
  for (uint32_t place = 0; place < std::min(numeral[1], 32u); ++place)
    remainder = remainder * 10 % numeral[0];
  return remainder == 0;
}

// For a numeral that is no multiple yet, a lower bound on the digits that make it one. It leads a search
// straight there, which would otherwise meet as many states as there are remainders.
uint32_t Patterns::digits_to_multiple(Ids numeral) {
  uint64_t modulus = numeral[0];
  for (uint32_t place = 0; place < std::min(numeral[1], 32u); ++place)
    modulus /= std::gcd(modulus, uint64_t{10});
  uint32_t digits = 1;
  for (uint64_t shifted = uint64_t(numeral[2]) * 10 % modulus, choices = 10;
       shifted != 0 && modulus - shifted >= choices; shifted = shifted * 10 % modulus, choices *= 10) {
    ++digits;
  }
  return digits;
}

Pattern Patterns::with_text(Pattern texts, Ids chars, Pattern tail) {
  std::vector<std::array<Pattern, 2>> path;  // A node of the trie, and its option that the text takes.
  while (path.size() < chars.size()) {
    const Pattern head = one(chars[path.size()]);
    Pattern taken = kNone;
    for_each_part(texts, kOr, [&](Pattern option) {
      if (taken == kNone && head_of(option) == head) taken = option;
    });
    if (taken == kNone) break;
    path.push_back({texts, taken});
    texts = tail_of(taken);
  }
  texts = either(texts, text(chars.subspan(path.size()), tail));
  std::vector<Pattern> options;
  for (; !path.empty(); path.pop_back()) {
    options.assign(1, concat(one(chars[path.size() - 1]), texts));
    for_each_part(path.back()[0], kOr, [&](Pattern option) {
      if (option != path.back()[1]) options.push_back(option);
    });
    texts = any_of(options);
  }
  return texts;
}

bool Patterns::is_exception(Pattern p) const {
  return kind(p) == kNot && facts_[args(p)[0]].max_length != kUnbounded &&
         facts_[args(p)[0]].max_count <= 1 && facts_[args(p)[0]].flags == 0;
}

Pattern Patterns::without_exceptions(Pattern p) {
  if (is_exception(p)) return kAnything;
  if (kind(p) != kAnd) return p;
  return rebuild(p, [&](Pattern part) { return is_exception(part) ? kAnything : part; });
}

Pattern Patterns::leading_loop(Pattern p) const {
  Pattern found = kNothing;
  for_each_part(p, kOr, [&](Pattern option) {
    const Pattern head = head_of(option);
    const bool loops = kind(head) == kRepeat && args(head)[2] == kUnbounded && kind(child(head)) == kSet;
    if (loops && facts_[option].flags == 0 && found != kAnyChar) found = child(head);
  });
  return found;
}

bool Patterns::is_one_round_less(Pattern p, Pattern next) {
  const Pattern head = head_of(p);
  if (kind(head) != kRepeat || args(head)[1] != 0 || args(head)[2] == kUnbounded) return false;
  return next == concat(repeat(child(head), 0, args(head)[2] - 1), tail_of(p));
}

Pattern Patterns::clamp(Pattern p, uint32_t reach) {
  // Under an intersection or a negation, a far bound can decide whether a near state is live.
  if (facts_[p].max_count <= reach || facts_[p].flags != 0) return p;
  return memo_.memo({kClampMemo, p, reach}, [&] {
    const Pattern q = rebuild(p, [&](Pattern child) { return clamp(child, reach); });
    if (kind(q) != kRepeat) return q;
    const Ids a = args(q);
    return repeat(child(q), std::min(a[1], reach + 1), a[2] > reach ? kUnbounded : a[2]);
  });
}

Pattern Patterns::with_other_maxima(Pattern p, uint32_t few, bool lifts) {
  constexpr uint32_t kLongWord = 32;
  if (facts_[p].max_count <= few || has(p, kHasAssertion) || kind(p) == kNot || kind(p) == kIsolated)
    return p;
  return memo_.memo({lifts ? kLiftedMemo : kLoweredMemo, p, few}, [&] {
    const auto change = [&](Pattern child) { return with_other_maxima(child, few, lifts); };
    if (kind(p) != kRepeat) return rebuild(p, change);
    Meter::Nested nested(meter_);
    const uint32_t min = args(p)[1], max = args(p)[2];
    const auto takes = [&](Char c) { return nullable(derive(child(p), c)); };
    const bool counts_letters = facts_[child(p)].max_length != kUnbounded && (takes('e') || takes('E'));
    const uint32_t lowest = counts_letters ? std::max(few, kLongWord) : few;
    const bool is_large = min <= 1 && max > lowest && max != kUnbounded;
    return repeat(change(child(p)), min, !is_large ? max : lifts ? kUnbounded : lowest);
  });
}

}  // namespace ost
