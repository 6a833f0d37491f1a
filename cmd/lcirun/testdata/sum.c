// Each rank prints the sum of all ranks. Given an argument, rank 1 aborts first.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
	int rank, size, sum;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc > 1 && rank == 1) MPI_Abort(MPI_COMM_WORLD, 17);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("%d/%d=%d\n", rank, size, sum);
	return MPI_Finalize();
}
