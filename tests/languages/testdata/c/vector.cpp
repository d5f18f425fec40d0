// Usage: vector DIR. It keeps rows in a std::vector and text in a std::string, as docs/c.md shows.
#include <string>
#include <vector>

#include "check.h"

struct Particle {
	double x[3];
	int64_t id;
};

template <class Container> void *resize(int64_t count, void *context) {
	auto &c = *static_cast<Container *>(context);
	c.resize(count);
	return c.data();
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	int rank;
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	ckpt_store *store;
	OK(ckpt_open(MPI_COMM_WORLD, argv[1], nullptr, &store));
	ckpt_field fields[] = {CKPT_FIELD(Particle, x, ckpt_vector(CKPT_FLOAT64, 3)), CKPT_FIELD(Particle, id, CKPT_INT64)};

	std::vector<Particle> particles(1000 * rank, Particle{{0.1, 0.2, 0.3}, rank});
	std::string title = "a title that is too long for the string's own buffer";
	for (bool saving : {true, false}) {
		void *rows = particles.data();
		char *text = title.data();
		int64_t count = particles.size(), length = title.size();
		std::vector<ckpt_var> vars = {
			ckpt_allocator(ckpt_rows("p", ckpt_struct(sizeof(Particle), fields, 2), &rows, &count), resize<decltype(particles)>, &particles),
			ckpt_allocator(ckpt_text("title", &text, &length), resize<std::string>, &title),
		};
		OK(saving ? ckpt_save(store, 1, vars.data(), 2) : ckpt_restore(store, vars.data(), 2, nullptr));
		if (saving) {
			particles = std::vector<Particle>(7);
			title = "";
		}
	}
	CHECK(particles.size() == 1000u * rank && title == "a title that is too long for the string's own buffer");
	for (const Particle &p : particles)
		CHECK(p.id == rank && p.x[0] == 0.1 && p.x[2] == 0.3);
	OK(ckpt_close(store));
	MPI_Finalize();
}
