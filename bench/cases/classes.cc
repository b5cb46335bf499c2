// The suites that stand for a class of calls, rather than for particular models.
#include <cmath>
#include <random>

#include "cases/case.h"
#include "cases/suites.h"

namespace bench {
namespace {

constexpr int64_t kKilobyte = 1 << 10;
constexpr int64_t kMegabyte = 1 << 20;

// Every one of `firsts` followed by every one of `seconds`.
Cases cross(const Cases& firsts, const Cases& seconds) {
  Cases cases;
  for (const std::string& first : firsts) {
    for (const std::string& second : seconds) cases.emplace_back(first).append(" ").append(second);
  }
  return cases;
}

Cases operator+(Cases cases, const Cases& more) {
  cases.insert(cases.end(), more.begin(), more.end());
  return cases;
}

Cases backward(Cases cases) {
  for (std::string& text : cases) text.insert(text.find(' '), " backward");
  return cases;
}

Cases both_directions(const Cases& cases) { return cases + backward(cases); }

// In a network, what enters a norm has a mean near 0. Batch norm's channels are the exception.
Cases centred(Cases cases) {
  for (std::string& text : cases) {
    if (parse_case(text).norm != Norm::kBatch) text += " mean=0";
  }
  return cases;
}

Cases at_sizes(const Cases& families, const Shape& sizes) {
  Cases cases;
  for (const std::string& family : families) {
    for (const int64_t bytes : sizes) cases.push_back(with_bytes(family, bytes));
  }
  return cases;
}

// Widths of 64 to 8192, and 100 kB to 16 MB.
std::vector<Suite> rows() {
  const Cases f32 = cross({"layer f32"}, {"3136x64", "12544x96", "197x384", "128x768", "1500x1280",
                                          "577x3072", "512x8192"}) +
                    cross({"rms f32"}, {"4096x128", "128x1024", "512x2048", "7x4096", "800x5120"}) +
                    cross({"layer backward f32"}, {"6272x96", "128x768", "788x1024", "1024x4096"}) +
                    cross({"rms backward f32"}, {"2048x128", "256x2048", "64x8192"});
  const Cases bf16 = cross({"layer bf16"}, {"197x384", "2048x768", "256x4096"}) +
                     cross({"rms bf16"}, {"64x1024", "600x2880", "1024x8192"}) +
                     cross({"layer backward bf16"}, {"128x768", "1568x512", "256x4096"}) +
                     cross({"rms backward bf16"}, {"512x1024", "128x4096"});
  const Cases narrow = {"layer bf16 6272x96", "rms bf16 8192x64", "rms bf16 4096x128",
                        "layer backward bf16 3136x128", "rms backward bf16 4096x64"};
  const Cases off_centre = cross({"layer f32"}, {"12544x96", "128x768", "577x3072"}) +
                           cross({"layer backward f32"}, {"128x768", "788x1024"});
  return {{"rows:f32", Question::kPeers, centred(f32)},
          {"rows:bf16", Question::kPeers, centred(bf16)},
          {"rows:narrow-bf16", Question::kPeers, centred(narrow)},
          {"rows:off-centre", Question::kPeers, cross(off_centre, {"mean=10"})}};
}

std::vector<Suite> features() {
  const Cases norms = {"layer f32 8x84x768", "batch f32 10x64x28x28", "batch f32 10x64x28x28 nhwc",
                       "group f32 2x256x32x32"};
  const Cases widened = {"layer bf16 8x168x768 y=f32", "batch bf16 20x64x28x28 nhwc y=f32"};
  const auto suite = [](const char* name, const Cases& cases) {
    return Suite{name, Question::kPlain, centred(both_directions(cases))};
  };
  return {suite("features:relu", cross(norms + Cases{"batch f32 32x512x5x5"}, {"relu"})),
          suite("features:mask", cross(norms + Cases{"layer f32 8x512x128", "group f32 16x128x250",
                                                     "instance f32 16x128x250"},
                                       {"masked"}) +
                                     cross(norms, {"speckled"})),
          suite("features:residual", cross(norms, {"add"})),
          suite("features:types",
                cross(norms + Cases{"instance f32 4x128x32x32"}, {"y=bf16", "y=f16"}) + widened),
          suite("features:silu",
                cross(norms, {"silu"}) +
                    cross({"group bf16 4x256x32x32", "group bf16 8x128x32x32 nhwc"}, {"silu"}))};
}

std::vector<Suite> small() {
  const Cases options =
      cross({"rms f32 1x1024", "layer f32 1x1024", "rms bf16 1x1024"},
            {"gamma=1x1024", "gamma=1x1", "offset", "saved", "add", "add offset saved"}) +
      cross({"rms f32 1x4096", "layer f32 4x768", "rms f32 16x512", "rms f32 1x5120"},
            {"offset", "saved", "add", "gamma=1x1"}) +
      Cases{"layer f32 2x2x768 gamma=2x1x768 offset"};
  const Cases heads = cross({"rms f32", "layer f32", "rms bf16"},
                            {"1x1024 heads=8", "1x1152 heads=9", "1x4096 heads=32",
                             "1x1024 heads=8 gamma=1x8x128", "3x1024 heads=8 gamma=1x8x128"});
  return {{"small:options", Question::kPlain, centred(options)},
          {"small:heads", Question::kPlain, centred(heads)}};
}

std::vector<Suite> residual() {
  const Cases cases = cross(
      cross({"rms f32", "layer f32", "rms bf16"},
            {"1x1024", "4x1024", "32x1024", "128x1024", "512x1024", "2048x1024", "2048x4096"}),
      {"add"});
  return {{"residual", Question::kUnfused, centred(cases)}};
}

std::vector<Suite> fusions() {
  const Cases activations = {"relu6", "leaky_relu", "hardswish", "gelu"};
  const Cases families = Cases{"layer f32 #x768 bias",
                               "layer f32 #x768 add bias",
                               "layer f32 #x768 add=1x768",
                               "group f32 #x128x8x8 add=1x128x1x1",
                               "rms f32 #x1024 post_add",
                               "rms bf16 #x1024 post_add",
                               "layer backward f32 #x768 accumulate",
                               "layer f32 #x768 y=i8",
                               "layer f32 #x768 y=u8",
                               "rms f32 #x1024 y=i8 scaled",
                               "rms bf16 #x1024 y=f8 scaled"} +
                         both_directions(Cases{"batch f32 #x64x8x8 nhwc post_add relu"} +
                                         cross({"batch f32 #x64x8x8 nhwc"}, activations)) +
                         Cases{"layer f32 #x768 gelu"};
  const Cases int8 = cross({"rms f32"}, {"1x4096", "128x1024", "512x4096"});
  constexpr Pace kBrisk = {9, 0.12};  // there are many cases
  return {{"fusions:8MB", Question::kUnfused, centred(at_sizes(families, {8 * kMegabyte}))},
          {"fusions:smaller", Question::kUnfused,
           centred(at_sizes(families, {3 * kKilobyte, 96 * kKilobyte, kMegabyte})), kBrisk},
          {"fusions:row-scales", Question::kPlain, centred(cross(int8, {"y=i8 scaled"}))},
          {"fusions:int8", Question::kPeers,
           centred(cross({"layer f32"}, {"128x768 y=i8", "2048x1024 y=i8"}))}};
}

// Up to about 2M elements each.
std::vector<Suite> cliffs() {
  const auto suite = [](const char* name, const Cases& cases) {
    return Suite{name, Question::kCopy, centred(both_directions(cases)), {5, 0.08}};
  };
  return {
      suite("cliffs:small-maps",
            cross({"group f32"},
                  {"2048x512x1x2", "1024x512x2x2", "8192x64x2x2", "576x512x1x7", "80x512x7x7",
                   "1024x512x2x2 nhwc", "256x512x4x4 nhwc", "80x512x7x7 nhwc", "3640x64x3x3 nhwc",
                   "1280x96x4x4 nhwc", "4096x8x8x8 groups=2 nhwc"})),
      suite("cliffs:qkv",
            {"rms f32 8192x4x64 within=8192x12x64", "layer f32 4096x8x64 within=4096x24x64",
             "rms bf16 2730x12x64 within=2730x36x64"}),
      suite("cliffs:per-head",
            {"rms f32 8192x4x64 gamma=1x4x64", "layer f32 2730x12x64 gamma=1x12x64"}),
      suite("cliffs:layouts",
            {"batch f32 10x64x56x56 y=nhwc", "batch f32 10x64x56x56 nhwc y=nchw",
             "group f32 2x256x64x64 y=nhwc", "group f32 2x256x64x64 nhwc y=nchw",
             "instance f32 5x96x64x64 nhwc y=nchw", "layer f32 2048x1024 y=transposed",
             "layer f32 2730x768 transposed y=nchw", "layer f32 16384x128 transposed y=nchw"}),
      suite("cliffs:layouts-in-other-types",
            cross({"group bf16", "group f64"}, {"2x256x64x64 y=nhwc", "2x256x64x64 nhwc y=nchw"})),
      suite("cliffs:cropped",
            {"batch f32 80x512x7x7 within=80x512x9x9", "group f32 80x512x7x7 within=80x512x8x8",
             "batch f32 5x512x28x28 within=5x512x30x30",
             "batch f32 14x3x224x224 nhwc within=14x4x224x224"}),
      suite("cliffs:tiny-innermost",
            {"axes f32 8192x64x4 over=1", "axes f32 21x517x23x2 over=0,2",
             "axes f32 2600x160x5 over=1", "axes f32 12x97x288x3 over=0,1 gamma=12x97x1x3",
             "axes f32 828x258x2x2 over=1,3 gamma=1x258x1x2",
             "axes f32 224x1036x2x2 over=0,2 gamma=224x1x2x1"}),
      suite("cliffs:tiny-sets",
            cross({"layer f32"}, {"2097152x1", "1048576x2", "699050x3", "419430x5", "233016x9"})),
  };
}

// Draws from the engine's own output, since the standard's distributions differ between libraries.
Shape random_shape(std::mt19937& random) {
  Shape shape(2 + random() % 4);
  do {
    for (int64_t& extent : shape) {
      extent = std::llround(std::exp2(1 + 10 * (static_cast<double>(random()) / 0x1p32)));
    }
  } while (std::abs(std::log2(product(shape)) - 20) > 0.5);
  return shape;
}

// Any axes of about 1M elements. The parameters lie along the reduced axes or along the kept ones,
// whichever are fewer, so that they add little to the bytes that the copy moves.
std::string random_case(std::mt19937& random) {
  const Shape shape = random_shape(random);
  const auto chosen = 1 + random() % ((1U << shape.size()) - 1);
  Shape axes;
  Shape kept = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((chosen >> axis & 1) == 0) continue;
    axes.push_back(static_cast<int64_t>(axis));
    kept[axis] = 1;
  }
  const bool few_sets = product(kept) * product(kept) < product(shape);
  return "axes f32 " + join(shape, 'x') + " over=" + join(axes, ',') +
         (few_sets ? " gamma=" + join(kept, 'x') : "");
}

std::vector<Suite> random_shapes() {
  std::mt19937 random(1);
  Cases cases(100);
  for (std::string& text : cases) text = random_case(random);
  constexpr Pace kHurried = {5, 0.04};  // the suite looks for factors, not for percents
  return {{"random:forward", Question::kCopy, centred(cases), kHurried},
          {"random:backward", Question::kCopy, centred(backward(cases)), kHurried}};
}

}  // namespace

std::vector<Suite> class_suites() {
  std::vector<Suite> suites;
  for (const auto make : {rows, features, small, residual, fusions, cliffs, random_shapes}) {
    for (const Suite& suite : make()) suites.push_back(suite);
  }
  return suites;
}

}  // namespace bench
