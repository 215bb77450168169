#include "json.h"

#include <charconv>

#include "util/chars.h"

namespace ost::schema {
namespace {

// Well within the stack of a small thread, and of Python's parser.
constexpr uint64_t kDeepestJson = 128;
constexpr size_t kLongestNumber = 64, kLongestExponent = 4;
constexpr size_t kFewMembers = 12;  // Searched without an index.

// Whether one of eight bytes may be a quote, a backslash or a control character.
bool may_need_a_look(const char* bytes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  const auto below = [](uint64_t values, uint64_t bound) { return (values - bound * kOnes) & ~values; };
  return (below(word, ' ') | below(word ^ '"' * kOnes, 1) | below(word ^ '\\' * kOnes, 1)) & 0x80 * kOnes;
}

}  // namespace

IdMap::Key TextSets::key(Id set, std::string_view text) {
  const uint64_t hash = std::hash<std::string_view>{}(text);
  return {set, Id(hash), Id(hash >> 32)};
}

Value TextSets::add(Id set, std::string_view text, Value value) {
  const Value held = values_.memo(key(set, text), [&] { return value; });
  return held == value ? kNone : held;
}

Json::Json(std::string_view text, uint64_t most_depth) : at_(text.data()), end_(at_ + text.size()) {
  decline_unless(text.size() < UINT32_MAX);
  entries_.reserve(std::min<size_t>(8 + text.size() / 16, 4096));
  parse_value(kNone, {}, std::min(most_depth, kDeepestJson));
  decline_unless(at_ == end_);
}

void Json::skip_blanks() {
  while (at_ != end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\t' || *at_ == '\r')) ++at_;
}

bool Json::take(std::string_view word) {
  if (!std::string_view(at_, end_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

void Json::parse_value(Value parent, std::string_view key, uint64_t depth_left) {
  skip_blanks();
  const Value value{size()};
  const char* const start = at_;
  entries_.push_back({{}, key, parent});
  Type type;
  if (take('"')) {
    type = kString;
    entries_[value].has_escapes = skip_string();
  } else if (take('{') || take('[')) {
    decline_unless(depth_left > 0);
    type = *start == '{' ? kObject : kArray;
    parse_children(value, type == kObject ? '}' : ']', depth_left - 1);
  } else {
    type = take("true") ? kTrue : take("false") ? kFalse : take("null") ? kNull : kNumber;
    if (type == kNumber) skip_number();
  }
  Entry& entry = entries_[value];
  entry.source = {start, at_};
  entry.after = Value(size());
  entry.type = type;
  skip_blanks();
}

void Json::parse_children(Value container, char close, uint64_t depth_left) {
  skip_blanks();
  if (take(close)) return;
  do {
    std::string_view key;
    if (close == '}') {
      skip_blanks();
      const char* const start = at_;
      decline_unless(take('"'));
      const bool has_escapes = skip_string();
      key = unquote({start, at_}, has_escapes);
      skip_blanks();
      decline_unless(take(':'));
    }
    parse_value(container, key, depth_left);
    ++entries_[container].child_count;
  } while (take(','));
  decline_unless(take(close));
}

bool Json::skip_string() {
  for (bool has_escapes = false;; has_escapes = true) {
    const char* at = at_;
    while (end_ - at >= 8 && !may_need_a_look(at)) at += 8;
    while (at != end_ && *at != '"' && *at != '\\' && uint8_t(*at) >= ' ') ++at;
    at_ = at;
    if (take('"')) return has_escapes;
    skip_escape();
  }
}

void Json::skip_escape() {
  if (!take("\\u")) {
    decline_unless(take('\\') &&
                   std::ranges::any_of(kJsonEscapes, [&](auto pair) { return take(char(pair[0])); }));
  } else if (const uint32_t first = take_code_unit(); is_surrogate(first)) {
    decline_unless(first < 0xDC00 && take("\\u"));
    const uint32_t second = take_code_unit();
    decline_unless(is_surrogate(second) && second >= 0xDC00);
  }
}

uint32_t Json::take_code_unit() {
  uint32_t unit = 0;
  decline_unless(end_ - at_ >= 4 && std::from_chars(at_, at_ + 4, unit, 16).ptr == at_ + 4);
  at_ += 4;
  return unit;
}

size_t Json::skip_digits() {
  const char* const start = at_;
  while (at_ != end_ && *at_ >= '0' && *at_ <= '9') ++at_;
  decline_unless(at_ != start);
  return size_t(at_ - start);
}

void Json::skip_number() {
  const char* const start = at_;
  take('-');
  if (!take('0')) skip_digits();
  if (take('.')) skip_digits();
  if (take('e') || take('E')) {
    if (!take('+')) take('-');
    decline_unless(skip_digits() <= kLongestExponent);
  }
  decline_unless(size_t(at_ - start) <= kLongestNumber);
}

std::string_view Json::unquote(std::string_view quoted, bool has_escapes) {
  if (!has_escapes) return quoted.substr(1, quoted.size() - 2);
  return unescaped_.emplace_front(encode_utf8(decode_json_string(quoted)));
}

Value Json::member(Value object, std::string_view name) {
  Value found = kNone;
  if (child_count(object) <= kFewMembers) {
    for (Value child : children(object)) {
      if (key(child) == name) decline_unless(std::exchange(found, child) == kNone);
    }
    return found;
  }
  if (!std::exchange(entries_[object].is_indexed, true)) {
    for (Value child : children(object)) decline_unless(members_.add(object, key(child), child) == kNone);
  }
  found = members_.find(object, name);
  return found != kNone && key(found) == name ? found : kNone;
}

std::string Json::pointer(Value value) const {
  if (value == kRoot) return "";
  std::string text = pointer(parent(value)) + '/';
  if (type(parent(value)) == kObject) {
    for (char c : key(value)) text += c == '~' ? "~0" : c == '/' ? "~1" : std::string_view(&c, 1);
    return text;
  }
  size_t index = 0;
  for (Children item = children(parent(value)); *item != value; ++item) ++index;
  return text + std::to_string(index);
}

}  // namespace ost::schema
