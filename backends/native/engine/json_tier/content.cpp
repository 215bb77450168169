#include "json_tier/content.h"

#include <random>

namespace ost::tier {

const std::array<uint64_t, 4> Content::kKeys = [] {
  std::random_device device;
  std::array<uint64_t, 4> keys;
  for (uint64_t& key : keys) key = uint64_t(device()) << 32 | device();
  return keys;
}();

Content& Content::add(std::string_view text) {
  uint64_t part = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    part = part << 8 | uint8_t(text[at]);
    if (at % 8 == 7) add(std::exchange(part, 0));
  }
  return add(part).add(text.size());
}

}  // namespace ost::tier
