#include "util/chars.h"

#include <charconv>

namespace ost {
namespace {

uint32_t read_utf8(std::string_view bytes, size_t& at) {
  const unsigned lead = uint8_t(bytes[at++]);
  uint32_t code_point = lead_base(lead);
  for (unsigned left = continuations(lead); left-- > 0;) code_point |= (bytes[at++] & 0x3Fu) << 6 * left;
  return code_point;
}

uint32_t read_escape(std::string_view bytes, size_t& at) {
  const char letter = bytes[at + 1];
  at += 2;
  for (const auto& [name, value] : kJsonEscapes) {
    if (letter == char(name)) return value;
  }
  uint32_t unit = 0;
  std::from_chars(&bytes[at], &bytes[at] + 4, unit, 16);
  at += 4;
  return unit;
}

bool may_follow_lead(unsigned lead, unsigned second) {
  switch (lead) {
    case 0xE0: return second >= 0xA0;
    case 0xED: return second < 0xA0;
    case 0xF0: return second >= 0x90;
    case 0xF4: return second < 0x90;
    default: return true;
  }
}

}  // namespace

void normalize(std::vector<CharRange>& ranges) {
  if (!std::ranges::is_sorted(ranges)) std::ranges::sort(ranges);
  size_t kept = 0;
  for (const CharRange range : ranges) {
    if (kept > 0 && range.first <= ranges[kept - 1].last + 1) {
      ranges[kept - 1].last = std::max(ranges[kept - 1].last, range.last);
    } else {
      ranges[kept++] = range;
    }
  }
  ranges.resize(kept);
}

bool Alphabet::has(Char c) const {
  const auto range = std::ranges::lower_bound(ranges, c, {}, &CharRange::last);
  return range != ranges.end() && range->first <= c;
}

bool Alphabet::has_json_escapes() const {
  return std::ranges::all_of(std::string_view("\\u0123456789abcdef"), [&](char c) { return has(c); });
}

std::vector<CharRange> Alphabet::restrict(Ids pairs) const {
  std::vector<CharRange> common;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    auto range = std::ranges::lower_bound(ranges, pairs[i], {}, &CharRange::last);
    for (; range != ranges.end() && range->first <= pairs[i + 1]; ++range) {
      common.push_back({std::max(range->first, pairs[i]), std::min(range->last, pairs[i + 1])});
    }
  }
  return common;
}

uint32_t count_chars(std::string_view bytes) {
  uint32_t count = 0;
  for (size_t at = 0; at < bytes.size(); ++count) {
    const unsigned lead = uint8_t(bytes[at++]);
    if (!is_lead(lead)) return kNone;
    for (unsigned n = 0; n < continuations(lead) && at < bytes.size(); ++n) {
      const unsigned byte = uint8_t(bytes[at++]);
      if (!is_continuation(byte) || (n == 0 && !may_follow_lead(lead, byte))) return kNone;
    }
  }
  return count;
}

std::string reference_to(Id token) {
  std::string bytes(1, char(kReferenceLead));
  for (unsigned left = kReferenceDigits; left-- > 0;) bytes += char(0x80 | (token >> 6 * left & 0x3F));
  return bytes;
}

char escape_letter(Char c) {
  for (const auto& [letter, value] : kJsonEscapes) {
    if (value == c && c != '/') return char(letter);
  }
  return 0;
}

void append_utf8(std::string& bytes, Char c) {
  bytes += char(lead_of(c));
  for (unsigned left = continuations(lead_of(c)); left-- > 0;)
    bytes += char(0x80 | (to_code_point(c) >> 6 * left & 0x3F));
}

std::string encode_utf8(Ids text) {
  std::string bytes;
  for (Char c : text) append_utf8(bytes, c);
  return bytes;
}

Text decode_utf8(std::string_view bytes) {
  Text text;
  for (size_t at = 0; at < bytes.size();) text.push_back(to_char(read_utf8(bytes, at)));
  return text;
}

Text decode_json_string(std::string_view bytes) {
  Text text;
  for (size_t at = 1; at + 1 < bytes.size();) {
    uint32_t code_point = bytes[at] == '\\' ? read_escape(bytes, at) : read_utf8(bytes, at);
    if (is_surrogate(code_point)) {
      code_point = 0x10000 + ((code_point - 0xD800) << 10) + (read_escape(bytes, at) - 0xDC00);
    }
    text.push_back(to_char(code_point));
  }
  return text;
}

}  // namespace ost
