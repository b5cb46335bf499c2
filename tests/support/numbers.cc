#include "support/numbers.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace axn_test {
namespace {

// In the order of the AXN_ constants.
constexpr std::array<Format, 10> kFormats = {{
    {"f32", 4, 23, -126, 0x1p-23L, 0x1p-149L, FLT_MAX},
    {"f64", 8, 52, -1022, 0x1p-52L, 0x1p-1074L, DBL_MAX},
    {"f16", 2, 10, -14, 0x1p-10L, 0x1p-24L, 65504},
    {"bf16", 2, 7, -126, 0x1p-7L, 0x1p-133L, 0x1.FEp127L},
    {"bool", 1, 0, 0, 1, 1, 255, 0},
    {"i8", 1, 0, 0, 1, 1, 127, -128},
    {"u8", 1, 0, 0, 1, 1, 255, 0},
    {"f8", 1, 3, -6, 0x1p-3L, 0x1p-9L, 448},
    {"u16", 2, 0, 0, 1, 1, 65535, 0},
    {"i16", 2, 0, 0, 1, 1, 32767, -32768},
}};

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

int sign_bit(const Format& format) { return 1 << (8 * format.bytes - 1); }

// FP8 has no Inf, and all of its magnitudes but the last are numbers.
int infinity_bits(const Format& format) {
  return sign_bit(format) - (format.bytes == 1 ? 0 : 1 << format.fraction_bits);
}

// A narrow float's magnitude counts steps: 2^fraction_bits subnormal ones, then as many per
// exponent.
double decode(const Format& format, int bits) {
  const int magnitude = bits & ~sign_bit(format);
  const double sign = (bits & sign_bit(format)) != 0 ? -1 : 1;
  if (magnitude > infinity_bits(format) || magnitude == sign_bit(format) - 1)
    return static_cast<double>(kNan);
  if (magnitude == infinity_bits(format)) return sign * static_cast<double>(kInf);
  const int doublings = std::max(magnitude >> format.fraction_bits, 1) - 1;
  const int steps = magnitude - (doublings << format.fraction_bits);
  return sign * std::ldexp(steps, format.min_exponent + doublings - format.fraction_bits);
}

std::vector<float> decode_all(axn_dtype dtype) {
  std::vector<float> values(2 * sign_bit(format_of(dtype)));
  for (int bits = 0; bits < static_cast<int>(values.size()); ++bits) {
    values[bits] = static_cast<float>(decode(format_of(dtype), bits));
  }
  return values;
}

// `value` is one of the format's.
int encode(const Format& format, double value) {
  const int sign = std::signbit(value) ? sign_bit(format) : 0;
  if (std::isnan(value)) return sign_bit(format) - 1;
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
  const Format& format = format_of(dtype);
  if (is_among(dtype, kIntegerTypes)) {
    return std::isnan(value) ? 0 : std::rint(std::clamp(value, format.lowest, format.largest));
  }
  if (dtype == AXN_F8_E4M3) value = std::clamp(value, format.lowest, format.largest);
  if (!std::isfinite(value)) return value;
  const Real spacing = spacing_at(dtype, value);
  const Real rounded = std::rint(value / spacing) * spacing;
  return std::abs(rounded) > format.largest ? std::copysign(kInf, value) : rounded;
}

Real rounding_error(axn_dtype dtype, Real result) {
  const Format& format = format_of(dtype);
  return result == 0 ? 0 : format.epsilon / 2 * std::abs(result) + format.smallest;
}

Real load(axn_dtype dtype, const void* from) {
  if (dtype == AXN_F32) return read_as<float>(from);
  if (dtype == AXN_F64) return read_as<double>(from);
  if (dtype == AXN_BOOL || dtype == AXN_U8) return read_as<uint8_t>(from);
  if (dtype == AXN_I8) return read_as<int8_t>(from);
  if (dtype == AXN_U16) return read_as<uint16_t>(from);
  if (dtype == AXN_I16) return read_as<int16_t>(from);
  if (dtype == AXN_F8_E4M3) return decode(format_of(dtype), read_as<uint8_t>(from));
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
    const Format& format = format_of(dtype);
    const auto rounded = static_cast<double>(round_to(dtype, value));
    const int bits =
        is_among(dtype, kIntegerTypes) ? static_cast<int>(rounded) : encode(format, rounded);
    format.bytes == 1 ? write_as(to, static_cast<uint8_t>(bits))
                      : write_as(to, static_cast<uint16_t>(bits));
  }
}

}  // namespace axn_test
