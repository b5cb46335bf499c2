#include "cases/case.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

constexpr const char* kGrammar =
    "A case is: layer|rms|batch|group|instance|axes [backward|eval|stats] [f32|f64|f16|bf16] "
    "AxBx... [nhwc] [groups=N] [over=A,B] [masked] [add] [relu|silu]";

// More than any machine holds, and far enough from 2^63 that no byte count overflows.
constexpr double kMostElements = 0x1p48;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class T>
bool look_up(const std::string& word, const std::map<std::string, T>& words, T& field) {
  const auto found = words.find(word);
  if (found != words.end()) field = found->second;
  return found != words.end();
}

void read_word(const std::string& word, Case& c) {
  const bool known =
      look_up(word, {{"backward", Pass::kBackward}, {"eval", Pass::kEval}, {"stats", Pass::kStats}},
              c.pass) ||
      look_up(word, {{"f32", AXN_F32}, {"f64", AXN_F64}, {"f16", AXN_F16}, {"bf16", AXN_BF16}},
              c.dtype) ||
      look_up(word, {{"nchw", false}, {"nhwc", true}}, c.channels_last) ||
      look_up(word, {{"relu", AXN_RELU}, {"silu", AXN_SILU}}, c.activation) ||
      look_up(word, {{"masked", true}}, c.masked) || look_up(word, {{"add", true}}, c.add);
  if (known) return;

  const std::vector<std::string> parts = split(word, '=');
  if (parts.size() == 2 && parts[0] == "over") {
    c.axes = parse_integers(parts[1], ',');
  } else if (parts.size() == 2 && parts[0] == "groups" && c.norm == Norm::kGroup) {
    c.groups = parse_integers(parts[1], ' ').at(0);
  } else {
    require(c.shape.empty() && word[0] >= '0' && word[0] <= '9', "unexpected word '" + word + "'");
    c.shape = parse_integers(word, 'x');
  }
}

void check(const Case& c) {
  const auto rank = static_cast<int64_t>(c.shape.size());
  require(rank >= 2 && rank <= 5, "the shape needs 2 to 5 extents");
  require(*std::min_element(c.shape.begin(), c.shape.end()) > 0, "extents must be positive");
  require(std::accumulate(c.shape.begin(), c.shape.end(), 1.0, std::multiplies<double>()) <
              kMostElements,
          "the shape is too large");
  require((c.norm == Norm::kAxes) != c.axes.empty(), "'axes' and 'over=' go together");
  for (const int64_t axis : c.axes) require(axis >= 0 && axis < rank, "an axis is out of range");
  require(std::set<int64_t>(c.axes.begin(), c.axes.end()).size() == c.axes.size(),
          "an axis is repeated");
  require(c.norm != Norm::kGroup || (c.groups > 0 && c.shape[1] % c.groups == 0),
          "the groups (32 unless given) must divide the channels");
  require(!c.channels_last || !c.over_rows(), "layer and rms have no nhwc form");
  require(c.pass != Pass::kEval || c.norm == Norm::kBatch, "'eval' is for batch norm");
  require(c.pass != Pass::kStats || !c.fused(), "'stats' takes no add or activation");
  require(c.pass != Pass::kBackward || !c.add, "'backward' takes no add");
}

Shape axes_of_named_norm(const Case& c) {
  const auto rank = static_cast<int64_t>(c.shape.size());
  if (c.over_rows()) return {rank - 1};
  Shape axes;
  if (c.norm == Norm::kBatch) axes.push_back(0);
  for (int64_t axis = 2; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Case read_case(const std::string& text) {
  Case c;
  c.text = text;
  const std::vector<std::string> words = split(text, ' ');
  require(!words.empty() && look_up(words[0],
                                    {{"layer", Norm::kLayer},
                                     {"rms", Norm::kRms},
                                     {"batch", Norm::kBatch},
                                     {"group", Norm::kGroup},
                                     {"instance", Norm::kInstance},
                                     {"axes", Norm::kAxes}},
                                    c.norm),
          "the first word must name a norm");
  for (size_t i = 1; i < words.size(); ++i) read_word(words[i], c);
  check(c);

  // PyTorch's channels-last kernels start at rank 4.
  if (c.channels_last && c.shape.size() == 3 && c.norm != Norm::kAxes) c.shape.push_back(1);
  if (c.norm == Norm::kInstance) c.groups = c.shape[1];
  if (c.norm != Norm::kAxes) c.axes = axes_of_named_norm(c);
  return c;
}

}  // namespace

bool Case::reduces(size_t axis) const {
  return std::count(axes.begin(), axes.end(), static_cast<int64_t>(axis)) > 0;
}

int64_t Case::elements() const { return product(shape); }

int64_t Case::sets() const {
  if (grouped()) return shape[0] * groups;
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) count *= reduces(axis) ? 1 : shape[axis];
  return count;
}

Shape Case::parameter_shape() const {
  Shape result(shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (norm == Norm::kAxes ? reduces(axis) : axis == feature_axis()) result[axis] = shape[axis];
  }
  return result;
}

Case parse_case(const std::string& text) {
  try {
    return read_case(text);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument("case '" + text + "': " + error.what() + ".\n" + kGrammar);
  }
}

int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

Shape parse_integers(const std::string& text, char separator) {
  Shape values;
  for (const std::string& part : split(text, separator)) {
    const char* end = part.data() + part.size();
    const auto [stop, error] = std::from_chars(part.data(), end, values.emplace_back());
    require(error == std::errc() && stop == end, "'" + part + "' is not an integer");
  }
  require(!values.empty(), "an integer is missing");
  return values;
}

}  // namespace bench
