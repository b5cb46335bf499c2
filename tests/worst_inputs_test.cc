// The inputs with the largest errors that axnorm_hunt has found. They must stay within the bounds.
#include "harness.h"
#include "support/probe.h"

namespace axn_test {
namespace {

const std::vector<Probe> kWorstInputs = {
    {kY,
     kRows,
     AXN_STANDARD,
     false,
     202,
     {kOutliers, -1462.3053668008636, 0.10027856671582581, 0.9739826349435727, 350.51901072037725,
      0, 51901},
     {kNormal, 0, 1, 0.5, 1000, 0, 1}},
    {kY,
     kColumns,
     AXN_RMS,
     false,
     1663,
     {kNormal, 2.1684983635003278e+08, 29.642883780789795, 0.9576815783297616, -60100.155000481136,
      0, 14076},
     {kNormal, 0, 1, 0.5, 1000, 0, 1}},
    {kDx,
     kRows,
     AXN_STANDARD,
     false,
     1393,
     {kNormal, -0.025981222708858793, 0.23270682064593198, 0.4140999352284564, 12.69651834051167, 7,
      32476},
     {kOutliers, -0.1452019257320568, 1, 0.8735727810308836, 43153.5754382738, 1027, 53987}},
    {kDx,
     kColumns,
     AXN_STANDARD,
     false,
     3122,
     {kUniform, 0.3295085714922016, 0.1853036499083311, 0.3345563998048839, 29.938334278313402, 7,
      49065},
     {kTwoValues, 0.6999994965313824, 1.4945473441116484, 0, 10000.002115247118, 1497, 39180}},
    {kDgamma,
     kRows,
     AXN_STANDARD,
     false,
     1616,
     {kOutliers, 1.6633264904880843e-30, 4.419377202926652e-30, 0, 12928.030154850125, 935, 49381},
     {kNoisySpike, 0.6999995272643575, 1, 1, 9032.503819476759, 0, 43976}},
    {kDgamma,
     kColumns,
     AXN_STANDARD,
     false,
     1215,
     {kStep, 2.0934180306843168e+30, 9.993867181044428e+29, 0.5058939690469781, 31.19817229244837,
      1024, 48990},
     {kOutliers, -0.39612356364515255, 1, 1, -1000, 0, 35811}},
    {kDbeta,
     kRows,
     AXN_STANDARD,
     false,
     1033,
     {kConstant, 14.307712930794619, 0.018115258157420534, 0.19991865145794294, 29.71157057455964,
      331, 41392},
     {kNoisySpike, 2.2083371633628452, 1.9098296917086515, 0.27184987263286003, -1108.1347974974233,
      0, 33336}},
    {kDbeta,
     kColumns,
     AXN_RMS,
     true,
     677,
     {kRamp, 132188.7879109846, 65.29741195106988, 0.12305578875015731, 14976.981112735912, 127,
      32250},
     {kOneOutlier, 48.559198049807016, 0.33082466423632373, 0.787664920018354, 30.392333502357538,
      291, 21138}},
};

TEST_CASE("the worst known inputs are within the bounds", "[worst]") {
  for (const Probe& probe : kWorstInputs) {
    INFO(probe);
    CHECK(error_in_units(probe) <= allowed_units(probe.output));
  }
}

}  // namespace
}  // namespace axn_test
