// Keeping a RunReport up to date.
#ifndef SERVER_COORDINATOR_RUN_REPORT_H_
#define SERVER_COORDINATOR_RUN_REPORT_H_

#include <string>

#include "insitu/v1/coordinator.pb.h"

namespace insitu {

// These add the entry, in order of name, if there is none.
v1::SiteReport& ReportOfSite(const std::string& name, v1::RunReport& report);
v1::PoolWorkerReport& ReportOfPoolWorker(const std::string& name,
                                         v1::RunReport& report);

void WarnOnce(const std::string& warning, v1::RunReport& report);

// For a job of several parts: adds the part's rounds, bytes and partitions.
void AddTraffic(const v1::RunReport& part, v1::RunReport& total);
// Likewise, raises the numbers of rows to the part's.
void AddRows(const v1::RunReport& part, v1::RunReport& total);

// For a job that starts over. The rounds and bytes did happen; the rest was
// about the old file.
void ForgetRows(v1::RunReport& report);

// Merges it with an entry for the same instruction. The list is bounded.
void AddGpuInstruction(const v1::GpuInstruction& ran, v1::RunReport& report);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_RUN_REPORT_H_
