#include "support/data.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ostream>

#include "support/choices.h"

namespace axn_test {
namespace {

double pattern_at(const Data& data, int64_t index, int64_t period, Random& random) {
  const auto mark = static_cast<int64_t>(data.share * static_cast<double>(period));
  switch (data.pattern) {
    case kNormal:
      return random.normal();
    case kUniform:
      return random.uniform();
    case kTwoValues:
      return random.uniform() < data.share ? 1 : 0;
    case kOutliers:
      return random.uniform() < data.share ? data.outlier : random.normal();
    case kOneOutlier:
      return index % period == std::min(mark, period - 1) ? 1 : 0;
    case kNoisySpike:
      return index % period == std::min(mark, period - 1) ? data.outlier : random.normal();
    case kRamp:
      return static_cast<double>(index % period) / static_cast<double>(period);
    case kStep:
      return index % period < mark ? 1 : 0;
    case kAlternating:
      return index % 2 == 0 ? 1 : -1;
    default:
      return 0;
  }
}

}  // namespace

Values generate(const Data& data, int64_t count, axn_dtype dtype) {
  const Format& format = format_of(dtype);
  Random random(data.seed);
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    const Real pattern = pattern_at(data, i, data.period > 0 ? data.period : count, random);
    values[i] = std::clamp(data.centre + data.spread * pattern, format.lowest, format.largest);
  }
  return values;
}

std::string shortest_text(double number) {
  std::array<char, 32> text{};
  std::to_chars(text.data(), &text.back(), number, std::chars_format::general);
  return text.data();
}

std::ostream& operator<<(std::ostream& out, const Data& data) {
  constexpr std::array kNames = {"kNormal",   "kUniform",    "kConstant",   "kTwoValues",
                                 "kOutliers", "kOneOutlier", "kNoisySpike", "kRamp",
                                 "kStep",     "kAlternating"};
  out << "{" << kNames.at(data.pattern);
  for (const double number : {data.centre, data.spread, data.share, data.outlier}) {
    out << ", " << shortest_text(number);
  }
  return out << ", " << data.period << ", " << data.seed << "}";
}

}  // namespace axn_test
