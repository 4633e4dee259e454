// Runs MPI collectives of several sizes, and checks every element of each result. With an
// argument, it then goes on for ever.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void Require(int holds) {
  if (!holds) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void Exchange(int rank, int ranks, int count) {
  int* sent = malloc(sizeof(int) * count * ranks);
  int* received = malloc(sizeof(int) * count * ranks);
  for (int i = 0; i < count * ranks; ++i) sent[i] = rank + i;

  MPI_Allreduce(sent, received, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) Require(received[i] == ranks * (ranks - 1) / 2 + ranks * i);

  MPI_Alltoall(sent, count, MPI_INT, received, count, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < count * ranks; ++i) {
    Require(received[i] == i / count + rank * count + i % count);
  }
  free(sent);
  free(received);
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int count = 1; count <= 65536; count *= 16) Exchange(rank, ranks, count);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("verified on %d ranks\n", ranks);
  fflush(stdout);
  while (argc > 1) Exchange(rank, ranks, 4096);
  MPI_Finalize();
}
