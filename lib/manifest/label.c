/* SPDX-License-Identifier: BSD-3-Clause */

#include "manifest/label.h"

#include "spdk/util.h"

#define LABEL_ATTEMPTS 4U

static struct labeller *
labeller_of(struct flow *flow)
{
	return SPDK_CONTAINEROF(flow, struct labeller, flow);
}

static struct zone *
label_zone(const struct labeller *labeller)
{
	return &labeller->zones->zones[labeller->copy];
}

static int
label_send(struct flow *flow, enum device_op op, void *buf, uint64_t bytes)
{
	struct labeller *labeller = labeller_of(flow);

	device_flow_io(labeller->zones->device, &labeller->io, flow, op, buf,
		       zone_offset(labeller->zones, labeller->copy, 0), bytes);
	return STEP_NEXT;
}

static int
label_reset(struct flow *flow)
{
	return label_zone(labeller_of(flow))->sequential ? label_send(flow, DEVICE_RESET, NULL, 0)
							 : STEP_NEXT;
}

static int
label_write_page(struct flow *flow)
{
	struct labeller *labeller = labeller_of(flow);

	superblock_encode(labeller->page, labeller->superblock, labeller->zones->index,
			  labeller->copy);
	return label_send(flow, DEVICE_WRITE, labeller->page, PAGE_BYTES);
}

static int
label_flush(struct flow *flow)
{
	return label_send(flow, DEVICE_FLUSH, NULL, 0);
}

static const struct step g_label_steps[] = {
	{"reset the zone", label_reset},
	{"write the label", label_write_page},
	{"flush it, before the other is touched", label_flush},
	{},
};

static void
label_done(struct flow *flow, int rc)
{
	struct labeller *labeller = labeller_of(flow);

	if (rc == DEVICE_ZONE_BROKEN) {
		zones_set_state(labeller->zones, label_zone(labeller), ZONE_BROKEN);
		rc = 0;
	} else if ((rc == 0 && labeller->copy != labeller->last_copy) ||
		   (rc == DEVICE_ZONE_FULL && ++labeller->attempts < LABEL_ATTEMPTS)) {
		labeller->copy = rc == 0 ? labeller->last_copy : labeller->copy;
		flow_start(flow, flow->queue, g_label_steps, label_done);
		return;
	}
	flow_io_end(labeller->caller, rc);
}

void
label_write(struct labeller *labeller, struct zones *zones, const struct superblock *superblock,
	    const struct manifest_state *state, uint32_t copy_read, void *page, struct flow *caller)
{
	if (!label_is_stamped(zones)) {
		return;
	}
	*labeller = (struct labeller){.caller = caller,
				      .zones = zones,
				      .superblock = *superblock,
				      .copy = copy_read ^ 1,
				      .last_copy = copy_read,
				      .page = page};
	if (zones->index == LOG_DEVICE) {
		labeller->superblock.geometry.devices[0] = (struct device_geometry){
			zones->zone_bytes, zones->count, zones->zone_pages};
	}
	labeller->superblock.generation = state->commit;
	labeller->superblock.epoch = state->epoch;
	flow_io_begin(caller);
	flow_start(&labeller->flow, caller->queue, g_label_steps, label_done);
}
