/* SPDX-License-Identifier: BSD-3-Clause */

/* Job files, in fio's style. inih would drop a section without options, which here is a job. */

#include "job.h"

#include "spdk/string.h"
#include "spdk/util.h"

#define JOB_FILE_BYTES_MAX (1U << 20)
/* More than there are settings. */
#define READER_SHARED_MAX 64

struct reader {
	struct job_file *file;
	struct options *options;
	struct section *section;
	struct origin origin;
	/* The settings for all jobs, as they were first given. */
	struct {
		const struct setting *setting;
		const char *text;
		uint32_t line;
	} shared[READER_SHARED_MAX];
};

static void
reader_section(struct reader *reader, char *line)
{
	struct job_file *file = reader->file;
	char *end = strchr(line, ']');

	if (end == NULL || end[1] != '\0') {
		options_fail(&reader->origin, "'%s' is not of the form [name]", line);
	}
	*end = '\0';

	const char *name = spdk_str_trim(line + 1);
	const struct workload *workload = workload_find(name, strlen(name));

	if (strcasecmp(name, "global") == 0) {
		reader->section = &file->defaults;
		return;
	}
	if (file->section_count == BENCH_JOBS_MAX) {
		options_fail(&reader->origin, "at most %d jobs run in turn", BENCH_JOBS_MAX);
	}
	for (const char *letter = name; *letter != '\0'; letter++) {
		if (!isprint((unsigned char)*letter) || *letter == '"' || *letter == '\\') {
			options_fail(&reader->origin,
				     "a job's name is ASCII, without quotes or backslashes");
		}
	}
	reader->section = &file->sections[file->section_count++];
	*reader->section = file->defaults;
	reader->section->job.name = name[0] != '\0' ? name : "job";
	reader->section->origin = reader->origin;
	if (workload != NULL) {
		reader->section->workloads[0] = workload;
		reader->section->workload_count = 1;
	}
}

static void
reader_check_shared(struct reader *reader, const struct setting *setting, const char *name,
		    const char *text)
{
	uint32_t i = 0;

	while (reader->shared[i].setting != NULL && reader->shared[i].setting != setting) {
		i++;
	}
	if (reader->shared[i].setting == NULL) {
		reader->shared[i].setting = setting;
		reader->shared[i].text = text;
		reader->shared[i].line = reader->origin.line;
	} else if (strcmp(reader->shared[i].text, text) != 0) {
		options_fail(&reader->origin, "%s holds for all jobs, and line %u has set it to %s",
			     name, reader->shared[i].line, reader->shared[i].text);
	}
}

static void
reader_setting(struct reader *reader, char *line)
{
	const char *name = spdk_str_trim(strsep(&line, "="));
	char *text = line != NULL ? spdk_str_trim(line) : NULL;
	size_t length = text != NULL ? strlen(text) : 0;
	const struct setting *setting = setting_find(name, &reader->origin);

	if (length >= 2 && strchr("\"'", text[0]) != NULL && text[length - 1] == text[0]) {
		text[length - 1] = '\0';
		text++;
	}
	setting_apply(setting, text, &reader->origin, reader->options, reader->section);
	if (setting_is_for_all_jobs(setting)) {
		reader_check_shared(reader, setting, name, text != NULL ? text : "1");
	}
}

static void
reader_line(struct reader *reader, char *line)
{
	for (char *letter = line; *letter != '\0'; letter++) {
		if (strchr("#;", *letter) &&
		    (letter == line || isspace((unsigned char)letter[-1]))) {
			*letter = '\0';
			break;
		}
	}
	line = spdk_str_trim(line);
	if (line[0] == '[') {
		reader_section(reader, line);
	} else if (line[0] != '\0') {
		reader_setting(reader, line);
	}
}

static char *
job_file_load(const char *path)
{
	FILE *stream = fopen(path, "re");
	char *text = stream != NULL ? calloc(1, JOB_FILE_BYTES_MAX + 1) : NULL;
	size_t size = text != NULL ? fread(text, 1, JOB_FILE_BYTES_MAX, stream) : 0;

	if (text == NULL || ferror(stream)) {
		options_fail(&(struct origin){}, "cannot read the job file '%s': %s", path,
			     spdk_strerror(errno));
	}
	fclose(stream);
	if (size == JOB_FILE_BYTES_MAX || strlen(text) != size) {
		options_fail(&(struct origin){}, "'%s' is not a job file: UTF-8 text, under 1 MiB",
			     path);
	}
	if (text[strspn(text, " \t\r\n")] == '\0') {
		options_fail(&(struct origin){}, "the job file '%s' is empty", path);
	}
	return text;
}

void
job_file_read(struct job_file *file, const char *path, struct options *options)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct reader reader = {file, options, &file->defaults, {path}};
	char *rest = file->text = job_file_load(path);

	rest += strncmp(rest, byte_order_mark, 3) == 0 ? 3 : 0;
	while (*rest != '\0') {
		char *line = rest, *end = rest + strcspn(rest, "\r\n");

		rest = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
		*end = '\0';
		reader.origin.line++;
		reader_line(&reader, line);
	}
}
