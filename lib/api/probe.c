/* SPDX-License-Identifier: BSD-3-Clause */

/* Says what a bdev holds, with no store. */

#include "api/api.h"

#include "manifest/blank.h"

struct identify {
	struct flow flow;
	struct flow_queue queue;
	struct spdk_poller *poller;
	lwckv_probe_fn cb_fn;
	void *cb_arg;
	struct arena arena;
	struct device device;
	struct zones zones;
	struct probe probe;
	struct blank_check blank;
	struct lwckv_probe result;
	char uuid[SPDK_UUID_STRING_LEN];
	bool ended;
	int rc;
	char name[];
};

static struct identify *
identify_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct identify, flow);
}

static int
identify_open(struct flow *flow)
{
	struct identify *identify = identify_of(flow);
	struct device *device = &identify->device;
	int rc = device_open(device, identify->name, false);

	if (rc != 0 || device->zone_bytes == 0) {
		return rc == -EAGAIN ? -EBUSY : rc;
	}
	return zones_init(&identify->zones, 0, device, device->zone_bytes, &identify->arena);
}

static int
identify_report(struct flow *flow)
{
	struct identify *identify = identify_of(flow);

	return identify->device.zone_bytes != 0 ? zones_report(&identify->zones, flow) : STEP_NEXT;
}

static int
identify_read(struct flow *flow)
{
	struct identify *identify = identify_of(flow);

	return probe_start(&identify->probe, &identify->device,
			   identify->device.zone_bytes != 0 ? &identify->zones : NULL,
			   &identify->arena, flow);
}

static int
identify_judge(struct flow *flow)
{
	static const enum lwckv_contents contents[BDEVS_MAX] = {
		LWCKV_CONTENTS_STORE, LWCKV_CONTENTS_CAPACITY, LWCKV_CONTENTS_LOG};
	struct identify *identify = identify_of(flow);
	int rc = probe_finish(&identify->probe);

	if (rc != 0 || identify->probe.found == 0) {
		return rc;
	}

	const struct superblock *superblock = identify->probe.superblocks[0];

	spdk_uuid_fmt_lower(identify->uuid, sizeof(identify->uuid), &superblock->head.uuid);
	identify->result = (struct lwckv_probe){
		.contents = contents[superblock->device],
		.format_version = superblock->head.version,
		.uuid = identify->uuid,
		.capacity_bytes = superblock->geometry.capacity_bytes,
		.zone_size_bytes = superblock_zones(superblock)->zone_bytes,
		.pm_size_bytes = (uint64_t)superblock->pm_kib << 10,
		.devices = geometry_device_count(&superblock->geometry),
	};
	return STEP_END;
}

static int
identify_check_blank(struct flow *flow)
{
	struct identify *identify = identify_of(flow);
	int rc = blank_check(&identify->blank, &identify->probe, &identify->zones, flow);

	identify->result.contents =
		identify->blank.has_data ? LWCKV_CONTENTS_OTHER : LWCKV_CONTENTS_BLANK;
	return rc;
}

static const struct step g_identify_steps[] = {
	{"wait for the bdev to be examined", device_await_examine},
	{"open it", identify_open},
	{"report the zones", identify_report},
	{"look for superblocks", identify_read},
	{"say what they are", identify_judge},
	{"with none, look for other data", identify_check_blank},
	{},
};

static void
identify_done(struct flow *flow, int rc)
{
	identify_of(flow)->ended = true;
	identify_of(flow)->rc = rc;
}

static int
identify_poll(void *arg)
{
	struct identify *identify = arg;

	flow_queue_run(&identify->queue);
	if (identify->ended) {
		spdk_poller_unregister(&identify->poller);
		device_close(&identify->device);
		arena_free(&identify->arena);
		cause_set("%s", identify->flow.cause);
		identify->cb_fn(identify->cb_arg, identify->rc == 0 ? &identify->result : NULL,
				identify->rc);
		free(identify);
	}
	return SPDK_POLLER_BUSY;
}

int
lwckv_probe(const char *bdev_name, lwckv_probe_fn cb_fn, void *cb_arg)
{
	if (bdev_name == NULL || cb_fn == NULL || spdk_get_thread() == NULL) {
		return fail(-EINVAL,
			    "a bdev is probed by its name, on an SPDK thread, and with a callback");
	}

	struct identify *identify = calloc(1, sizeof(*identify) + strlen(bdev_name) + 1);

	if (identify == NULL || (identify->poller = spdk_poller_register_named(
					 identify_poll, identify, 0, "lwckv_probe")) == NULL) {
		free(identify);
		return fail(-ENOMEM, "the process is out of memory");
	}
	memcpy(identify->name, bdev_name, strlen(bdev_name) + 1);
	identify->cb_fn = cb_fn;
	identify->cb_arg = cb_arg;
	flow_queue_init(&identify->queue);
	flow_start(&identify->flow, &identify->queue, g_identify_steps, identify_done);
	return 0;
}
