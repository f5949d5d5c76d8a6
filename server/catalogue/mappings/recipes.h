// Computations that ND4J's and ONNX's ops share, written with our own ops.
#ifndef SERVER_CATALOGUE_MAPPINGS_RECIPES_H_
#define SERVER_CATALOGUE_MAPPINGS_RECIPES_H_

#include <cstdint>
#include <optional>

#include "common/ops/lowering.h"

namespace insitu::recipes {

bool HasUnknownLength(const Lowering& lowering, const Operand& x);

// The elements of an integer array, if the plan knows them. Some may be
// Operand::kRowCount. Gives up on more than `limit`.
std::optional<Ints> KnownIntegers(Lowering& lowering, const Operand& x,
                                  int64_t limit);

// Of a float type.
double LargestFinite(DType dtype);

// 0, 1, ..., count - 1, as int64.
Expr Arange(Lowering& lowering, int64_t count);
Expr Flip(Lowering& lowering, const Expr& x, int64_t axis);
// Swaps the last two axes, if there are two.
Expr TransposeMatrices(Lowering& lowering, const Expr& x);
// The length that a run of axes has as one: the rows, if it holds them.
int64_t MergedLength(Dims shape);

// C's division: integers round towards zero, and give 0 for a divisor of 0.
Expr Quotient(Lowering& lowering, const Expr& x, const Expr& y);
Expr Sigmoid(Lowering& lowering, const Expr& x);
// `x` is a float array, whose type the result keeps.
Expr Softmax(Lowering& lowering, const Operand& x, const Ints& axes,
             bool take_log);

}  // namespace insitu::recipes

#endif  // SERVER_CATALOGUE_MAPPINGS_RECIPES_H_
