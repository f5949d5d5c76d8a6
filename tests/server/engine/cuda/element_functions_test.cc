// The expected values are those of NumPy 2.4.6 on x86-64.

#include "server/engine/cuda/element_functions.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace insitu::device::cuda {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Results = std::map<std::string, std::vector<double>>;

// All inputs are exact in float32, so one table serves both types.
constexpr double kInputs[] = {
    -kInf, -2.5, -1, -0.5, -0.0, 0, 9.313225746154785e-10, 1, 1.5, kInf, kNan};

Results UnaryResults() {
  return {
      {"negative",
       {kInf, 2.5, 1, 0.5, 0, -0.0, -9.313225746154785e-10, -1, -1.5, -kInf,
        kNan}},
      {"absolute",
       {kInf, 2.5, 1, 0.5, 0, 0, 9.313225746154785e-10, 1, 1.5, kInf, kNan}},
      {"sign", {-1, -1, -1, -1, 0, 0, 1, 1, 1, 1, kNan}},
      {"square",
       {kInf, 6.25, 1, 0.25, 0, 0, 8.673617379884035e-19, 1, 2.25, kInf, kNan}},
      {"reciprocal",
       {-0.0, -0.4, -1, -2, -kInf, kInf, 1073741824.0, 1, 0.6666666666666666, 0,
        kNan}},
      {"sqrt",
       {kNan, kNan, kNan, kNan, -0.0, 0, 3.0517578125e-05, 1, 1.224744871391589,
        kInf, kNan}},
      {"cbrt",
       {-kInf, -1.3572088082974532, -1, -0.7937005259840998, -0.0, 0,
        0.0009765624999999999, 1, 1.1447142425533317, kInf, kNan}},
      {"exp",
       {0, 0.0820849986238988, 0.36787944117144233, 0.6065306597126334, 1, 1,
        1.0000000009313226, 2.718281828459045, 4.4816890703380645, kInf, kNan}},
      {"exp2",
       {0, 0.1767766952966369, 0.5, 0.7071067811865476, 1, 1,
        1.0000000006455436, 2, 2.8284271247461903, kInf, kNan}},
      {"expm1",
       {-1, -0.9179150013761013, -0.6321205588285577, -0.3934693402873666, -0.0,
        0, 9.313225750491594e-10, 1.718281828459045, 3.481689070338065, kInf,
        kNan}},
      {"log",
       {kNan, kNan, kNan, kNan, -kInf, -kInf, -20.79441541679836, 0,
        0.4054651081081644, kInf, kNan}},
      {"log2",
       {kNan, kNan, kNan, kNan, -kInf, -kInf, -30, 0, 0.5849625007211562, kInf,
        kNan}},
      {"log10",
       {kNan, kNan, kNan, kNan, -kInf, -kInf, -9.030899869919436, 0,
        0.17609125905568124, kInf, kNan}},
      {"log1p",
       {kNan, kNan, -kInf, -0.6931471805599453, -0.0, 0, 9.313225741817976e-10,
        0.6931471805599453, 0.9162907318741551, kInf, kNan}},
      {"sin",
       {kNan, -0.5984721441039565, -0.8414709848078965, -0.479425538604203,
        -0.0, 0, 9.313225746154785e-10, 0.8414709848078965, 0.9974949866040544,
        kNan, kNan}},
      {"cos",
       {kNan, -0.8011436155469337, 0.5403023058681398, 0.8775825618903728, 1, 1,
        1, 0.5403023058681398, 0.0707372016677029, kNan, kNan}},
      {"tan",
       {kNan, 0.7470222972386603, -1.5574077246549023, -0.5463024898437905,
        -0.0, 0, 9.313225746154785e-10, 1.5574077246549023, 14.101419947171719,
        kNan, kNan}},
      {"arcsin",
       {kNan, kNan, -1.5707963267948966, -0.5235987755982989, -0.0, 0,
        9.313225746154785e-10, 1.5707963267948966, kNan, kNan, kNan}},
      {"arccos",
       {kNan, kNan, 3.141592653589793, 2.0943951023931957, 1.5707963267948966,
        1.5707963267948966, 1.570796325863574, 0, kNan, kNan, kNan}},
      {"arctan",
       {-1.5707963267948966, -1.1902899496825317, -0.7853981633974483,
        -0.4636476090008061, -0.0, 0, 9.313225746154785e-10, 0.7853981633974483,
        0.982793723247329, 1.5707963267948966, kNan}},
      {"sinh",
       {-kInf, -6.0502044810397875, -1.1752011936438014, -0.5210953054937474,
        -0.0, 0, 9.313225746154785e-10, 1.1752011936438014, 2.1292794550948173,
        kInf, kNan}},
      {"cosh",
       {kInf, 6.132289479663686, 1.5430806348152437, 1.1276259652063807, 1, 1,
        1, 1.5430806348152437, 2.352409615243247, kInf, kNan}},
      {"tanh",
       {-1, -0.9866142981514303, -0.7615941559557649, -0.46211715726000974,
        -0.0, 0, 9.313225746154785e-10, 0.7615941559557649, 0.9051482536448665,
        1, kNan}},
      {"arcsinh",
       {-kInf, -1.6472311463710958, -0.881373587019543, -0.48121182505960347,
        -0.0, 0, 9.313225746154785e-10, 0.881373587019543, 1.1947632172871094,
        kInf, kNan}},
      {"arccosh",
       {kNan, kNan, kNan, kNan, kNan, kNan, kNan, 0, 0.9624236501192069, kInf,
        kNan}},
      {"arctanh",
       {kNan, kNan, -kInf, -0.5493061443340548, -0.0, 0, 9.313225746154785e-10,
        kInf, kNan, kNan, kNan}},
      {"floor", {-kInf, -3, -1, -1, -0.0, 0, 0, 1, 1, kInf, kNan}},
      {"ceil", {-kInf, -2, -1, -0.0, -0.0, 0, 1, 1, 2, kInf, kNan}},
      {"trunc", {-kInf, -2, -1, -0.0, -0.0, 0, 0, 1, 1, kInf, kNan}},
      {"rint", {-kInf, -2, -1, -0.0, -0.0, 0, 0, 1, 2, kInf, kNan}},
      {"isnan", {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}},
      {"isinf", {1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0}},
      {"isfinite", {0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0}},
      {"logical_not", {0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0}},
  };
}

constexpr double kLeft[] = {7,    -7, 7,  -4,   0.5,   -1.5, 1,
                            -0.0, 0,  -1, kInf, -kInf, 1,    kNan};
constexpr double kRight[] = {2, 2,  -2,   2,    0.5,   0.25, 0,
                             3, -3, kInf, kInf, -kInf, kNan, 0};

Results BinaryResults() {
  return {
      {"add",
       {9, -5, 5, -2, 1, -1.25, 1, 3, -3, kInf, kInf, -kInf, kNan, kNan}},
      {"subtract",
       {5, -9, 9, -6, 0, -1.75, 1, -3, 3, -kInf, kNan, kNan, kNan, kNan}},
      {"multiply",
       {14, -14, -14, -8, 0.25, -0.375, 0, -0.0, -0.0, -kInf, kInf, kInf, kNan,
        kNan}},
      {"divide",
       {3.5, -3.5, -3.5, -2, 1, -6, kInf, -0.0, -0.0, -0.0, kNan, kNan, kNan,
        kNan}},
      {"power",
       {49, 49, 0.02040816326530612, 16, 0.7071067811865476, kNan, 1, -0.0,
        kInf, 1, kInf, 0, 1, 1}},
      {"floor_divide",
       {3, -4, -4, -2, 1, -6, kInf, -0.0, -0.0, -1, kNan, kNan, kNan, kNan}},
      {"remainder",
       {1, 1, -1, 0, 0, 0, kNan, 0, -0.0, kInf, kNan, kNan, kNan, kNan}},
      {"fmod",
       {1, -1, 1, -0.0, 0, -0.0, kNan, -0.0, 0, -1, kNan, kNan, kNan, kNan}},
      {"maximum",
       {7, 2, 7, 2, 0.5, 0.25, 1, 3, 0, kInf, kInf, -kInf, kNan, kNan}},
      {"minimum",
       {2, -7, -2, -4, 0.5, -1.5, 0, -0.0, -3, -1, kInf, -kInf, kNan, kNan}},
      {"fmax", {7, 2, 7, 2, 0.5, 0.25, 1, 3, 0, kInf, kInf, -kInf, 1, 0}},
      {"fmin", {2, -7, -2, -4, 0.5, -1.5, 0, -0.0, -3, -1, kInf, -kInf, 1, 0}},
      {"arctan2",
       {1.2924966677897853, -1.2924966677897853, 1.849095985800008,
        -1.1071487177940904, 0.7853981633974483, -1.4056476493802699,
        1.5707963267948966, -0.0, 3.141592653589793, -0.0, 0.7853981633974483,
        -2.356194490192345, kNan, kNan}},
      {"hypot",
       {7.280109889280518, 7.280109889280518, 7.280109889280518,
        4.47213595499958, 0.7071067811865476, 1.5206906325745548, 1, 3, 3, kInf,
        kInf, kInf, kNan, kNan}},
      {"logaddexp",
       {7.006715348489118, 2.000123402189723, 7.000123402189724,
        2.0024756851377306, 1.1931471805599454, 0.41022415043808724,
        1.3132616875182228, 3.048587351573742, 0.04858735157374206, kInf, kInf,
        -kInf, kNan, kNan}},
      {"copysign",
       {7, 7, -7, 4, 0.5, 1.5, 1, 0, -0.0, 1, kInf, -kInf, 1, kNan}},
      {"equal", {0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0}},
      {"not_equal", {1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 0, 1, 1}},
      {"less", {0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0, 0}},
      {"less_equal", {0, 1, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 0, 0}},
      {"greater", {1, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0}},
      {"greater_equal", {1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1, 0, 0}},
      {"logical_and", {1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 0}},
      {"logical_or", {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}},
      {"logical_xor", {0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 1}},
  };
}

// Compares to within two roundings of T, and exactly where `numpy` is NaN,
// infinite or a zero of either sign.
template <typename T>
void ExpectLikeNumPy(double actual, double numpy) {
  if (std::isnan(numpy)) {
    EXPECT_TRUE(std::isnan(actual)) << actual;
  } else if (numpy == 0 || std::isinf(numpy)) {
    EXPECT_EQ(actual, numpy);
    EXPECT_EQ(std::signbit(actual), std::signbit(numpy));
  } else {
    EXPECT_NEAR(actual, numpy,
                2 * std::numeric_limits<T>::epsilon() * std::fabs(numpy));
  }
}

// Applies each named function that takes as many arguments as there are arrays.
template <typename T, typename... Functions, size_t kCount, typename... Doubles>
Results ApplyAll(FunctionList<Functions...>,
                 const Doubles (&... arguments)[kCount]) {
  Results results;
  const auto apply = [&]<typename Function>(Function function) {
    if constexpr (requires { function(static_cast<T>(arguments[0])...); }) {
      for (size_t i = 0; i < kCount; ++i) {
        results[Function::kName].push_back(
            function(static_cast<T>(arguments[i])...));
      }
    }
  };
  (apply(Functions()), ...);
  return results;
}

template <typename T>
void ExpectLikeNumPy(const Results& actual, const Results& numpy) {
  EXPECT_EQ(actual.size(), numpy.size());
  for (const auto& [name, expected] : numpy) {
    ASSERT_TRUE(actual.contains(name)) << name;
    ASSERT_EQ(actual.at(name).size(), expected.size()) << name;
    for (size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(name + " of input " + std::to_string(i));
      ExpectLikeNumPy<T>(actual.at(name)[i], expected[i]);
    }
  }
}

template <typename T>
class ElementFunctionsTest : public testing::Test {};
using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(ElementFunctionsTest, FloatTypes);

TYPED_TEST(ElementFunctionsTest, EveryUnaryFunctionMatchesNumPy) {
  ExpectLikeNumPy<TypeParam>(ApplyAll<TypeParam>(NamedFunctions(), kInputs),
                             UnaryResults());
}

TYPED_TEST(ElementFunctionsTest, EveryBinaryFunctionMatchesNumPy) {
  ExpectLikeNumPy<TypeParam>(
      ApplyAll<TypeParam>(NamedFunctions(), kLeft, kRight), BinaryResults());
}

TYPED_TEST(ElementFunctionsTest, FloorDivideIgnoresAQuotientThatRoundsUp) {
  EXPECT_EQ(FloorDivide()(TypeParam{1}, static_cast<TypeParam>(0.1)), 9);
}

TYPED_TEST(ElementFunctionsTest, RemainderOfATinyNegativeRoundsToTheDivisor) {
  EXPECT_EQ(Remainder()(static_cast<TypeParam>(-1e-20), TypeParam{1}), 1);
}

TYPED_TEST(ElementFunctionsTest, LogAddExpDoesNotOverflow) {
  ExpectLikeNumPy<TypeParam>(LogAddExp()(TypeParam{1000}, TypeParam{1000}),
                             1000.6931471805599);
  EXPECT_EQ(LogAddExp()(TypeParam{-1000}, TypeParam{0}), 0);
}

TYPED_TEST(ElementFunctionsTest, HypotIsInfiniteOnlyWhenItMustBe) {
  using Limits = std::numeric_limits<TypeParam>;
  EXPECT_EQ(Hypot()(Limits::max(), TypeParam{0}), Limits::max());
  EXPECT_EQ(Hypot()(Limits::quiet_NaN(), -Limits::infinity()), kInf);
}

TYPED_TEST(ElementFunctionsTest, WhereIgnoresTheBranchNotTaken) {
  const TypeParam nan = std::numeric_limits<TypeParam>::quiet_NaN();
  EXPECT_EQ(Where()(true, TypeParam{2}, nan), 2);
  EXPECT_EQ(Where()(false, nan, TypeParam{3}), 3);
}

TEST(FloorDivideTest, QuotientJustUnderAnIntegerIsThatInteger) {
  EXPECT_EQ(FloorDivide()(2.1, 0.7), 3);
}

TEST(BoolFunctionsTest, OnlyComparisonsAndLogicTakeBools) {
  constexpr double kFirst[] = {0, 0, 1, 1};
  constexpr double kSecond[] = {0, 1, 0, 1};
  const Results numpy = {
      {"equal", {1, 0, 0, 1}},       {"not_equal", {0, 1, 1, 0}},
      {"less", {0, 1, 0, 0}},        {"less_equal", {1, 1, 0, 1}},
      {"greater", {0, 0, 1, 0}},     {"greater_equal", {1, 0, 1, 1}},
      {"logical_and", {0, 0, 0, 1}}, {"logical_or", {0, 1, 1, 1}},
      {"logical_xor", {0, 1, 1, 0}}};
  EXPECT_EQ(ApplyAll<bool>(NamedFunctions(), kFirst, kSecond), numpy);
  EXPECT_EQ(ApplyAll<bool>(NamedFunctions(), kSecond),
            (Results{{"logical_not", {1, 0, 1, 0}}}));
}

TEST(CastTest, OnlyZerosAreFalse) {
  EXPECT_FALSE(CastTo<bool>()(-0.0));
  EXPECT_TRUE(CastTo<bool>()(kNan));
  EXPECT_TRUE(CastTo<bool>()(std::numeric_limits<double>::denorm_min()));
  EXPECT_EQ(CastTo<double>()(true), 1);
}

TEST(CastTest, NarrowingRoundsToEvenOverflowsAndUnderflows) {
  EXPECT_EQ(CastTo<float>()(16777217.0), 16777216.0f);
  EXPECT_EQ(CastTo<float>()(1e300), kInf);
  ExpectLikeNumPy<float>(CastTo<float>()(-1e-300), -0.0);
}

}  // namespace
}  // namespace insitu::device::cuda
