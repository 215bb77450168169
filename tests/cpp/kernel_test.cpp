// Compares the mask kernel with its definition. Needs no Python, so it also runs under an emulator:
//   aarch64-linux-gnu-g++ -std=c++20 -O2 -static -I outlines_structured/tensors/kernel
//       tests/cpp/kernel_test.cpp outlines_structured/tensors/kernel/mask.cpp -o kernel_test
//   qemu-aarch64 kernel_test
#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

#include "mask.h"

namespace {

using ost::kernel::Instructions;

std::mt19937_64 random_bits(0);

uint32_t RandomWord(size_t density) {
  const uint32_t words[] = {0, ~0u, 1u << random_bits() % 32, static_cast<uint32_t>(random_bits())};
  return words[density < 4 ? density : random_bits() % 4];
}

// Rows are one element apart, so most are misaligned, and a write past a row shows in the gap.
template <typename Bits>
bool Agrees(Bits minus_infinity, size_t rows, size_t width, Instructions instructions, bool in_place) {
  const size_t stride = width + 1, words = (width + 31) / 32;
  std::vector<Bits> logits(rows * stride), expected(rows * stride);
  std::vector<uint32_t> bitmask(rows * words);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t w = 0; w < words; ++w) bitmask[row * words + w] = RandomWord(row % 5);
    const auto allowed = [&](size_t token) { return bitmask[row * words + token / 32] >> token % 32 & 1; };
    const bool stuck = row % 3 == 2;
    for (size_t token = 0; token < width; ++token) {
      Bits& logit = logits[row * stride + token];
      logit =
          stuck && allowed(token) ? minus_infinity - random_bits() % 2 : random_bits() % (minus_infinity - 1);
      expected[row * stride + token] = !allowed(token) ? minus_infinity : stuck ? 0 : logit;
    }
  }
  std::vector<Bits> separate(rows * stride);
  std::vector<Bits>& out = in_place ? logits : separate;
  const auto step = static_cast<std::ptrdiff_t>(stride);
  ost::kernel::Apply<Bits>({{logits.data(), step},
                            {bitmask.data(), static_cast<std::ptrdiff_t>(words)},
                            {out.data(), step},
                            rows,
                            width,
                            minus_infinity},
                           3, instructions);
  return out == expected;
}

template <typename Bits>
int CountFailures(const char* type, Bits minus_infinity) {
  int failures = 0;
  for (const Instructions instructions : {Instructions::kPortable, ost::kernel::BestInstructions()}) {
    for (const size_t width : {0, 1, 7, 31, 32, 33, 64, 95, 1000}) {
      for (const bool in_place : {false, true}) {
        if (Agrees(minus_infinity, 15, width, instructions, in_place)) continue;
        std::printf("wrong: %s, width %zu, instructions %d\n", type, width, static_cast<int>(instructions));
        ++failures;
      }
    }
  }
  return failures;
}

}  // namespace

int main() {
  const int failures =
      CountFailures<uint16_t>("float16", 0xFC00) + CountFailures<uint16_t>("bfloat16", 0xFF80) +
      CountFailures<uint32_t>("float32", 0xFF800000) + CountFailures<uint64_t>("float64", 0xFFF0000000000000);
  const bool threads_agree =
      Agrees<uint32_t>(0xFF800000, 16, 200'003, ost::kernel::BestInstructions(), false) &&
      Agrees<uint16_t>(0xFC00, 24, 200'002, ost::kernel::BestInstructions(), false);
  if (!threads_agree) std::printf("wrong: streamed, on several threads\n");
  const char* const names[] = {"portable", "AVX2", "NEON"};
  std::printf("%s: %d failures\n", names[static_cast<int>(ost::kernel::BestInstructions())], failures);
  return failures != 0 || !threads_agree;
}
