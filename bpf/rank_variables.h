/* The variables in which launchers give a rank, the innermost launcher's first. Compiled for both.
 */
#pragma once

/* clang-format off */
#define RANK_VARIABLE_ROWS(ROW) \
    ROW(RANK, "RANK") ROW(OPEN_MPI, "OMPI_COMM_WORLD_RANK") ROW(PMI, "PMI_RANK") \
    ROW(PMIX, "PMIX_RANK") ROW(SLURM, "SLURM_PROCID") ROW(LOCAL_RANK, "LOCAL_RANK")
/* clang-format on */

#define RANK_VARIABLE_ID(id, name) VARIABLE_##id,
enum rank_variable { RANK_VARIABLE_ROWS(RANK_VARIABLE_ID) RANK_VARIABLES };
