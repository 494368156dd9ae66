/* SPDX-License-Identifier: BSD-3-Clause */

/* Starts SPDK as a guest: it prints nothing, takes no signal, and keeps to the program's cores. */

#include "db/calls.h"

#include "spdk/file.h"
#include "spdk/init.h"
#include "spdk/json.h"
#include "spdk/log.h"
#include "spdk/string.h"
#include "spdk/util.h"

/* Address space for the stores' DMA memory, of which only what they use becomes resident. */
#define HOST_MEMORY_MB 4096
#define HOST_HUGE_MEMORY_MB 512

struct configuration {
	struct configuration *next;
	char path[];
};

static struct {
	pthread_mutex_t lock;
	struct host_options options;
	cpu_set_t cores;
	pthread_t thread;
	/* Posted when the application runs, or has failed to. */
	sem_t decided;
	bool tried;
	_Atomic bool running;
	bool forked;
	struct configuration *loaded;
	/* SPDK's errors since the last start or configuration. */
	pthread_mutex_t errors_lock;
	char errors[HOST_CAUSE_BYTES];
} g_host = {PTHREAD_MUTEX_INITIALIZER, .errors_lock = PTHREAD_MUTEX_INITIALIZER};

/* DPDK's headers are not among SPDK's. */
int rte_openlog_stream(FILE *file);

/* The linker puts these in place of what SPDK calls. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *before);
int __wrap_rte_eal_cleanup(void);
void __wrap_spdk_unaffinitize_thread(void);

/* SPDK takes SIGBUS as soon as it is loaded. */
int
__wrap_sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
	errno = EINVAL;
	return -1;
}

/* At the exit, and at that of each child, it would free the memory of a reactor that still runs. */
int
__wrap_rte_eal_cleanup(void)
{
	return 0;
}

void
__wrap_spdk_unaffinitize_thread(void)
{
	sched_setaffinity(0, sizeof(g_host.cores), &g_host.cores);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static ssize_t
host_note(void *cookie, const char *text, size_t len)
{
	pthread_mutex_lock(&g_host.errors_lock);

	size_t at = strlen(g_host.errors);

	snprintf(g_host.errors + at, sizeof(g_host.errors) - at, "%.*s", (int)len, text);
	for (char *end; (end = strchr(g_host.errors + at, '\n')) != NULL;) {
		*end = ' ';
	}
	pthread_mutex_unlock(&g_host.errors_lock);
	if (g_host.options.prints) {
		fwrite(text, 1, len, stderr);
	}
	return (ssize_t)len;
}

__attribute__((format(printf, 5, 0))) static void
host_log(int level, const char *file, const int line, const char *function, const char *format,
	 va_list args)
{
	char text[HOST_CAUSE_BYTES];

	if (level == SPDK_LOG_ERROR) {
		vsnprintf(text, sizeof(text), format, args);
		host_note(NULL, text, strlen(text));
	}
}

/* Gives them after the words, and forgets them. */
static int
host_take_errors(int rc, const char *words)
{
	pthread_mutex_lock(&g_host.errors_lock);
	if (rc != 0) {
		host_fail(rc, "%s: %s", words, g_host.errors);
	}
	g_host.errors[0] = '\0';
	pthread_mutex_unlock(&g_host.errors_lock);
	return rc;
}

static void
host_started(void *arg)
{
	if (g_host.options.core_mask == NULL) {
		__wrap_spdk_unaffinitize_thread();
	}
	g_host.running = calls_start(CPU_COUNT(&g_host.cores) > 1);
	sem_post(&g_host.decided);
}

static void
host_stopping(void)
{
	calls_stop();
	spdk_app_stop(0);
}

static void *
host_main(void *arg)
{
	const struct host_options *options = &g_host.options;
	struct spdk_cpuset reactors = {};
	struct spdk_app_opts opts;
	char map[32];

	spdk_log_open(host_log);
	rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = host_note}));
	spdk_app_opts_init(&opts, sizeof(opts));
	snprintf(map, sizeof(map), "0@%d", sched_getcpu());
	opts.name = "lwckv";
	opts.rpc_addr = NULL;
	opts.json_config_file = options->json_conf;
	opts.reactor_mask = options->core_mask;
	opts.lcore_map = options->core_mask == NULL ? map : NULL;
	opts.mem_size = (int)options->memory_mb
				?: options->hugepages ? HOST_HUGE_MEMORY_MB
						      : HOST_MEMORY_MB;
	opts.no_huge = opts.no_pci = !options->hugepages;
	opts.disable_cpumask_locks = opts.disable_signal_handlers = true;
	opts.enable_coredump = false;
	opts.num_entries = 0;
	opts.print_level = SPDK_LOG_ERROR;
	opts.log = host_log;
	opts.shutdown_cb = host_stopping;
	if (options->core_mask != NULL) {
		spdk_cpuset_parse(&reactors, options->core_mask);
	}
	rest_shrink_pools(&opts, spdk_max(spdk_cpuset_count(&reactors), 1U));
	spdk_app_start(&opts, host_started, NULL);
	spdk_app_fini();
	g_host.running = false;
	sem_post(&g_host.decided);
	return NULL;
}

static void
host_note_fork(void)
{
	g_host.forked = true;
}

int
host_check(void)
{
	return g_host.forked
		       ? host_fail(-ECHILD, "this process was forked from one that had opened a "
					    "store, and lacks "
					    "lwckv's thread: open after the fork only, or exec")
		       : 0;
}

static void
host_launch(const struct host_options *options)
{
	sigset_t all, before;

	g_host.tried = true;
	g_host.options = *options;
	g_host.options.core_mask = options->core_mask != NULL ? strdup(options->core_mask) : NULL;
	sched_getaffinity(0, sizeof(g_host.cores), &g_host.cores);
	sem_init(&g_host.decided, 0, 0);
	pthread_atfork(NULL, NULL, host_note_fork);
	/* Its threads inherit this, so the program's handlers never run on them. */
	sigfillset(&all);
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int rc = pthread_create(&g_host.thread, NULL, host_main, NULL);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	while (rc == 0 && sem_wait(&g_host.decided) != 0) {
	}
}

struct loading {
	struct host_call call;
	char *json;
	size_t len;
};

static void
host_loaded(int rc, void *call)
{
	host_end(call, rc, "");
}

static int
host_begin_load(struct host_call *call)
{
	struct loading *loading = SPDK_CONTAINEROF(call, struct loading, call);

	spdk_subsystem_load_config(loading->json, (ssize_t)loading->len, host_loaded, call, true);
	return 0;
}

/* Under the lock. It frees the text. */
static int
host_load(struct loading *loading, const char *what)
{
	host_take_errors(0, NULL);
	loading->call = (struct host_call){host_begin_load, true};

	int rc = loading->json != NULL ? host_run(&loading->call) : -ENOMEM;

	free(loading->json);
	return host_take_errors(rc != 0 ? -EINVAL : 0, what);
}

static int
host_append(void *arg, const void *data, size_t size)
{
	return fwrite(data, 1, size, arg) == size ? 0 : -ENOMEM;
}

int
host_configure(const char *method,
	       void (*write_params)(struct spdk_json_write_ctx *w, const void *arg),
	       const void *arg)
{
	struct loading loading = {};
	FILE *text = open_memstream(&loading.json, &loading.len);
	struct spdk_json_write_ctx *w =
		text != NULL ? spdk_json_write_begin(host_append, text, 0) : NULL;

	if (w != NULL) {
		fprintf(text,
			"{\"subsystems\": [{\"subsystem\": \"bdev\", \"config\": [{\"method\": "
			"\"%s\", \"params\": ",
			method);
		spdk_json_write_object_begin(w);
		write_params(w, arg);
		spdk_json_write_object_end(w);
		spdk_json_write_end(w);
		fputs("}]}]}", text);
	}
	if (text != NULL) {
		fclose(text);
	}
	pthread_mutex_lock(&g_host.lock);

	int rc = host_load(&loading, method);

	pthread_mutex_unlock(&g_host.lock);
	return rc;
}

/* Under the lock. `path` is the configuration's, or empty. */
static int
host_join(const struct host_options *options, const char *path, bool launched)
{
	const struct host_options *first = &g_host.options;
	struct configuration *known = g_host.loaded;
	struct loading loading = {};

	if (!g_host.running) {
		return host_fail(-EIO, "SPDK did not start, and cannot again in this process: %s",
				 g_host.errors);
	}
	if ((options->hugepages && !first->hugepages) ||
	    (options->memory_mb != 0 && options->memory_mb != first->memory_mb) ||
	    (options->core_mask != NULL &&
	     strcmp(options->core_mask, first->core_mask ?: "") != 0)) {
		return host_fail(
			-EINVAL,
			"a process has one SPDK, so its spdk_ options must be the same each time");
	}
	while (known != NULL && strcmp(known->path, path) != 0) {
		known = known->next;
	}
	if (path[0] == '\0' || known != NULL) {
		return 0;
	}
	if (!launched) {
		loading.json = spdk_posix_file_load_from_name(path, &loading.len);
	}

	int rc = launched ? 0 : host_load(&loading, "spdk_json_conf has failed");

	if (rc == 0 && (known = malloc(sizeof(*known) + strlen(path) + 1)) != NULL) {
		memcpy(known->path, path, strlen(path) + 1);
		known->next = g_host.loaded;
		g_host.loaded = known;
	}
	return rc;
}

int
host_start(const struct host_options *options)
{
	char path[PATH_MAX] = "";
	int rc = host_check();

	if (rc != 0) {
		return rc;
	}
	if (options->json_conf != NULL &&
	    (realpath(options->json_conf, path) == NULL || access(path, R_OK) != 0)) {
		return host_fail(-EINVAL, "cannot read spdk_json_conf '%s': %s", options->json_conf,
				 spdk_strerror(errno));
	}
	pthread_mutex_lock(&g_host.lock);

	bool launches = !g_host.tried;

	if (launches) {
		host_launch(options);
	}
	rc = host_join(options, path, launches);
	pthread_mutex_unlock(&g_host.lock);
	return rc;
}

void
host_stop(void)
{
	if (g_host.running && !g_host.forked && !pthread_equal(pthread_self(), g_host.thread)) {
		spdk_app_start_shutdown();
		pthread_join(g_host.thread, NULL);
	}
}
