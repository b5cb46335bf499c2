// Every tensor that a call takes, in one table. It drives the checks of shape, type and aliasing,
// so a new operand is a row here, and a step that uses it.
#pragma once

#include "plan/problem.h"

namespace axn {

enum class Shaped : uint8_t {
  kInput,  // x itself, which gives the problem its dimensions
  kLikeX,
  kBroadcast,  // x's rank, with 1 on the axes to broadcast
  kParameter,
  kGradient,  // like its parameter, if there is one
  kStatistic,
  kFree,  // its function checks it
};

enum class Access : uint8_t {
  kRead,
  kWrite,
  kRunning,  // written by forward with batch statistics, and otherwise read
};

struct Types {
  uint32_t bits;
  const char* names;

  bool has(axn_dtype dtype) const {
    return dtype >= AXN_F32 && dtype <= AXN_I16 && (bits >> (dtype - AXN_F32) & 1) != 0;
  }
};

template <class... Dtypes>
constexpr uint32_t type_bits(Dtypes... dtypes) {
  return ((1U << (dtypes - AXN_F32)) | ...);
}

inline constexpr Types kFloats{type_bits(AXN_F32, AXN_F64, AXN_F16, AXN_BF16),
                               "AXN_F32, AXN_F64, AXN_F16 or AXN_BF16"};
inline constexpr Types kSamples{
    kFloats.bits | type_bits(AXN_U8, AXN_I8, AXN_U16, AXN_I16),
    "AXN_F32, AXN_F64, AXN_F16, AXN_BF16, AXN_U8, AXN_I8, AXN_U16 or AXN_I16"};
inline constexpr Types kResults{
    kFloats.bits | type_bits(AXN_I8, AXN_U8, AXN_F8_E4M3),
    "AXN_F32, AXN_F64, AXN_F16, AXN_BF16, AXN_I8, AXN_U8 or AXN_F8_E4M3"};
inline constexpr Types kScales{type_bits(AXN_F32, AXN_F64), "AXN_F32 or AXN_F64"};
inline constexpr Types kFlags{type_bits(AXN_BOOL), "AXN_BOOL"};

struct Rule {
  Operand operand;
  const char* name;
  Shaped shaped;
  Access access = Access::kRead;
  Types types = kFloats;
  Operands replaces = {};  // the inputs that an output may be identical to
  // Those are read before it is written, and so are these, which may be the same view once more.
  Operands outlasts = {};
};

template <class Args>
struct Argument {
  const axn_tensor* Args::*field;
  Rule rule;
  bool required = false;
};

struct StatisticsArgs {
  const axn_tensor *x, *mask, *mean, *var;
};

// clang-format off
inline constexpr Argument<axn_forward_args> kForwardArguments[] = {
    {&axn_forward_args::x,            {kX,           "x",            Shaped::kInput,     Access::kRead, kSamples}, true},
    {&axn_forward_args::mask,         {kMask,        "mask",         Shaped::kBroadcast, Access::kRead, kFlags}},
    {&axn_forward_args::gamma,        {kGamma,       "gamma",        Shaped::kParameter}},
    {&axn_forward_args::beta,         {kBeta,        "beta",         Shaped::kParameter}},
    {&axn_forward_args::bias,         {kBias,        "bias",         Shaped::kParameter}},
    {&axn_forward_args::running_mean, {kRunningMean, "running_mean", Shaped::kStatistic, Access::kRunning}},
    {&axn_forward_args::running_var,  {kRunningVar,  "running_var",  Shaped::kStatistic, Access::kRunning}},
    {&axn_forward_args::mean,         {kSetMean,     "mean",         Shaped::kStatistic, Access::kWrite}},
    {&axn_forward_args::rstd,         {kSetSpread,   "rstd",         Shaped::kStatistic, Access::kWrite}},
    {&axn_forward_args::y_scale,      {kYScale,      "y_scale",      Shaped::kStatistic, Access::kWrite, kScales}},
    {&axn_forward_args::residual,     {kResidual,    "residual",     Shaped::kBroadcast}},
    {&axn_forward_args::post_add,     {kPostAdd,     "post_add",     Shaped::kLikeX}},
    {&axn_forward_args::y,            {kOut,         "y",            Shaped::kLikeX,     Access::kWrite, kResults, {kX, kPostAdd}, {kResidual}}, true},
    {&axn_forward_args::sum,          {kStoredSum,   "sum",          Shaped::kLikeX,     Access::kWrite, kFloats, {kX, kResidual}}},
};

inline constexpr Argument<axn_backward_args> kBackwardArguments[] = {
    {&axn_backward_args::x,            {kX,           "x",            Shaped::kInput}, true},
    {&axn_backward_args::mask,         {kMask,        "mask",         Shaped::kBroadcast, Access::kRead, kFlags}},
    {&axn_backward_args::gamma,        {kGamma,       "gamma",        Shaped::kParameter}},
    {&axn_backward_args::beta,         {kBeta,        "beta",         Shaped::kParameter}},
    {&axn_backward_args::running_mean, {kRunningMean, "running_mean", Shaped::kStatistic}},
    {&axn_backward_args::running_var,  {kRunningVar,  "running_var",  Shaped::kStatistic}},
    {&axn_backward_args::mean,         {kSetMean,     "mean",         Shaped::kStatistic}},
    {&axn_backward_args::rstd,         {kSetSpread,   "rstd",         Shaped::kStatistic}},
    {&axn_backward_args::dy,           {kDy,          "dy",           Shaped::kLikeX}, true},
    {&axn_backward_args::dsum,         {kDsum,        "dsum",         Shaped::kLikeX}},
    {&axn_backward_args::post_add,     {kPostAdd,     "post_add",     Shaped::kLikeX}},
    {&axn_backward_args::dx,           {kOut,         "dx",           Shaped::kLikeX,     Access::kWrite, kFloats, {kDy, kDsum}}},
    {&axn_backward_args::dpost_add,    {kDpostAdd,    "dpost_add",    Shaped::kLikeX,     Access::kWrite}},
    {&axn_backward_args::dgamma,       {kDgamma,      "dgamma",       Shaped::kGradient,  Access::kWrite}},
    {&axn_backward_args::dbeta,        {kDbeta,       "dbeta",        Shaped::kGradient,  Access::kWrite}},
};

inline constexpr Argument<StatisticsArgs> kStatisticsArguments[] = {
    {&StatisticsArgs::x,    {kX,         "x",    Shaped::kInput,     Access::kRead, kSamples}, true},
    {&StatisticsArgs::mask, {kMask,      "mask", Shaped::kBroadcast, Access::kRead, kFlags}},
    {&StatisticsArgs::mean, {kSetMean,   "mean", Shaped::kStatistic, Access::kWrite}},
    {&StatisticsArgs::var,  {kSetSpread, "var",  Shaped::kStatistic, Access::kWrite}},
};
// clang-format on

// A field of the header that is missing above would be ignored.
template <class Args, size_t kRows>
constexpr bool lists_all(const Argument<Args> (&)[kRows]) {
  return kRows * sizeof(const void*) == offsetof(Args, reserved);
}
static_assert(lists_all(kForwardArguments) && lists_all(kBackwardArguments));

}  // namespace axn
