// Go code holds MPI handles as Fortran integers. The C types differ between MPI libraries, and
// some are special pointer values that crash Go if it finds them on a stack. The standard ABI of
// MPI 5 has the same integers under other names.
#include <mpi.h>

#ifdef MPI_ABI_VERSION
typedef int MPI_Fint;
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#endif
