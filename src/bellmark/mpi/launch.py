"""What a launcher such as mpiexec or srun tells a process, before MPI is loaded."""

import os

# MPICH and Intel MPI; Open MPI; srun with PMIx, which gives a size only under Slurm's own name.
_VARIABLES = (
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
)


def launched() -> tuple[int, int]:
    """This process's rank, and the number of ranks; 0 and 1 with no launcher."""
    for names in _VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1
