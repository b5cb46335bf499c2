#include "cases/suites.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "cases/case.h"

namespace bench {
namespace {

using std::to_string;

constexpr int64_t kMegabyte = 1 << 20;
constexpr int64_t kSweepElements = 8 * kMegabyte / 4;

// Shapes from transformers, ResNets and diffusion models.
Cases main_cases() {
  return {
      "layer f32 1x768",
      "rms f32 1x4096",
      "layer f32 128x768",
      "layer f32 512x4096",
      "layer f32 8192x4096",
      "layer f32 25088x64",
      "layer f32 1x4194304",
      "rms f32 512x4096",
      "layer bf16 128x768",
      "rms bf16 512x4096",
      "layer f16 1500x512",
      "layer backward f32 1024x768",
      "layer backward bf16 1024x768",
      "batch f32 32x64x56x56",
      "batch f32 32x64x56x56 nhwc",
      "batch f32 32x2048x7x7",
      "batch f32 32x3x224x224 nhwc",
      "batch f32 4096x256",
      "batch bf16 32x256x14x14 nhwc",
      "batch eval f32 1x256x56x56",
      "batch backward f32 32x64x56x56",
      "batch backward f32 32x64x56x56 nhwc",
      "group f32 2x320x64x64",
      "group f32 2x320x64x64 nhwc",
      "group backward f32 2x320x64x64",
  };
}

// What the peers have no single kernel for, rows of padding, instance norm of small maps,
// fine-tuning with frozen statistics, and rows at the edges of their routes.
Cases extra_cases() {
  return {
      "batch f32 32x256x256 nhwc masked",
      "batch f32 10x16x56x56 nhwc masked",
      "layer f32 512x128 mean=0 padded",
      "batch stats f32 32x256x256 nhwc",
      "axes f32 8x96x56x56 over=1",
      "axes f32 32x16x64x64 over=1,3",
      "instance f32 64x256x7x7",
      "rms bf16 512x4096 add",
      "group f32 2x320x64x64 silu",
      "layer f32 8192x768 misaligned",
      "batch f32 32x256x27x27",
      "layer f16 16384x768",
      "group f16 2x320x64x64 silu",
      "group bf16 2x320x64x64 add=2x320x1x1 silu",
      "rms backward bf16 8192x4096",
      "batch f32 32x256x28x28 nhwc misaligned",
      "batch f32 32x2048x7x7 nhwc",
      "axes backward f32 8x96x56x56 over=1",
      "rms bf16 512x768 gamma=1x1",
      "batch backward eval f32 2x256x56x56 only_dx",
      "batch backward eval bf16 8x256x56x56 nhwc",
      "batch eval f32 2x1024x14x14 nhwc relu",
      "batch eval bf16 32x72x14x14 nhwc",
      "batch bf16 32x144x14x14 nhwc",
      "batch eval f32 8x2048x7x7 nhwc",
      "batch backward f32 64x32x250",
      "batch backward f32 32x512x28x28 nhwc",
      "batch backward bf16 64x1024x14x14 nhwc",
      "rms l2 f32 262144x3",
      "group bf16 2x1280x8x8 silu",
      "group bf16 2x960x64x64 nhwc silu",
      "batch backward f32 16x1024x7x7 nhwc silu",
      "layer f32 3136x192 mean=0",
      "rms bf16 4x8192",
      "rms f32 256x64",
  };
}

Cases width_sweep() {
  Cases cases;
  for (const int64_t width :
       {2,   3,   4,   7,   8,   15,   16,   17,   31,   32,    49,    64,
        100, 128, 255, 384, 768, 1025, 2048, 4099, 8192, 16385, 32768, 65536}) {
    cases.push_back("layer f32 " + to_string(kSweepElements / width) + "x" + to_string(width));
  }
  return cases;
}

// As in a convolutional network, the batch stays and the maps shrink as the channels grow.
Cases channel_sweep() {
  constexpr int64_t kBatch = 8;
  Cases cases;
  for (const char* layout : {"", " nhwc"}) {
    for (const int64_t channels : {1, 2, 3, 4, 7, 8, 16, 17, 33, 64, 100, 255, 512, 1001, 2048}) {
      const int64_t positions = kSweepElements / kBatch / channels;
      const auto height = static_cast<int64_t>(std::sqrt(positions));
      cases.push_back("batch f32 " + to_string(kBatch) + "x" + to_string(channels) + "x" +
                      to_string(height) + "x" + to_string(positions / height) + layout);
    }
  }
  return cases;
}

// The deep layers of a diffusion model, where each channel is a few vectors.
Cases small_maps() {
  Cases cases;
  for (const char* norm : {"group f32 ", "group backward f32 "}) {
    for (const char* shape : {"2x1280x8x8", "2x1280x16x16"}) {
      cases.push_back(std::string(norm) + shape);
    }
  }
  return cases;
}

// Layers of a ResNet, on data like theirs.
Cases feature_maps() {
  Cases cases;
  for (const char* layout : {" images", " images nhwc"}) {
    for (const char* layer :
         {"batch f32 8x64x56x56", "batch f32 8x512x28x28", "batch f32 32x256x14x14",
          "batch f32 32x512x7x7", "batch bf16 32x256x14x14", "group f32 8x128x28x28",
          "instance f32 8x128x28x28", "instance f32 8x256x14x14", "batch backward f32 8x256x28x28",
          "batch backward f32 8x256x28x28 saved=f64"}) {
      cases.push_back(std::string(layer) + layout);
    }
  }
  return cases;
}

// A case whose # stands for the extent that grows.
std::string with_extent(std::string family, int64_t extent) {
  return family.replace(family.find('#'), 1, to_string(extent));
}

// Pairs of cases: x at twice the largest cache, then at ten times that. The upper limit keeps
// backward's three tensors within 8 GB.
Cases scaling_pairs() {
  int64_t cache = 0;
  for (const auto& level : benchmark::CPUInfo::Get().caches) {
    cache = std::max<int64_t>(cache, level.size);
  }
  const int64_t bytes = std::clamp(2 * cache, 64 * kMegabyte, 256 * kMegabyte);
  Cases cases;
  for (const char* family : {"layer f32 #x4096", "layer backward f32 #x768", "batch f32 #x64x56x56",
                             "batch f32 #x64x56x56 nhwc", "group f32 #x320x64x64"}) {
    const std::string small = with_bytes(family, bytes);
    cases.push_back(small);
    cases.push_back(with_extent(family, 10 * parse_case(small).shape[0]));
  }
  return cases;
}

// Doubles through the sizes where a second thread starts to pay, then takes larger steps.
Cases size_ladder() {
  Cases cases;
  for (const char* family :
       {"layer f32 #x256", "rms bf16 #x1024", "layer f32 1x#", "layer backward f32 #x256",
        "batch f32 #x16x8x8", "batch f32 #x16x8x8 nhwc", "batch backward f32 #x16x8x8"}) {
    for (const int64_t kilobytes : {4, 16, 32, 64, 128, 256, 512, 1024, 4096, 32768}) {
      cases.push_back(with_bytes(family, kilobytes * 1024));
    }
  }
  return cases;
}

Cases main_cases_over_a_megabyte() {
  Cases cases;
  for (const std::string& text : main_cases()) {
    const Case c = parse_case(text);
    if (c.elements() * static_cast<int64_t>(element_bytes(c.dtype)) > kMegabyte) {
      cases.push_back(text);
    }
  }
  return cases;
}

Cases accuracy_cases() {
  return {"layer f32 64x4096", "batch f32 8x64x56x56 nhwc", "group f32 8x64x56x56 nhwc"};
}

}  // namespace

std::string with_bytes(const std::string& family, int64_t bytes) {
  const Case unit = parse_case(with_extent(family, 1));
  const int64_t unit_bytes = unit.elements() * static_cast<int64_t>(element_bytes(unit.dtype));
  return with_extent(family, (bytes + unit_bytes - 1) / unit_bytes);
}

std::vector<Suite> find_suites(const std::string& name) {
  // Calls on hundreds of megabytes are long and steady, and more rounds would only add minutes.
  constexpr Pace kFewRounds = {3};
  std::vector<Suite> suites = {
      {"main", Question::kPeers, main_cases()},
      {"extra", Question::kPeers, extra_cases()},
      {"widths", Question::kPeers, width_sweep()},
      {"channels", Question::kPeers, channel_sweep()},
      {"maps", Question::kPeers, small_maps()},
      {"images", Question::kPeers, feature_maps()},
      {"scaling", Question::kScaling, scaling_pairs(), kFewRounds},
      {"threads", Question::kOneThread, size_ladder()},
      {"pool", Question::kPool, main_cases_over_a_megabyte()},
      {"accuracy", Question::kAccuracy, accuracy_cases()},
  };
  for (const Suite& suite : class_suites()) suites.push_back(suite);
  std::vector<Suite> found;
  std::string names;
  for (const Suite& suite : suites) {
    if (suite.name == name || split(suite.name, ':')[0] == name) found.push_back(suite);
    names += " " + suite.name;
  }
  if (found.empty()) throw std::invalid_argument("no suite '" + name + "'; there are:" + names);
  return found;
}

}  // namespace bench
