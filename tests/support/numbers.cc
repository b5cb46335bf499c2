#include "support/numbers.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace axn_test {
namespace {

// In the order of the AXN_ constants.
constexpr std::array<Format, 5> kFormats = {{
    {"f32", 4, 23, -126, 0x1p-23L, 0x1p-149L, FLT_MAX},
    {"f64", 8, 52, -1022, 0x1p-52L, 0x1p-1074L, DBL_MAX},
    {"f16", 2, 10, -14, 0x1p-10L, 0x1p-24L, 65504},
    {"bf16", 2, 7, -126, 0x1p-7L, 0x1p-133L, 0x1.FEp127L},
    {"bool", 1, 0, 0, 1, 1, 255},
}};

constexpr int kSignBit = 0x8000;

template <typename T>
T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void write_as(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

int exponent_of(const Format& format, Real value) {
  return std::clamp(std::ilogb(static_cast<double>(value)), format.min_exponent, DBL_MAX_EXP);
}

int infinity_bits(const Format& format) { return kSignBit - (1 << format.fraction_bits); }

// A 16-bit magnitude counts steps: 2^fraction_bits subnormal ones, then as many per exponent.
double decode(const Format& format, int bits) {
  const int magnitude = bits & ~kSignBit;
  const double sign = (bits & kSignBit) != 0 ? -1 : 1;
  if (magnitude > infinity_bits(format)) return static_cast<double>(kNan);
  if (magnitude == infinity_bits(format)) return sign * static_cast<double>(kInf);
  const int doublings = std::max(magnitude >> format.fraction_bits, 1) - 1;
  const int steps = magnitude - (doublings << format.fraction_bits);
  return sign * std::ldexp(steps, format.min_exponent + doublings - format.fraction_bits);
}

std::vector<float> decode_all(axn_dtype dtype) {
  std::vector<float> values(2 * kSignBit);
  for (int bits = 0; bits < 2 * kSignBit; ++bits) {
    values[bits] = static_cast<float>(decode(format_of(dtype), bits));
  }
  return values;
}

// `value` is one of the format's.
int encode(const Format& format, double value) {
  const int sign = std::signbit(value) ? kSignBit : 0;
  if (std::isnan(value)) return kSignBit - 1;
  if (std::isinf(value)) return sign | infinity_bits(format);
  const int exponent = exponent_of(format, value);
  const int steps = static_cast<int>(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  return sign | (((exponent - format.min_exponent) << format.fraction_bits) + steps);
}

}  // namespace

const Format& format_of(axn_dtype dtype) { return kFormats.at(dtype - AXN_F32); }

Real spacing_at(axn_dtype dtype, Real value) {
  const Format& format = format_of(dtype);
  return std::ldexp(1.0, exponent_of(format, value) - format.fraction_bits);
}

Real round_to(axn_dtype dtype, Real value) {
  if (dtype == AXN_F64) return static_cast<double>(value);
  if (dtype == AXN_F32) return static_cast<float>(value);
  if (!std::isfinite(value)) return value;
  const Real spacing = spacing_at(dtype, value);
  const Real rounded = std::rint(value / spacing) * spacing;
  return std::abs(rounded) > format_of(dtype).largest ? std::copysign(kInf, value) : rounded;
}

Real load(axn_dtype dtype, const void* from) {
  if (dtype == AXN_F32) return read_as<float>(from);
  if (dtype == AXN_F64) return read_as<double>(from);
  if (dtype == AXN_BOOL) return read_as<uint8_t>(from);
  static const std::vector<float> f16 = decode_all(AXN_F16);
  static const std::vector<float> bf16 = decode_all(AXN_BF16);
  return (dtype == AXN_F16 ? f16 : bf16)[read_as<uint16_t>(from)];
}

void store(axn_dtype dtype, void* to, Real value) {
  if (dtype == AXN_F32) {
    write_as(to, static_cast<float>(value));
  } else if (dtype == AXN_F64) {
    write_as(to, static_cast<double>(value));
  } else if (dtype == AXN_BOOL) {
    write_as(to, static_cast<uint8_t>(value));
  } else {
    const int bits = encode(format_of(dtype), static_cast<double>(round_to(dtype, value)));
    write_as(to, static_cast<uint16_t>(bits));
  }
}

}  // namespace axn_test
