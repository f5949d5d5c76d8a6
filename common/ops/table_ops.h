// What the files that declare ops on tables share.
#ifndef COMMON_OPS_TABLE_OPS_H_
#define COMMON_OPS_TABLE_OPS_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/ops/lazy_table.h"
#include "common/ops/lowering.h"

namespace insitu {

// A call whose first input is a table that can be worked on.
struct TableCall {
  Lowering& lowering;
  const LazyTable& table;
  const Operands& inputs;
  const Attributes& attributes;

  std::string name() const { return attributes.Get<std::string>("name"); }
};

OpDef TableOp(std::string_view name, Expr (*apply)(const TableCall&),
              std::vector<AttributeSpec> attributes = {},
              std::vector<std::string_view> inputs = {"table"});

Expr AsOperand(absl::StatusOr<LazyTable> table);

void DeclareGroupOps(std::vector<OpDef>& ops);

}  // namespace insitu

#endif  // COMMON_OPS_TABLE_OPS_H_
