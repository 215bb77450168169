#include "mask.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <system_error>
#include <thread>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace ost::kernel {
namespace {

constexpr size_t kWordBits = 32;

// Starting a thread takes about as long as masking a tenth of this.
constexpr size_t kBytesPerThread = size_t{4} << 20;

// A result this large does not stay in a core's cache, so it is written past the cache, which saves
// reading each of its lines first.
constexpr size_t kBytesWorthStreaming = size_t{8} << 20;

template <typename Bits>
void SelectPortable(const Bits* in, const uint32_t* mask, Bits* out, size_t begin, size_t end, Bits fill) {
  for (size_t i = begin; i < end; ++i) out[i] = mask[i / kWordBits] >> (i % kWordBits) & 1 ? in[i] : fill;
}

// The vector routines take whole words. They do not read the logits under a word of zeros, which saves
// half of the memory traffic when few tokens are allowed.
#if defined(__x86_64__)

constexpr size_t kCacheLine = 64;
constexpr size_t kWordsAhead = 16;

// Begins at token `first`, which is below 32, and at which `out` must be aligned.
template <typename Bits, bool kStream>
__attribute__((target("avx2"))) void SelectAvx2(const Bits* in, const uint32_t* mask, Bits* out, size_t first,
                                                size_t words, Bits fill) {
  constexpr bool kWide = sizeof(Bits) == 4;
  constexpr size_t kLanes = sizeof(__m256i) / sizeof(Bits);
  const __m256i fills = kWide ? _mm256_set1_epi32(fill) : _mm256_set1_epi16(fill);
  const __m256i lane_bits =
      kWide ? _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128)
            : _mm256_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, -32768);
  in += first;
  out += first;
  for (size_t w = 0; w < words; ++w, in += kWordBits, out += kWordBits) {
    const auto word =
        static_cast<uint32_t>((uint64_t{mask[w + (first != 0)]} << kWordBits | mask[w]) >> first);
    // The processor's own prefetcher loses the thread at each gap in the mask.
    if (w + kWordsAhead < words && mask[w + kWordsAhead] != 0) {
      for (size_t i = 0; i < kWordBits; i += kCacheLine / sizeof(Bits)) {
        __builtin_prefetch(in + kWordsAhead * kWordBits + i);
      }
    }
    for (size_t lane = 0; lane < kWordBits; lane += kLanes) {
      __m256i result = fills;
      if (word != 0) {
        const __m256i spread = kWide ? _mm256_set1_epi32(word >> lane) : _mm256_set1_epi16(word >> lane);
        const __m256i bits = _mm256_and_si256(spread, lane_bits);
        const __m256i keep =
            kWide ? _mm256_cmpeq_epi32(bits, lane_bits) : _mm256_cmpeq_epi16(bits, lane_bits);
        result =
            _mm256_blendv_epi8(fills, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + lane)), keep);
      }
      auto* const to = reinterpret_cast<__m256i*>(out + lane);
      kStream ? _mm256_stream_si256(to, result) : _mm256_store_si256(to, result);
    }
  }
  if (kStream) _mm_sfence();
}

#elif defined(__aarch64__)

void SelectLanes(const uint32_t* in, uint32_t bits, bool read, uint32_t* out, uint32_t fill) {
  const uint32x4_t keep = vtstq_u32(vdupq_n_u32(bits), uint32x4_t{1, 2, 4, 8});
  vst1q_u32(out, read ? vbslq_u32(keep, vld1q_u32(in), vdupq_n_u32(fill)) : vdupq_n_u32(fill));
}

void SelectLanes(const uint16_t* in, uint32_t bits, bool read, uint16_t* out, uint16_t fill) {
  const uint16x8_t keep = vtstq_u16(vdupq_n_u16(bits), uint16x8_t{1, 2, 4, 8, 16, 32, 64, 128});
  vst1q_u16(out, read ? vbslq_u16(keep, vld1q_u16(in), vdupq_n_u16(fill)) : vdupq_n_u16(fill));
}

template <typename Bits>
void SelectNeon(const Bits* in, const uint32_t* mask, Bits* out, size_t words, Bits fill) {
  constexpr size_t kLanes = 16 / sizeof(Bits);
  for (size_t w = 0; w < words; ++w, in += kWordBits, out += kWordBits) {
    const uint32_t word = mask[w];
    for (size_t lane = 0; lane < kWordBits; lane += kLanes) {
      SelectLanes(in + lane, word >> lane, word != 0, out + lane, fill);
    }
  }
}

#endif

template <typename Bits>
void Select(const Bits* in, const uint32_t* mask, Bits* out, size_t width, Bits fill,
            [[maybe_unused]] Instructions instructions, [[maybe_unused]] bool stream) {
  size_t first = 0, words = 0;
  if constexpr (sizeof(Bits) <= 4) {
#if defined(__x86_64__)
    if (instructions == Instructions::kAvx2) {
      first = std::min(width, -reinterpret_cast<uintptr_t>(out) % kCacheLine / sizeof(Bits));
      words = (width - first) / kWordBits;
      (stream ? SelectAvx2<Bits, true> : SelectAvx2<Bits, false>)(in, mask, out, first, words, fill);
    }
#elif defined(__aarch64__)
    if (instructions == Instructions::kNeon) SelectNeon(in, mask, out, words = width / kWordBits, fill);
#endif
  }
  SelectPortable(in, mask, out, 0, first, fill);
  SelectPortable(in, mask, out, first + words * kWordBits, width, fill);
}

// Calls `visit` with each allowed token for as long as it returns true, and says whether it always did.
template <typename Visit>
bool AllAllowed(const uint32_t* mask, size_t width, Visit visit) {
  for (size_t base = 0; base < width; base += kWordBits) {
    for (uint32_t word = mask[base / kWordBits]; word != 0; word &= word - 1) {
      const size_t token = base + std::countr_zero(word);
      if (token < width && !visit(token)) return false;
    }
  }
  return true;
}

template <typename Bits>
void ApplyToRows(const Job<Bits>& job, std::atomic<size_t>& next_row, Instructions instructions) {
  const Bits lowest_finite = job.minus_infinity - 1;
  const bool stream =
      job.out.data != job.logits.data && job.rows * job.width * sizeof(Bits) >= kBytesWorthStreaming;
  for (size_t row = next_row++; row < job.rows; row = next_row++) {
    const uint32_t* mask = job.bitmask[row];
    Bits* out = job.out[row];
    Select(job.logits[row], mask, out, job.width, job.minus_infinity, instructions, stream);
    const auto forbidden = [&](size_t token) {
      return out[token] == job.minus_infinity || out[token] == lowest_finite;
    };
    if (AllAllowed(mask, job.width, forbidden)) {
      AllAllowed(mask, job.width, [&](size_t token) {
        out[token] = 0;
        return true;
      });
    }
  }
}

}  // namespace

Instructions BestInstructions() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") ? Instructions::kAvx2 : Instructions::kPortable;
#elif defined(__aarch64__)
  return Instructions::kNeon;
#else
  return Instructions::kPortable;
#endif
}

void RunOnNewThreads(void (*work)(void*), void* argument, unsigned threads) {
  std::vector<std::thread> helpers;
  helpers.reserve(threads - 1);
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(work, argument);
  } catch (const std::system_error&) {
    // No more threads are to be had; this one takes all the work that is left.
  }
  work(argument);
  for (std::thread& helper : helpers) helper.join();
}

template <typename Bits>
void Apply(const Job<Bits>& job, unsigned max_threads, Instructions instructions, Runner run) {
  const size_t worthwhile = job.rows * job.width * sizeof(Bits) / kBytesPerThread;
  const size_t shares = std::min<size_t>({max_threads, job.rows, worthwhile});
  // Rows are claimed one by one, since a model's own threads may still be spinning on the other cores.
  std::atomic<size_t> next_row = 0;
  auto work = [&] { ApplyToRows(job, next_row, instructions); };
  if (shares <= 1) return work();
  run([](void* erased) { (*static_cast<decltype(work)*>(erased))(); }, &work, static_cast<unsigned>(shares));
}

template void Apply(const Job<uint16_t>&, unsigned, Instructions, Runner);
template void Apply(const Job<uint32_t>&, unsigned, Instructions, Runner);
template void Apply(const Job<uint64_t>&, unsigned, Instructions, Runner);

}  // namespace ost::kernel
