// Rewrites calls as users write them, with NumPy's promotion, defaults and
// tables, into a Graph of primitives.
#ifndef COMMON_OPS_LOWERING_H_
#define COMMON_OPS_LOWERING_H_

#include <functional>
#include <initializer_list>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "common/ops/levels.h"
#include "common/ops/op_def.h"

namespace insitu {

class LazyTable;
struct PoolDataInfo;

// What a session keeps on the pool, by id.
using PoolDataById = std::map<uint64_t, std::shared_ptr<const PoolDataInfo>>;

// A program's value while it is lowered: an array, or a table.
struct Operand {
  ValueId value = kNone;
  // A Python scalar, which adopts the type of the other operands.
  bool weak = false;
  // A table's boolean column: 0, 1 or NaN, yet fit to be a filter.
  bool boolean_column = false;
  // For a text column of a file: its name, to explain errors.
  std::string text_column;
  std::shared_ptr<const LazyTable> table;
  // For integers that come from an array's shape: the elements, which the plan
  // knows but for those that are kRowCount.
  std::optional<Ints> lengths;
  // For a categorical vector, so that a column made of it is one too.
  LevelsRef levels;
  // kDate or kTimestamp, for a vector that stands for such a column.
  std::optional<ColumnKind> time_kind;

  static constexpr int64_t kRowCount = std::numeric_limits<int64_t>::min();

  // Stands in the place of an optional input that is left out.
  bool omitted() const { return value == kNone && table == nullptr; }
};

// An operand or the error that stopped it being made, so that calls can nest.
using Expr = absl::StatusOr<Operand>;

// Finds the sites behind a `table` op. An empty `sites` means all.
using SourceResolver = std::function<absl::StatusOr<Source>(
    const std::string& dataset, const Strings& sites, const Strings& exclude)>;

class Lowering {
 public:
  // `graph` must outlive this. `parameters` are the values of the graph's, as
  // far as they are known.
  Lowering(Graph& graph, SourceResolver resolver,
           std::vector<std::optional<Tensor>> parameters = {},
           ModelFactory make_model = nullptr)
      : graph_(graph),
        resolver_(std::move(resolver)),
        parameters_(std::move(parameters)),
        make_model_(std::move(make_model)) {}

  // Applies any op of the catalogue.
  absl::StatusOr<Operands> Apply(const OpDef& op, Operands inputs,
                                 const Attributes& attributes);
  Expr Call(std::string_view op, std::initializer_list<Expr> inputs,
            const Attributes& attributes = {});

  // Adds a primitive exactly as given.
  absl::StatusOr<Operands> EmitAll(std::string_view op, const Operands& inputs,
                                   const Attributes& attributes = {});
  Expr Emit(std::string_view op, std::initializer_list<Expr> inputs,
            const Attributes& attributes = {});

  // These add nothing where nothing changes. A weak integer that does not fit
  // `dtype` fails when the graph runs.
  Expr Cast(const Expr& x, DType dtype);
  // `shape` may hold the row axis of `x`.
  Expr Reshape(const Expr& x, Dims shape);

  // Weak scalars.
  Operand Integer(int64_t value);
  Operand Float(double value);

  // `value` must be contiguous.
  Operand Literal(const Tensor& value) { return {graph_.AddLiteral(value)}; }

  // The value of a literal or a parameter, contiguous. Ask only for one that
  // decides a shape or a rule: the graph then holds for that value alone.
  std::optional<Tensor> ValueOf(const Operand& x);
  bool has_read_parameters() const { return has_read_parameters_; }

  // Applies a serialised onnx.ModelProto, as the op `model` does.
  absl::StatusOr<Operands> ApplyModel(std::string onnx, const Operands& inputs);

  // numpy.result_type. Text combines only with text.
  absl::StatusOr<DType> ResultType(const Operands& operands) const;

  // A copy, since the graph grows.
  TensorType type(const Operand& x) const { return graph_.type(x.value); }
  Graph& graph() { return graph_; }
  const SourceResolver& resolver() const { return resolver_; }
  PoolDataById& pool_data() { return pool_data_; }

 private:
  Graph& graph_;
  SourceResolver resolver_;
  std::vector<std::optional<Tensor>> parameters_;
  ModelFactory make_model_;
  PoolDataById pool_data_;
  bool has_read_parameters_ = false;
};

// For the `lower` of an op with one output.
absl::StatusOr<Operands> Single(Expr result);

}  // namespace insitu

#endif  // COMMON_OPS_LOWERING_H_
