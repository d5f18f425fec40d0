#!/bin/bash
# Usage: mpirun.sh MPIRUN-ARGUMENT...
#
# Runs $MPIRUN (default mpirun), set up for many short jobs on a small machine.
# Variables that are already set keep their values.
set -eu

defaults=(
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

	# More ranks than cores.
	OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
	OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
	OMPI_MCA_mpi_yield_when_idle=1

	# No search for fabrics, accelerators or displays.
	OMPI_MCA_pml=ob1 'OMPI_MCA_btl=self,vader' 'OMPI_MCA_osc=^ucx' 'OMPI_MCA_coll=^ucc,hcoll,cuda'
	OMPI_MCA_accelerator=null 'UCX_TLS=sysv,self'
	HWLOC_PLUGINS_PATH=/dev/null 'HWLOC_COMPONENTS=-gl,-opencl,-pci,-linuxio,-x86'

	# Containers seldom let one process read another's memory.
	OMPI_MCA_btl_vader_single_copy_mechanism=none 'OMPI_MCA_smsc=^cma,knem,xpmem'

	# No pause between SIGTERM and SIGKILL when a job fails.
	OMPI_MCA_odls_base_sigkill_timeout=0
)
for setting in "${defaults[@]}"; do
	[[ -v ${setting%%=*} ]] || export "${setting?}"
done
exec "${MPIRUN:-mpirun}" "$@"
