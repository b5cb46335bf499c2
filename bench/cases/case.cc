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
    "A case is: layer|rms|batch|group|instance|axes [backward|stats] [f32|f64|f16|bf16] "
    "AxBx...\n"
    "  [l2] [eval] [only_dx] [groups=N] [over=A,B] [mean=M] [padded|images] [misaligned] "
    "[nhwc|transposed]\n"
    "  [within=AxBx...] [y=nchw|nhwc|transposed] [saved=f64]\n"
    "  [y=f32|f64|f16|bf16|i8|u8|f8] [scaled] [heads=N] [gamma=AxBx...] [offset] [saved] "
    "[masked|speckled]\n"
    "  [add|add=AxBx...] [bias] [post_add] [accumulate] "
    "[relu|relu6|leaky_relu|hardswish|silu|gelu]";

// More than any machine holds, and far enough from 2^63 that no byte count overflows.
constexpr double kMostElements = 0x1p48;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class T>
using Words = std::map<std::string, T>;

template <class T, class Field>
bool look_up(const std::string& word, const Words<T>& words, Field& field) {
  const auto found = words.find(word);
  if (found != words.end()) field = found->second;
  return found != words.end();
}

const Words<Norm> kNorms = {{"layer", Norm::kLayer},       {"rms", Norm::kRms},
                            {"batch", Norm::kBatch},       {"group", Norm::kGroup},
                            {"instance", Norm::kInstance}, {"axes", Norm::kAxes}};
const Words<Pass> kPasses = {{"backward", Pass::kBackward}, {"stats", Pass::kStats}};
const Words<axn_dtype> kFloats = {
    {"f32", AXN_F32}, {"f64", AXN_F64}, {"f16", AXN_F16}, {"bf16", AXN_BF16}};
const Words<axn_dtype> kQuantized = {{"i8", AXN_I8}, {"u8", AXN_U8}, {"f8", AXN_F8_E4M3}};
const Words<Layout> kLayouts = {{"nchw", Layout::kRowMajor},
                                {"nhwc", Layout::kChannelsLast},
                                {"transposed", Layout::kTransposed}};
const Words<axn_activation> kActivations = {
    {"relu", AXN_RELU},           {"relu6", AXN_RELU6}, {"leaky_relu", AXN_LEAKY_RELU},
    {"hardswish", AXN_HARDSWISH}, {"silu", AXN_SILU},   {"gelu", AXN_GELU}};
const Words<bool Case::*> kSwitches = {{"l2", &Case::l2},
                                       {"eval", &Case::eval},
                                       {"only_dx", &Case::only_dx},
                                       {"padded", &Case::padded},
                                       {"images", &Case::images},
                                       {"misaligned", &Case::misaligned},
                                       {"scaled", &Features::scaled},
                                       {"offset", &Features::offset},
                                       {"saved", &Features::saved},
                                       {"masked", &Features::masked},
                                       {"add", &Features::add},
                                       {"bias", &Features::bias},
                                       {"post_add", &Features::post_add},
                                       {"accumulate", &Features::accumulate}};
const Words<Shape Case::*> kShapes = {
    {"within", &Case::within}, {"gamma", &Case::gamma}, {"add", &Case::residual}};

// A word such as "groups=8". Returns whether it is one.
bool read_setting(const std::string& word, Case& c, std::optional<Layout>& y_layout) {
  const std::vector<std::string> parts = split(word, '=');
  if (parts.size() != 2) return false;
  const std::string& key = parts[0];
  const std::string& value = parts[1];
  if (kShapes.count(key) > 0) {
    c.*kShapes.at(key) = parse_integers(value, 'x');
  } else if (key == "over") {
    c.axes = parse_integers(value, ',');
  } else if (key == "groups" && c.norm == Norm::kGroup) {
    c.groups = parse_integers(value, ' ')[0];
  } else if (key == "heads" && c.over_rows()) {
    c.heads = parse_integers(value, ' ')[0];
  } else if (key == "saved") {
    return look_up(value, kFloats, c.mean_dtype);
  } else if (key == "mean") {
    std::istringstream number(value);
    require(number >> c.mean.emplace() && number.eof(), "'" + value + "' is not a number");
  } else {
    return key == "y" &&
           (look_up(value, kFloats, c.y_dtype) || look_up(value, kQuantized, c.y_dtype) ||
            look_up(value, kLayouts, y_layout));
  }
  return true;
}

void read_word(const std::string& word, Case& c, std::optional<Layout>& y_layout) {
  if (kSwitches.count(word) > 0) {
    c.*kSwitches.at(word) = true;
  } else if (word == "speckled") {
    c.masked = c.speckled = true;
  } else if (!look_up(word, kPasses, c.pass) && !look_up(word, kFloats, c.dtype) &&
             !look_up(word, kLayouts, c.layout) && !look_up(word, kActivations, c.activation) &&
             !read_setting(word, c, y_layout)) {
    require(c.shape.empty() && word[0] >= '0' && word[0] <= '9', "unexpected word '" + word + "'");
    c.shape = parse_integers(word, 'x');
  }
}

bool has_channels_last(const Case& c) {
  return c.layout == Layout::kChannelsLast || c.y_layout == Layout::kChannelsLast;
}

bool is_countable(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>()) <
         kMostElements;
}

// Whether `other` is absent, or has x's rank and passes the test on every axis.
template <class Test>
bool fits(const Shape& other, const Shape& shape, Test test) {
  return other.empty() || std::equal(other.begin(), other.end(), shape.begin(), shape.end(), test);
}

void check_features(const Case& c) {
  const auto broadcasts = [](int64_t extent, int64_t x) { return extent == 1 || extent == x; };
  require(fits(c.gamma, c.shape, broadcasts) && fits(c.residual, c.shape, broadcasts),
          "'gamma=' and 'add=' need x's rank, and its extent or 1 on each axis");
  require(fits(c.within, c.shape, std::greater_equal<>()) && is_countable(c.within),
          "'within=' needs a shape that holds x");
  require(!c.add || c.residual.empty(), "'add' and 'add=' exclude each other");
  require(!c.scaled || c.quantized(), "'scaled' needs a quantized y");
  require(c.pass != Pass::kStats || !(c.fused() || c.y_dtype), "'stats' takes no fusion");
  if (c.pass == Pass::kBackward) {
    require(!c.bias && c.residual.empty() && !c.quantized(),
            "'backward' takes no 'bias', 'add=' or quantized y");
    require(!c.accumulate || !(c.add || c.only_dx), "'accumulate' excludes 'add' and 'only_dx'");
  } else {
    require(!c.accumulate && !c.only_dx, "'accumulate' and 'only_dx' are for 'backward'");
  }
}

void check(const Case& c) {
  const auto rank = static_cast<int64_t>(c.shape.size());
  require(rank >= 2 && rank <= 5, "the shape needs 2 to 5 extents");
  require(*std::min_element(c.shape.begin(), c.shape.end()) > 0, "extents must be positive");
  require(is_countable(c.shape), "the shape is too large");
  require((c.norm == Norm::kAxes) != c.axes.empty(), "'axes' and 'over=' go together");
  for (const int64_t axis : c.axes) require(axis >= 0 && axis < rank, "an axis is out of range");
  require(std::set<int64_t>(c.axes.begin(), c.axes.end()).size() == c.axes.size(),
          "an axis is repeated");
  require(c.norm != Norm::kGroup || (c.groups > 0 && c.shape[1] % c.groups == 0),
          "the groups (32 unless given) must divide the channels");
  require(!has_channels_last(c) || !c.over_rows(), "layer and rms have no nhwc form");
  require(!c.images || (rank == 4 && !c.mean && !c.padded),
          "'images' needs four extents, and no other word for the data");
  require(!c.l2 || c.norm == Norm::kRms, "'l2' is for RMS norm");
  require(!c.eval || (c.norm == Norm::kBatch && c.pass != Pass::kStats),
          "'eval' is for batch norm");
}

void cut_into_heads(Case& c) {
  const int64_t width = c.shape.back();
  require(c.heads > 0 && width % c.heads == 0, "the heads must divide the last extent");
  require(c.within.empty(), "'heads=' and 'within=' exclude each other");
  c.shape.back() = c.heads;
  c.shape.push_back(width / c.heads);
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
  require(!words.empty() && look_up(words[0], kNorms, c.norm), "the first word must name a norm");
  std::optional<Layout> y_layout;
  for (size_t i = 1; i < words.size(); ++i) read_word(words[i], c, y_layout);
  c.y_layout = y_layout.value_or(c.layout);
  if (c.y_dtype == c.dtype) c.y_dtype.reset();
  check(c);
  if (c.heads != 1) cut_into_heads(c);
  check_features(c);

  // PyTorch's channels-last kernels start at rank 4.
  if (has_channels_last(c) && c.shape.size() == 3 && c.norm != Norm::kAxes) {
    for (Shape* shape : {&c.shape, &c.within, &c.gamma, &c.residual}) {
      if (!shape->empty()) shape->push_back(1);
    }
  }
  if (c.norm == Norm::kInstance) c.groups = c.shape[1];
  if (c.norm != Norm::kAxes) c.axes = axes_of_named_norm(c);
  return c;
}

}  // namespace

size_t element_bytes(axn_dtype dtype) {
  if (dtype == AXN_F64) return 8;
  if (dtype == AXN_F32) return 4;
  return dtype == AXN_F16 || dtype == AXN_BF16 ? 2 : 1;
}

bool Case::fused() const {
  return adds_to_input() || post_add || accumulate || quantized() ||
         activation != AXN_NO_ACTIVATION;
}

bool Case::has_features() const {
  return fused() || y_dtype || heads > 1 || !has_usual_parameters() || saved || masked;
}

Case Case::plain() const {
  Case c = *this;
  static_cast<Features&>(c) = {};
  if (heads > 1) {
    c.shape.pop_back();
    c.shape.back() *= shape.back();
    c.axes = axes_of_named_norm(c);
  }
  return c;
}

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
  if (!gamma.empty()) return gamma;
  Shape result(shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (norm == Norm::kAxes ? reduces(axis) : axis == feature_axis()) result[axis] = shape[axis];
  }
  return result;
}

Shape Case::reduced_last() const {
  Shape order = order_of(Layout::kRowMajor, shape.size());
  std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return !reduces(axis); });
  return order;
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

Shape order_of(Layout layout, size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::kChannelsLast)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  if (layout == Layout::kTransposed) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides(shape.size());
  int64_t size = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = size;
    size *= shape[*axis];
  }
  return strides;
}

std::string join(const Shape& values, char separator) {
  std::string text;
  for (const int64_t value : values) text += separator + std::to_string(value);
  return text.substr(1);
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
