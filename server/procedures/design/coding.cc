#include "server/procedures/design/coding.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "common/base/errors.h"

namespace insitu::procedures {
namespace {

// Some of a term's categorical factors, each with whether all its levels get a
// column, or all but the reference.
using Subterm = std::map<size_t, bool>;

Term FactorsOfKind(const Terms& terms, const Term& term, bool categorical) {
  Term chosen;
  std::ranges::copy_if(term, std::back_inserter(chosen), [&](size_t factor) {
    return terms.factors[factor].is_categorical == categorical;
  });
  return chosen;
}

// Only terms with the same numeric factors can overlap. Those with none come
// first, and within a group the terms with fewer factors.
std::vector<std::vector<Term>> GroupByNumericFactors(const Terms& terms,
                                                     bool intercept) {
  std::map<Term, size_t> positions = {{Term{}, 0}};
  std::vector<std::vector<Term>> groups(1);
  if (intercept) groups[0].emplace_back();
  for (const Term& term : terms.terms) {
    Term numeric = FactorsOfKind(terms, term, /*categorical=*/false);
    std::ranges::sort(numeric);
    const auto [entry, is_new] = positions.try_emplace(numeric, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(term);
  }
  for (std::vector<Term>& group : groups) {
    std::ranges::stable_sort(group, {}, &Term::size);
  }
  return groups;
}

// By size, and then in the order of `factors`.
std::vector<Subterm> SubsetsOf(const Term& factors) {
  std::vector<Subterm> subsets;
  for (size_t size = 0; size <= factors.size(); ++size) {
    std::string is_in(size, 1);
    is_in.resize(factors.size(), 0);
    do {
      Subterm& subset = subsets.emplace_back();
      for (size_t i = 0; i < factors.size(); ++i) {
        if (is_in[i] != 0) subset[factors[i]] = false;
      }
    } while (std::ranges::prev_permutation(is_in).found);
  }
  return subsets;
}

// A subterm, and the same with one more factor less its reference, together
// span what the latter does with all levels of that factor.
bool MergeOnePair(std::vector<Subterm>& subterms) {
  for (auto shorter = subterms.begin(); shorter != subterms.end(); ++shorter) {
    for (auto longer = shorter + 1; longer != subterms.end(); ++longer) {
      if (longer->size() != shorter->size() + 1 ||
          !std::ranges::includes(*longer, *shorter)) {
        continue;
      }
      for (auto& [factor, all_levels] : *longer) {
        all_levels |= !shorter->contains(factor);
      }
      subterms.erase(shorter);
      return true;
    }
  }
  return false;
}

// What one factor gives a subterm, as columns of one part.
absl::StatusOr<std::vector<DesignColumn>> ColumnsOfFactor(const Factor& factor,
                                                          size_t position,
                                                          bool all_levels) {
  std::vector<DesignColumn> columns;
  for (const std::string& name : factor.basis) {
    columns.push_back({name, {{position, name}}});
  }
  if (!factor.is_categorical && factor.basis.empty()) {
    columns.push_back({factor.label, {{position, factor.column}}});
  }
  for (size_t i = 0; i < factor.levels.size(); ++i) {
    if (!all_levels && factor.levels[i] == factor.reference) continue;
    columns.push_back({absl::StrCat(factor.label, all_levels ? "[" : "[T.",
                                    factor.levels[i], "]"),
                       {{position, factor.column, i}}});
  }
  // Without a column, a rare second value would pass for the reference.
  if (columns.empty()) {
    return DataError("`", factor.label,
                     "` has only one level that is declared, or that a site "
                     "may release, so there is nothing to compare; drop it");
  }
  return columns;
}

absl::Status AddColumns(const Terms& terms, const Term& term,
                        const Subterm& subterm,
                        std::vector<DesignColumn>& columns) {
  std::vector<DesignColumn> products(1);
  for (size_t position : term) {
    const Factor& factor = terms.factors[position];
    if (factor.is_categorical && !subterm.contains(position)) continue;
    ASSIGN_OR_RETURN(
        const std::vector<DesignColumn> own,
        ColumnsOfFactor(factor, position,
                        factor.is_categorical && subterm.at(position)));
    if (columns.size() + products.size() * own.size() > kMaxDesignColumns) {
      return PlanError("with `", factor.label, "` the model has more than ",
                       kMaxDesignColumns,
                       " columns; merge levels or drop terms");
    }
    // The leftmost factor's level changes fastest.
    std::vector<DesignColumn> extended;
    for (const DesignColumn& right : own) {
      for (DesignColumn product : products) {
        absl::StrAppend(&product.name, product.parts.empty() ? "" : ":",
                        right.name);
        product.parts.push_back(right.parts[0]);
        extended.push_back(std::move(product));
      }
    }
    products = std::move(extended);
  }
  if (term.empty()) products[0].name = "Intercept";
  std::ranges::move(products, std::back_inserter(columns));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<DesignColumn>> CodeTerms(const Terms& terms,
                                                    bool intercept) {
  std::vector<DesignColumn> columns;
  for (const auto& group : GroupByNumericFactors(terms, intercept)) {
    std::set<Subterm> spanned;
    for (const Term& term : group) {
      std::vector<Subterm> subterms;
      for (Subterm& subset :
           SubsetsOf(FactorsOfKind(terms, term, /*categorical=*/true))) {
        if (!spanned.insert(subset).second) continue;
        subterms.push_back(std::move(subset));
      }
      while (MergeOnePair(subterms)) {
      }
      for (const Subterm& subterm : subterms) {
        RETURN_IF_ERROR(AddColumns(terms, term, subterm, columns));
      }
    }
  }
  std::set<std::string> names;
  for (const DesignColumn& column : columns) {
    if (names.insert(column.name).second) continue;
    return PlanError("two of the model's columns would be called `",
                     column.name, "`; give the data's another name");
  }
  return columns;
}

}  // namespace insitu::procedures
