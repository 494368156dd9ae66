/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lets a mirror start without a drive that has gone while the daemon was down. SPDK's RAID would
 * wait for it for ever, and take any bdev with its UUID for it, a blank one too, with no rebuild.
 * So the linker puts this function in front of bdev_raid_add_base_bdev: a mirror that waits first
 * starts with the members that it has. That is not done unasked, since two halves that each served
 * alone could not be joined again.
 */

#include "spdk/log.h"

#include "bdev/raid/bdev_raid.h"

struct addition {
	struct raid_bdev *raid;
	raid_base_bdev_cb done;
	void *arg;
	/* Empty if the bdev is a member already. */
	char name[];
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __real_raid_bdev_add_base_bdev(struct raid_bdev *raid, const char *name, raid_base_bdev_cb done,
				   void *arg);
int __wrap_raid_bdev_add_base_bdev(struct raid_bdev *raid, const char *name, raid_base_bdev_cb done,
				   void *arg);

static void
mirror_started(void *arg, int rc)
{
	struct addition *addition = arg;
	bool adds = rc == 0 && addition->name[0] != '\0';

	if (!adds || (rc = __real_raid_bdev_add_base_bdev(addition->raid, addition->name,
							  addition->done, addition->arg)) != 0) {
		addition->done(addition->arg, rc);
	}
	free(addition);
}

/* The superblock says so from the mirror's start on. */
static void
mirror_forget_missing(struct raid_bdev *raid)
{
	for (uint8_t i = 0; i < raid->sb->base_bdevs_size; i++) {
		struct raid_bdev_sb_base_bdev *listed = &raid->sb->base_bdevs[i];
		struct raid_base_bdev_info *member = &raid->base_bdev_info[listed->slot];

		if (listed->state == RAID_SB_BASE_BDEV_CONFIGURED && !member->is_configured) {
			SPDK_WARNLOG("mirror '%s' starts without its drive %u\n", raid->bdev.name,
				     listed->slot);
			listed->state = RAID_SB_BASE_BDEV_MISSING;
			spdk_uuid_set_null(&member->uuid);
			raid->num_base_bdevs_operational--;
		}
	}
}

int
__wrap_raid_bdev_add_base_bdev(struct raid_bdev *raid, const char *name, raid_base_bdev_cb done,
			       void *arg)
{
	struct spdk_bdev *added = spdk_bdev_get_by_name(name), *present = NULL;
	struct raid_base_bdev_info *member;

	if (raid->state != RAID_BDEV_STATE_CONFIGURING || raid->sb == NULL ||
	    raid->level != RAID1) {
		return __real_raid_bdev_add_base_bdev(raid, name, done, arg);
	}
	RAID_FOR_EACH_BASE_BDEV(raid, member)
	{
		if (member->is_configured && (present == NULL || present != added)) {
			present = spdk_bdev_desc_get_bdev(member->desc);
		} else if (!member->is_configured && member->desc != NULL) {
			return -EBUSY;
		}
	}
	if (added == NULL || present == NULL) {
		return -ENODEV;
	}
	/* It is being started. */
	if (raid->num_base_bdevs_discovered == raid->num_base_bdevs_operational) {
		return -EBUSY;
	}

	struct addition *addition = calloc(1, sizeof(*addition) + strlen(name) + 1);

	if (addition == NULL) {
		return -ENOMEM;
	}
	*addition = (struct addition){raid, done, arg};
	snprintf(addition->name, strlen(name) + 1, "%s", added != present ? name : "");
	mirror_forget_missing(raid);

	/* SPDK starts a RAID only as its last member comes, so one of them comes again. */
	int rc = raid_bdev_remove_base_bdev(present, NULL, NULL)
			 ?: __real_raid_bdev_add_base_bdev(raid, spdk_bdev_get_name(present),
							   mirror_started, addition);

	if (rc != 0) {
		free(addition);
	}
	return rc;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
