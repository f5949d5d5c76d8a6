// Rewrites calls as users write them, with NumPy's promotion, defaults and
// tables, into a Graph of primitives.
#ifndef COMMON_OPS_LOWERING_H_
#define COMMON_OPS_LOWERING_H_

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "common/ops/op_def.h"

namespace insitu {

class LazyTable;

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
};

// An operand or the error that stopped it being made, so that calls can nest.
using Expr = absl::StatusOr<Operand>;

// Finds the sites behind a `table` op. An empty `sites` means all.
using SourceResolver = std::function<absl::StatusOr<Source>(
    const std::string& dataset, const Strings& sites, const Strings& exclude)>;

class Lowering {
 public:
  // `graph` must outlive this.
  Lowering(Graph& graph, SourceResolver resolver)
      : graph_(graph), resolver_(std::move(resolver)) {}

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

  // numpy.result_type. Text combines only with text.
  absl::StatusOr<DType> ResultType(const Operands& operands) const;

  // A copy, since the graph grows.
  TensorType type(const Operand& x) const { return graph_.type(x.value); }
  Graph& graph() { return graph_; }
  const SourceResolver& resolver() const { return resolver_; }

 private:
  Graph& graph_;
  SourceResolver resolver_;
};

// For the `lower` of an op with one output.
absl::StatusOr<Operands> Single(Expr result);

}  // namespace insitu

#endif  // COMMON_OPS_LOWERING_H_
