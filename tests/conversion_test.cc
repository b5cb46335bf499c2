// Every 8- and 16-bit value loads exactly, and every store rounds once, to nearest even.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness.h"

namespace axn_test {
namespace {

constexpr std::array<axn_dtype, 2> kHalfTypes = {AXN_F16, AXN_BF16};

Buffer every_bit_pattern(axn_dtype dtype) {
  const bool wide = format_of(dtype).bytes == 2;
  const int64_t count = wide ? 1 << 16 : 1 << 8;
  Buffer buffer(dense({1, count}, dtype));
  axn_tensor bits = *buffer.view();
  bits.dtype = wide ? AXN_U16 : AXN_U8;
  Values patterns(count);
  std::iota(patterns.begin(), patterns.end(), 0);
  write(bits, patterns);
  return buffer;
}

// The calls that pass a row from `source` to `target` with no arithmetic that could round.
// `zeros` has the row's shape, and decides which kernels run.
std::map<std::string, Call> passages(const axn_tensor& source, const axn_tensor& target,
                                     const axn_tensor& zeros, const axn_tensor& spare) {
  static const Buffer zero(dense({1}), {0});
  static const Buffer one(dense({1}), {1});
  const axn_op layer = axn_layer_norm(1, kEps);
  axn_op identity = axn_layer_norm(1, 0);
  identity.stats = AXN_STATS_RUNNING;
  return {
      {"x to y",
       {kForward,
        identity,
        0,
        {{kX, source}, {kY, target}, {kRunningMean, *zero.view()}, {kRunningVar, *one.view()}}}},
      {"beta to y", {kForward, layer, 0, {{kX, zeros}, {kBeta, source}, {kY, target}}}},
      {"post_add to y", {kForward, layer, 0, {{kX, zeros}, {kPostAdd, source}, {kY, target}}}},
      {"bias to sum",
       {kForward, layer, 0, {{kX, zeros}, {kBias, source}, {kSum, target}, {kY, spare}}}},
      {"dy to dpost_add", {kBackward, layer, 0, {{kX, zeros}, {kDy, source}, {kDpostAdd, target}}}},
      {"residual to sum",
       {kForward, layer, 0, {{kX, zeros}, {kResidual, source}, {kSum, target}, {kY, spare}}}},
      {"dsum to dx",
       {kBackward, layer, 0, {{kX, zeros}, {kDy, zeros}, {kDsum, source}, {kDx, target}}}},
  };
}

bool has_allowed_types(const Call& call) {
  return std::all_of(call.views.begin(), call.views.end(), [&](const auto& entry) {
    return may_have_type(call.function, entry.first, entry.second.dtype);
  });
}

void check_conversion(const Buffer& source, axn_dtype to) {
  const Shape shape = shape_of(*source.view());
  const axn_dtype from = source.view()->dtype;
  Values rounded = source.values();
  for (Real& value : rounded) value = round_to(to, value);
  const Buffer target(dense(shape, to));
  const Bytes blank = target.bytes();
  const Buffer zeros(dense(shape, from == AXN_F64 || !is_among(to, kFloatTypes) ? from : to), {0});
  const Buffer spare(dense(shape, to));
  for (const auto& [name, call] :
       passages(*source.view(), *target.view(), *zeros.view(), *spare.view())) {
    if (!has_allowed_types(call)) continue;
    for (const char* isa : isa_names()) {
      INFO(name << ", " << format_of(from).name << " to " << format_of(to).name << " on " << isa);
      target.restore(blank);
      const axn_exec exec = exec_on(isa);
      REQUIRE(call.run(&exec) == AXN_OK);
      expect_near(target.values(), rounded, 0);
    }
  }
}

TEST_CASE("every 16-bit value loads exactly", "[conversion]") {
  for (const axn_dtype from : kHalfTypes) {
    for (const axn_dtype to : {axn_dtype{AXN_F32}, from, axn_dtype{AXN_F64}}) {
      if (to == AXN_F32 || sampled()) check_conversion(every_bit_pattern(from), to);
    }
  }
}

TEST_CASE("a 16-bit sum is rounded once, to nearest even", "[conversion]") {
  for (const axn_dtype dtype : kHalfTypes) {
    const Buffer x = every_bit_pattern(dtype);
    const Layout row = dense(shape_of(*x.view()), dtype);
    const Buffer sum(row);
    const Buffer y(row);
    const Values terms = x.values();
    // Its neighbour makes a tie of every sum, and others have other exponents, or cancel it.
    for (const size_t apart : {1, 131, 1029, 0x8000}) {
      Values others(terms.size()), sums(terms.size());
      for (size_t i = 0; i < terms.size(); ++i) {
        others[i] = terms[(i + apart) % terms.size()];
        sums[i] = round_to(dtype, round_to(AXN_F32, terms[i] + others[i]));
      }
      const Buffer residual(row, others);
      const Call call{
          kForward,
          axn_rms_norm(1, kEps),
          0,
          {{kX, *x.view()}, {kResidual, *residual.view()}, {kSum, *sum.view()}, {kY, *y.view()}}};
      for (const char* isa : isa_names()) {
        INFO(format_of(dtype).name << ", " << apart << " apart, on " << isa);
        const axn_exec exec = exec_on(isa);
        REQUIRE(call.run(&exec) == AXN_OK);
        expect_near(sum.values(), sums, 0);
      }
    }
  }
}

TEST_CASE("every integer loads exactly", "[conversion]") {
  for (const axn_dtype from : kIntegerTypes) {
    for (const axn_dtype to : {AXN_F32, AXN_F64, AXN_BF16}) {
      if (to == AXN_F32 || sampled()) check_conversion(every_bit_pattern(from), to);
    }
  }
}

// The midpoint above each value of the narrow type, and its two neighbours in the wide one.
Buffer near_ties(axn_dtype wide, axn_dtype narrow) {
  Values values = {kInf, -kInf, format_of(wide).largest, -format_of(wide).smallest};
  for (const Real value : every_bit_pattern(narrow == AXN_F32 ? AXN_BF16 : narrow).values()) {
    if (!std::isfinite(value)) continue;
    const Real tie = value + std::copysign(spacing_at(narrow, value), value) / 2;
    values.insert(values.end(), {tie - spacing_at(wide, tie), tie, tie + spacing_at(wide, tie)});
  }
  return {dense({1, static_cast<int64_t>(values.size())}, wide), values};
}

TEST_CASE("stores round once, to nearest even", "[conversion]") {
  for (const axn_dtype to : kHalfTypes) {
    check_conversion(near_ties(AXN_F32, to), to);
    if (sampled()) check_conversion(near_ties(AXN_F64, to), to);
  }
  if (sampled()) check_conversion(near_ties(AXN_F64, AXN_F32), AXN_F32);
}

// Every value of a one-byte type, the midpoints on both sides with their neighbours in the wide
// type, and what must saturate, also where a conversion through wider integers would wrap.
Buffer around_every_code(axn_dtype wide, axn_dtype narrow) {
  Values values = {kNan};
  for (const Real large : {256.0L, 465.0L, 480.0L, 0x1p15L, 0x1p16L, 0x1p31L, 0x1p32L, 0x1p63L,
                           format_of(wide).largest, kInf}) {
    values.insert(values.end(), {large, -large});
  }
  for (const Real value : every_bit_pattern(narrow).values()) {
    if (std::isnan(value)) continue;
    const Real half = narrow == AXN_F8_E4M3 ? spacing_at(narrow, value) / 2 : 0.5L;
    for (const Real at : {value - half, value, value + half}) {
      values.insert(values.end(), {at - spacing_at(wide, at), at, at + spacing_at(wide, at)});
    }
  }
  return {dense({1, static_cast<int64_t>(values.size())}, wide), values};
}

TEST_CASE("quantized stores round every tie to even, and saturate", "[conversion]") {
  for (const axn_dtype to : kQuantizedTypes) {
    for (const axn_dtype from : {AXN_F32, AXN_F64})
      check_conversion(around_every_code(from, to), to);
  }
}

TEST_CASE("statistics round once, to nearest even", "[conversion]") {
  for (const axn_dtype to : kHalfTypes) {
    std::vector<axn_moments> moments;
    Values rounded;
    for (const Real value : near_ties(AXN_F64, to).values()) {
      if (!std::isfinite(value)) continue;
      moments.push_back({1, static_cast<double>(value), 0, 0});
      rounded.push_back(round_to(to, value));
    }
    const auto sets = static_cast<int64_t>(moments.size());
    const Buffer mean(dense({sets}, to));
    REQUIRE(axn_finish(moments.data(), sets, 0, mean.view(), nullptr) == AXN_OK);
    expect_near(mean.values(), rounded, 0);
  }
}

// Rounding by adding to the bits would carry these into Inf or the sign, and truncating would
// drop their payload.
template <typename Word>
Buffer awkward_nans(axn_dtype dtype, Word infinity) {
  constexpr int64_t kCount = 67;
  const Word sign = ~(~Word{0} >> 1);
  const std::array<Word, 4> words = {~sign, ~Word{0}, infinity + 1, sign | (infinity + 0x8000)};
  Buffer buffer(dense({1, kCount}, dtype));
  for (int64_t i = 0; i < kCount; ++i) {
    static_cast<Word*>(buffer.view()->data)[i] = words[i % words.size()];
  }
  return buffer;
}

TEST_CASE("a NaN stays one, whatever its payload", "[conversion]") {
  for (const Buffer& nans : {awkward_nans<uint32_t>(AXN_F32, 0x7F800000),
                             awkward_nans<uint64_t>(AXN_F64, 0x7FF0000000000000)}) {
    for (const axn_dtype to : kQuantizedTypes) check_conversion(nans, to);
    for (const axn_dtype to : kFloatTypes) {
      check_conversion(nans, to);
      for (const axn_op& op : {axn_layer_norm(1, kEps), axn_batch_norm(1, kEps)}) {
        Trial trial(Case::plain(kForward, op, {3, nans.view()->shape[1]}, to));
        trial.call.views[kGamma] = *nans.view();
        for (const char* isa : isa_names()) {
          INFO("gamma to " << format_of(to).name << " on " << isa);
          REQUIRE(trial.run(exec_on(isa)) == AXN_OK);
          expect_near(trial.values(kY), {kNan}, 0);
        }
      }
    }
  }
}

}  // namespace
}  // namespace axn_test
