#include "server/procedures/design/design.h"

#include <array>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "server/procedures/design/coding.h"
#include "server/procedures/design/terms.h"

namespace insitu::procedures {
namespace {

class MatrixBuilder {
 public:
  MatrixBuilder(Lazy rows, const std::vector<Factor>& factors)
      : rows_(rows),
        no_columns_(Call("table.select", {rows}, {{"columns", Strings{}}})),
        factors_(factors),
        codes_(factors.size()) {}

  Lazy Build(const std::vector<DesignColumn>& columns) {
    std::vector<Lazy> blocks;
    // Neighbouring columns of a file are read, and cached, as one matrix.
    Strings plain;
    for (const DesignColumn& column : columns) {
      if (IsPlain(column)) {
        plain.push_back(column.name);
        continue;
      }
      if (!plain.empty()) {
        blocks.push_back(MatrixOf(rows_, std::exchange(plain, {})));
      }
      // Naming it in a table of its own replaces none of the data's columns.
      blocks.push_back(
          MatrixOf(WithColumn(no_columns_, column.name, Product(column)),
                   {column.name}));
    }
    if (!plain.empty()) blocks.push_back(MatrixOf(rows_, plain));
    if (blocks.size() == 1) return blocks[0];
    return Call("concatenate", blocks, {{"axis", int64_t{1}}});
  }

 private:
  static bool IsPlain(const DesignColumn& column) {
    return column.parts.size() == 1 && !column.parts[0].level &&
           column.parts[0].column == column.name;
  }

  // Each row's position among a categorical factor's levels.
  Lazy CodesOf(size_t position) {
    const Factor& factor = factors_[position];
    std::optional<Lazy>& codes = codes_[position];
    if (!codes) {
      codes = Call("table.codes", {rows_},
                   {{"name", factor.column}, {"levels", factor.levels}});
    }
    return *codes;
  }

  Lazy ValuesOf(const ColumnPart& part) {
    if (!part.level) return ColumnOf(rows_, part.column);
    const Lazy level = WeakScalar(rows_, static_cast<double>(*part.level));
    return Call("astype", {Call("equal", {CodesOf(part.factor), level})},
                {{"dtype", DType::kFloat64}});
  }

  Lazy Product(const DesignColumn& column) {
    if (column.parts.empty()) return Literal(rows_, Tensor::Scalar(1.0));
    Lazy product = ValuesOf(column.parts[0]);
    // A refusal cannot name a value that has two names, so make another.
    if (column.parts.size() == 1 && !column.parts[0].level) {
      return product * 1.0;
    }
    for (size_t i = 1; i < column.parts.size(); ++i) {
      product = product * ValuesOf(column.parts[i]);
    }
    return product;
  }

  const Lazy rows_;
  const Lazy no_columns_;
  const std::vector<Factor>& factors_;
  std::vector<std::optional<Lazy>> codes_;
};

// docs/formulas.md describes it.
ResultTable CodingTable(const std::vector<Factor>& factors,
                        const std::vector<DesignColumn>& columns) {
  std::array<Strings, 5> cells;
  auto add = [&](const std::array<std::string, 5>& row) {
    for (size_t i = 0; i < row.size(); ++i) cells[i].push_back(row[i]);
  };
  for (const DesignColumn& column : columns) {
    if (column.parts.empty()) add({"intercept", column.name});
    for (const ColumnPart& part : column.parts) {
      const Factor& factor = factors[part.factor];
      add({part.level ? "indicator" : "number", column.name,
           factor.basis.empty() ? factor.label : part.column, part.column,
           part.level ? factor.levels[*part.level] : ""});
    }
  }
  for (const Factor& factor : factors) {
    for (const std::string& level : factor.levels) {
      add({"level", "", factor.label, factor.column, level});
    }
  }
  ResultTable table("design");
  table.Texts("kind", cells[0])
      .Texts("term", cells[1])
      .Texts("factor", cells[2])
      .Texts("column", cells[3])
      .Texts("level", cells[4]);
  return table;
}

}  // namespace

absl::StatusOr<Design> BuildDesign(ProcedureCall& call,
                                   const Strings& also_needed,
                                   Intercept intercept) {
  const bool is_absorbed = intercept == Intercept::kAbsorbed;
  ASSIGN_OR_RETURN(const bool asks_for_intercept,
                   call.options()["intercept"].Flag(true));
  ASSIGN_OR_RETURN(Terms terms, ReadTerms(call));

  Design design;
  design.has_intercept = asks_for_intercept && !is_absorbed;
  if (terms.terms.empty() && !design.has_intercept) {
    return PlanError("the model needs at least one term");
  }
  std::set<std::string> needed(also_needed.begin(), also_needed.end());
  for (const std::string& name : needed) {
    RETURN_IF_ERROR(call.input().Find(name).status());
  }
  for (const Factor& factor : terms.factors) {
    if (factor.basis.empty()) needed.insert(factor.column);
    needed.insert(factor.basis.begin(), factor.basis.end());
  }
  const Lazy input = call.input().value;
  design.rows = needed.empty()
                    ? input
                    : CompleteRows(input, {needed.begin(), needed.end()});
  design.input_rows = Call("table.count", {input});

  RETURN_IF_ERROR(ResolveLevels(call, design.rows, terms.factors));
  ASSIGN_OR_RETURN(std::vector<DesignColumn> columns,
                   CodeTerms(terms, asks_for_intercept || is_absorbed));
  if (is_absorbed) columns.erase(columns.begin());
  for (const DesignColumn& column : columns) {
    design.names.push_back(column.name);
  }
  MatrixBuilder builder(design.rows, terms.factors);
  design.matrix = builder.Build(columns);
  if (design.has_intercept && columns.size() > 1) {
    design.without_intercept =
        builder.Build({columns.begin() + 1, columns.end()});
  }
  design.coding = CodingTable(terms.factors, columns);
  return design;
}

}  // namespace insitu::procedures
