/* SPDX-License-Identifier: BSD-3-Clause */

/* lwckv_fio.so: an ioengine whose files are stores. Only this file sees fio's headers. */

#include "config-host.h"

#include "fio.h"
#include "optgroup.h"

#include "db/host.h"
#include "lwckv/lwckv.h"
#include "volume.h"

struct engine_options {
	/* fio keeps its job here. */
	void *job;
	struct host_options host;
	unsigned int block_bytes;
};

#define OPTION(option, kind, field, text) \
	.name = (option), .lname = (option), .type = (kind), .help = (text), \
	.off1 = offsetof(struct engine_options, field), .category = FIO_OPT_C_ENGINE, \
	.group = FIO_OPT_G_INVALID

static struct fio_option g_options[] = {
	{OPTION("spdk_json_conf", FIO_OPT_STR_STORE, host.json_conf,
		"The SPDK configuration that creates or opens the stores")},
	{OPTION("spdk_core_mask", FIO_OPT_STR_STORE, host.core_mask, "SPDK's reactors"),
	 .def = "[0]"},
	{OPTION("spdk_mem", FIO_OPT_INT, host.memory_mb, "SPDK's memory in MiB"), .def = "512"},
	{OPTION("spdk_hugepages", FIO_OPT_BOOL, host.hugepages, "Use hugepages and PCI devices"),
	 .def = "0"},
	{OPTION("lwckv_block_size", FIO_OPT_INT, block_bytes, "The bytes of each record's value"),
	 .def = "4096", .minval = 1, .maxval = LWCKV_VALUE_BYTES_MAX},
	{},
};

struct engine {
	struct queue *queue;
	/* What the last getevents found. */
	struct request *events[];
};

static int
engine_fail(struct thread_data *td, const char *subject, const char *cause)
{
	log_err("lwckv: %s: %s\n", subject, cause);
	td_verror(td, EINVAL, "lwckv");
	return 1;
}

/* The file's volume is open from here until the file is closed. */
static int
engine_open_file(struct thread_data *td, struct fio_file *file)
{
	const struct engine_options *options = td->eo;
	struct volume *volume = malloc(sizeof(*volume));

	if (volume == NULL) {
		return engine_fail(td, file->file_name, "out of memory");
	}
	*volume = (struct volume){file->file_name, options->block_bytes};
	if (!volume_open(volume)) {
		engine_fail(td, file->file_name, volume->cause);
		free(volume);
		return 1;
	}
	file->engine_data = volume;
	return 0;
}

static int
engine_close_file(struct thread_data *td, struct fio_file *file)
{
	const struct engine *engine = td->io_ops_data;

	if (file->engine_data == NULL) {
		return 0;
	}
	/* After an error, fio closes files that still have requests in flight. */
	if (engine != NULL) {
		queue_drain(engine->queue);
	}
	volume_close(file->engine_data);
	free(file->engine_data);
	file->engine_data = NULL;
	return 0;
}

static void
engine_close_at_exit(void)
{
	atexit(host_stop);
}

/* With create_serialize=0, fio calls init before setup. So either may be the first to need SPDK. */
static int
engine_start_host(struct thread_data *td)
{
	const struct engine_options *options = td->eo;
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct host_options host = options->host;

	if (!td->o.use_thread) {
		return engine_fail(td, td->o.name, "the jobs share one SPDK, so set thread=1");
	}
	if (options->host.json_conf == NULL) {
		return engine_fail(td, td->o.name, "spdk_json_conf is missing");
	}
	host.prints = true;
	if (host_start(&host) != 0) {
		return engine_fail(td, td->o.name, host_cause());
	}
	pthread_once(&once, engine_close_at_exit);
	return 0;
}

static int
engine_setup(struct thread_data *td)
{
	if (engine_start_host(td) != 0) {
		return 1;
	}
	for (unsigned int i = 0; i < td->o.nr_files; i++) {
		struct fio_file *file = td->files[i];

		if (engine_open_file(td, file) != 0) {
			return 1;
		}

		const struct volume *volume = file->engine_data;

		/* Blocks take room only once written, so the job may ask for any size. */
		file->real_file_size =
			td->o.size > 0 ? td->o.size / td->o.nr_files : volume->size_bytes;
		file->real_file_size += td->o.size > 0 ? get_start_offset(td, file) : 0;
		fio_file_set_size_known(file);
		engine_close_file(td, file);
	}
	return 0;
}

static int
engine_init(struct thread_data *td)
{
	if (engine_start_host(td) != 0) {
		return 1;
	}

	struct engine *engine = calloc(1, sizeof(*engine) + td->o.iodepth * sizeof(void *));

	if (engine == NULL || (engine->queue = queue_create(td->o.iodepth)) == NULL) {
		free(engine);
		return engine_fail(td, td->o.name, "out of memory");
	}
	td->io_ops_data = engine;
	return 0;
}

static void
engine_cleanup(struct thread_data *td)
{
	struct engine *engine = td->io_ops_data;

	if (engine != NULL) {
		queue_free(engine->queue);
		free(engine);
		td->io_ops_data = NULL;
	}
}

static int
engine_io_u_init(struct thread_data *td, struct io_u *io)
{
	io->engine_data = calloc(1, sizeof(struct request));
	return io->engine_data == NULL;
}

static void
engine_io_u_free(struct thread_data *td, struct io_u *io)
{
	free(io->engine_data);
	io->engine_data = NULL;
}

static enum fio_q_status
engine_queue(struct thread_data *td, struct io_u *io)
{
	const struct engine *engine = td->io_ops_data;
	struct request *request = io->engine_data;
	struct volume *volume = io->file->engine_data;
	bool syncs = !ddir_rw(io->ddir);

	fio_ro_check(td, io);
	request->type = syncs			 ? REQUEST_SYNC
			: io->ddir == DDIR_READ	 ? REQUEST_READ
			: io->ddir == DDIR_WRITE ? REQUEST_WRITE
						 : REQUEST_TRIM;
	request->volume = volume;
	request->offset_bytes = syncs ? 0 : io->offset;
	request->size_bytes = syncs ? 0 : io->xfer_buflen;
	request->data = io->xfer_buf;
	request->owner = io;
	if (request->offset_bytes % volume->block_bytes != 0 ||
	    request->size_bytes % volume->block_bytes != 0 ||
	    (!syncs && request->size_bytes == 0)) {
		log_err("lwckv: %s: sizes and offsets must be multiples of lwckv_block_size, %u\n",
			volume->name, volume->block_bytes);
		io->error = EINVAL;
		return FIO_Q_COMPLETED;
	}
	queue_submit(engine->queue, request);
	return FIO_Q_QUEUED;
}

static int
engine_getevents(struct thread_data *td, unsigned int least, unsigned int most,
		 const struct timespec *timeout)
{
	struct engine *engine = td->io_ops_data;
	struct timespec start = {};
	size_t count = 0;

	most = min(most, td->o.iodepth);
	if (timeout != NULL) {
		fio_gettime(&start, NULL);
	}
	for (;;) {
		count += queue_reap(engine->queue, engine->events + count, most - count);
		if (count >= least ||
		    (timeout != NULL && ntime_since_now(&start) >= timeout->tv_sec * 1000000000ULL +
									   timeout->tv_nsec)) {
			return (int)count;
		}
		/* The reactor may be waiting for this core. */
		sched_yield();
	}
}

static struct io_u *
engine_event(struct thread_data *td, int index)
{
	const struct engine *engine = td->io_ops_data;
	const struct request *request = engine->events[index];
	struct io_u *io = request->owner;

	io->error = request->error;
	if (request->error != 0 && td->error == 0) {
		log_err("lwckv: %s: %s\n", io->file->file_name, request->cause);
	}
	return io;
}

/* fio's own would remove a file that has the store's name. */
static int
engine_leave_file(struct thread_data *td, struct fio_file *file)
{
	return 0;
}

/* fio finds it by this name. */
struct ioengine_ops ioengine = {
	.name = "lwckv",
	.version = FIO_IOOPS_VERSION,
	.flags = FIO_DISKLESSIO | FIO_NODISKUTIL | FIO_NOEXTEND | FIO_NO_OFFLOAD,
	.setup = engine_setup,
	.init = engine_init,
	.cleanup = engine_cleanup,
	.open_file = engine_open_file,
	.close_file = engine_close_file,
	.invalidate = engine_leave_file,
	.unlink_file = engine_leave_file,
	.io_u_init = engine_io_u_init,
	.io_u_free = engine_io_u_free,
	.queue = engine_queue,
	.getevents = engine_getevents,
	.event = engine_event,
	.options = g_options,
	.option_struct_size = sizeof(struct engine_options),
};
