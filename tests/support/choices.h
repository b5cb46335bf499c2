// Where a generator's decisions come from: a seed in the tests, bytes in the fuzzers.
#ifndef AXNORM_TESTS_SUPPORT_CHOICES_H
#define AXNORM_TESTS_SUPPORT_CHOICES_H

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace axn_test {

class Choices {
 public:
  virtual ~Choices() = default;

  // A number in [0, count). Generators make 0 the plainest choice.
  virtual int64_t below(int64_t count) = 0;

  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t count) { return below(count) == count - 1; }

  template <typename Container>
  auto pick_from(const Container& options) {
    return *(options.begin() + below(static_cast<int64_t>(options.size())));
  }
  template <typename T>
  T pick(std::initializer_list<T> options) {
    return pick_from(options);
  }
};

// SplitMix64: unlike <random>'s distributions, it gives the same cases with every standard library.
class Random final : public Choices {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }
  int64_t below(int64_t count) override { return static_cast<int64_t>(bits() >> 1) % count; }
  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  // Bell-shaped with variance 1, and free of libm, whose last bits vary.
  double normal() { return 2 * (uniform() + uniform() + uniform()) - 3; }

 private:
  uint64_t state_;
};

// Spends as few bytes as a choice needs, and chooses 0 once they run out.
class ByteChoices final : public Choices {
 public:
  ByteChoices(const uint8_t* bytes, size_t size) : next_(bytes), end_(bytes + size) {}

  int64_t below(int64_t count) override {
    uint64_t value = 0;
    for (int64_t range = count - 1; range > 0 && next_ != end_; range >>= 8) {
      value = value << 8 | *next_++;
    }
    return static_cast<int64_t>(value % static_cast<uint64_t>(count));
  }

 private:
  const uint8_t* next_;
  const uint8_t* end_;
};

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_CHOICES_H
