#include "server/procedures/clusters/clusters.h"

#include <cmath>

#include "server/procedures/catalogue.h"

namespace insitu::procedures {

Vector ScalesOf(const Vector& variances, bool standardize) {
  Vector scales = variances;
  for (double& scale : scales) {
    scale = standardize && scale > 0 ? std::sqrt(scale) : 1;
  }
  return scales;
}

ResultTable ColumnsTable(const Strings& names, const Vector& mean,
                         const Vector& scales) {
  return ResultTable("columns")
      .Texts("", names)
      .Numbers("mean", Elements(mean))
      .Numbers("scale", Elements(scales));
}

void DeclareClusters(std::vector<ProcedureDef>& procedures) {
  procedures.push_back({.name = "kmeans",
                        .options = {"columns", "init", "k", "max_iter",
                                    "n_init", "seed", "standardize", "tol"},
                        .run = RunKMeans,
                        .takes_matrix = true});
  procedures.push_back({.name = "pca",
                        .options = {"columns", "n_components", "standardize"},
                        .run = RunPca,
                        .takes_matrix = true});
}

}  // namespace insitu::procedures
