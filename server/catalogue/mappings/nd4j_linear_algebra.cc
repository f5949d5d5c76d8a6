// ND4J's matrix ops. Leading axes stack matrices.
#include <algorithm>
#include <cmath>
#include <limits>

#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

Expr Transposed(const Call& c, const Expr& x, bool wanted = true) {
  return wanted ? recipes::TransposeMatrices(c.lowering, x) : x;
}

absl::StatusOr<Operands> Factors(const Call& c, std::string_view name,
                                 const Expr& a,
                                 const Attributes& attributes = {}) {
  RETURN_IF_ERROR(a.status());
  ASSIGN_OR_RETURN(const OpDef* op, FindOp(name));
  return c.lowering.Apply(*op, {*a}, attributes);
}

Expr Matmul(Call& c) {
  if (c.Get<double>("beta") != 0 || c.Get<int64_t>("beta") != 0) {
    return PlanError(
        "`beta` must be 0, since there is no earlier result to add");
  }
  Expr product = Transposed(
      c,
      c.Op("matmul", {Transposed(c, c.in[0], c.Get<bool>("transX")),
                      Transposed(c, c.in[1], c.Get<bool>("transY"))}),
      c.Get<bool>("transZ"));
  std::optional<Operand> alpha = c.Number("alpha");
  const auto real = c.Get<double>("alpha");
  if (!alpha || real == 1) return product;
  if (!IsFloat(c.type().dtype) && c.Find<double>("alpha") != nullptr) {
    if (std::trunc(real) != real || std::abs(real) >= 0x1p63)
      return PlanError("for integers, `alpha` must be whole");
    // As an integer, it fails to convert if it does not fit.
    alpha = c.lowering.Integer(static_cast<int64_t>(real));
  }
  return c.Op("multiply", {product, c.lowering.Cast(*alpha, c.type().dtype)});
}

// A row or a column gives a matrix. Anything else gets each axis twice.
Expr Diag(Call& c) {
  const Shape shape = c.type().shape;
  if (RowAxisOf(shape) >= 0) return NeedsWholeRowsError();
  Expr matrix =
      c.Op("diag", {c.lowering.Reshape(c.in[0], {ElementCount(shape)})});
  if (shape.size() < 2 ||
      (shape.size() == 2 && (shape[0] == 1 || shape[1] == 1)))
    return matrix;
  Shape twice = shape;
  twice.insert(twice.end(), shape.begin(), shape.end());
  return c.lowering.Reshape(matrix, twice);
}

Expr DiagPart(Call& c) {
  const Shape shape = c.type().shape;
  const Dims half = Dims(shape).first(shape.size() / 2);
  if (half.empty() || half != Dims(shape).subspan(half.size())) {
    return PlanError(
        "needs a square matrix, or a shape whose two halves are equal, not ",
        ShapeText(shape));
  }
  const int64_t count = ElementCount(half);
  return c.lowering.Reshape(
      c.Op("diag", {c.lowering.Reshape(c.in[0], {count, count})}), half);
}

Expr Trace(Call& c) {
  Shape shape = c.type().shape;
  if (shape.size() < 2)
    return PlanError("needs a matrix, not ", ShapeText(shape));
  const int64_t columns = shape.back();
  shape.pop_back();
  const int64_t rows = shape.back();
  if (IsRowDim(rows) || IsRowDim(columns)) return NeedsWholeRowsError();
  shape.back() *= columns;
  const Expr diagonal = c.Op("slice", {c.lowering.Reshape(c.in[0], shape)},
                             {{"axis", int64_t{-1}},
                              {"stop", std::min(rows, columns) * columns},
                              {"step", columns + 1}});
  return c.Op("sum", {diagonal}, {{"axis", Ints{-1}}});
}

Expr Solve(Call& c) {
  return c.Op("linalg.solve",
              {Transposed(c, c.in[0], c.Get<bool>("useAdjoint")), c.in[1]});
}

Expr SolveTriangle(const Call& c, const Expr& a, const Expr& b, bool lower,
                   bool adjoint) {
  return c.Op("linalg.solve_triangular", {Transposed(c, a, adjoint), b},
              {{"lower", lower != adjoint}});
}

Expr TriangularSolve(Call& c) {
  return SolveTriangle(c, c.in[0], c.in[1], c.Get("isLower", true),
                       c.Get<bool>("useAdjoint"));
}

// Solves (tall' tall + ridge I) x = b.
Expr SolveGram(const Call& c, const Expr& tall, const Operand& ridge,
               const Expr& b) {
  ASSIGN_OR_RETURN(const Operand gram,
                   c.Op("matmul", {Transposed(c, tall), tall}));
  const Expr ridges =
      c.Op("broadcast_to", {ridge},
           {{"shape", Ints{c.lowering.type(gram).shape.back()}}});
  const Expr root =
      c.Op("linalg.cholesky", {c.Op("add", {gram, c.Op("diag", {ridges})})});
  return SolveTriangle(
      c, root, SolveTriangle(c, root, b, /*lower=*/true, /*adjoint=*/false),
      /*lower=*/true, /*adjoint=*/true);
}

// As NumPy does it: singular values within rounding of zero count as zero.
Expr SolveBySvd(const Call& c, const Expr& a, const Expr& b, int64_t longest) {
  ASSIGN_OR_RETURN(const Operands svd,
                   Factors(c, "linalg.svd", a, {{"full_matrices", false}}));
  const double epsilon = c.type().dtype == DType::kFloat32
                             ? std::numeric_limits<float>::epsilon()
                             : std::numeric_limits<double>::epsilon();
  const Expr largest =
      c.Op("slice", {svd[1]}, {{"axis", int64_t{-1}}, {"stop", int64_t{1}}});
  const Expr cutoff =
      c.Op("multiply",
           {largest, c.lowering.Float(epsilon * static_cast<double>(longest))});
  const Expr inverses =
      c.Op("where", {c.Op("less_equal", {svd[1], cutoff}), c.lowering.Float(0),
                     c.Op("reciprocal", {svd[1]})});
  const Expr scaled =
      c.Op("multiply", {Transposed(c, svd[2]),
                        c.Op("expand_dims", {inverses}, {{"axis", Ints{-2}}})});
  return c.Op("matmul", {scaled, c.Op("matmul", {Transposed(c, svd[0]), b})});
}

// The fast way uses the normal equations, so it works on a site's rows. With
// fewer equations than unknowns, both give the solution of least norm.
Expr LeastSquares(Call& c) {
  const TensorType type = c.type();
  if (type.rank() < 2)
    return PlanError("needs a matrix, not ", ShapeText(type.shape));
  const int64_t equations = type.shape[type.rank() - 2];
  const bool is_wide = !IsRowDim(equations) && equations < type.shape.back();
  const Expr a = c.lowering.Cast(c.in[0], DType::kFloat64);
  const Expr b = c.lowering.Cast(c.in[1], DType::kFloat64);
  const Expr tall = Transposed(c, a, is_wide);
  if (c.Get("fastFlag", true)) {
    const Operand ridge = c.Number("l2_factor").value_or(c.lowering.Float(0));
    return is_wide ? c.Op("matmul", {tall, SolveGram(c, tall, ridge, b)})
                   : SolveGram(c, tall, ridge,
                               c.Op("matmul", {Transposed(c, a), b}));
  }
  if (c.Get<double>("l2_factor") != 0 || c.Get<int64_t>("l2_factor") != 0)
    return PlanError("`l2_factor` needs `fastFlag`");
  return SolveBySvd(c, a, b, std::max(equations, type.shape.back()));
}

// s, u and v, where NumPy has u, s and v's transpose.
absl::StatusOr<Operands> Svd(Call& c) {
  const bool has_vectors = c.Get("calcUV", true);
  ASSIGN_OR_RETURN(
      const Operands svd,
      Factors(c, "linalg.svd", c.in[0],
              {{"full_matrices", has_vectors && c.Get<bool>("fullUV")}}));
  if (!has_vectors) return Operands{svd[1]};
  ASSIGN_OR_RETURN(const Operand v, Transposed(c, svd[2]));
  return Operands{svd[1], svd[0], v};
}

// An integer type is the permutation's, and any other the factors'.
absl::StatusOr<Operands> Lu(Call& c) {
  ASSIGN_OR_RETURN(Operands lu, Factors(c, "linalg.lu", c.in[0]));
  const DType dtype = c.TakeDType(DType::kInt32);
  ASSIGN_OR_RETURN(
      lu[0], c.lowering.Cast(lu[0], IsInteger(dtype) ? c.type().dtype : dtype));
  lu[1].weak = true;  // A row that does not fit the type is then an error.
  ASSIGN_OR_RETURN(
      lu[1], c.lowering.Cast(lu[1], IsInteger(dtype) ? dtype : DType::kInt32));
  return lu;
}

void DeclareSolvers(Ops& ops) {
  const Slot adjoint = {"useAdjoint", Kind::kFlag};
  ops.push_back({.name = "solve",
                 .inputs = {{"a"}, {"b"}, {"adjoint", Kind::kUnused}},
                 .flags = {adjoint},
                 .required_inputs = 2,
                 .lower = Solve});
  ops.push_back({.name = "triangular_solve",
                 .inputs = {{"a"},
                            {"b"},
                            {"lower", Kind::kUnused},
                            {"adjoint", Kind::kUnused}},
                 .flags = {{"isLower", Kind::kFlag}, adjoint},
                 .required_inputs = 2,
                 .lower = TriangularSolve});
  ops.push_back({.name = "lstsq",
                 .inputs = {{"a"}, {"b"}},
                 .doubles = {{"l2_factor", Kind::kNumber}},
                 .flags = {{"fastFlag", Kind::kFlag}},
                 .required_inputs = 2,
                 .conversion = Conversion::kFloat,
                 .keeps_type = true,
                 .lower = LeastSquares});
  ops.push_back({.name = "cholesky",
                 .declaration = Descriptor::OP_IMPL,
                 .types = {},
                 .target = "linalg.cholesky"});
  ops.push_back({.name = "matrix_inverse",
                 .declaration = Descriptor::OP_IMPL,
                 .flags = {kInPlace},
                 .types = {},
                 .target = "linalg.inv"});
  // `switchNum` chooses between two of ND4J's algorithms.
  ops.push_back({.name = "svd",
                 .inputs = {kInput,
                            {"s", Kind::kUnused},
                            {"u", Kind::kUnused},
                            {"v", Kind::kUnused}},
                 .integers = {{"fullUV", Kind::kFlag},
                              {"calcUV", Kind::kFlag},
                              {"switchNum", Kind::kUnused}},
                 .flags = {{"full_matrices", Kind::kFlag, "fullUV"},
                           {"computeUv", Kind::kFlag, "calcUV"}},
                 .lower_many = Svd});
  ops.push_back({.name = "qr",
                 .flags = {{"fullMatricies", Kind::kFlag, "complete"}},
                 .outputs = {"outputQ", "outputR"},
                 .target = "linalg.qr"});
  ops.push_back({.name = "lu",
                 .integers = {Unlisted(kDType)},
                 .outputs = {"outputs", "p"},
                 .conversion = Conversion::kFloat,
                 .lower_many = Lu});
}

}  // namespace

void DeclareLinearAlgebra(Ops& ops) {
  DeclareSolvers(ops);
  ops.push_back({.name = "matmul",
                 .inputs = {kInput, {"y"}},
                 .integers = {{"transX", Kind::kFlag},
                              {"transY", Kind::kFlag},
                              {"transZ", Kind::kFlag}},
                 .doubles = {{"alpha", Kind::kNumber}, {"beta", Kind::kNumber}},
                 .flags = {{"transposeX", Kind::kFlag, "transX"},
                           {"transposeY", Kind::kFlag, "transY"},
                           {"transposeZ", Kind::kFlag, "transZ"}},
                 .required_inputs = 2,
                 .conversion = Conversion::kCommon,
                 .lower = Matmul});
  DeclareAlike(ops, {.flags = {kInPlace}},
               {{"diag", {}, Diag},
                {"diag_part", {}, DiagPart},
                {"matrix_determinant", "linalg.det"}});
  ops.push_back({.name = "trace", .keeps_type = true, .lower = Trace});
}

}  // namespace insitu::nd4j
