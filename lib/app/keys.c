/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps the secrets of encryption out of the saved configuration. SPDK's accel layer takes them as
 * text, and gives that text back to save_config. So the linker puts this function in front of it:
 * each half of a key may be the name of a keyring's key, and only such names are left behind.
 */

#include "spdk/accel_module.h"
#include "spdk/keyring.h"
#include "spdk/log.h"
#include "spdk/string.h"
#include "spdk/util.h"
#include "spdk/version.h"

#if SPDK_VERSION >= SPDK_VERSION_NUM(26, 5, 0)
#include "spdk/init.h"
#else
#include "spdk_internal/init.h"
#endif

/* SPDK's limit on a half in hex. It also wipes up to this much of the text that it keeps. */
#define KEYS_TEXT_BYTES 257U
/* What is saved for a half that was given in hex. */
#define KEYS_WITHHELD "withheld"

struct key_half {
	char hex[KEYS_TEXT_BYTES + 2];
	char *label;
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __real_spdk_accel_crypto_key_create(const struct spdk_accel_crypto_key_create_param *param);
int __wrap_spdk_accel_crypto_key_create(const struct spdk_accel_crypto_key_create_param *param);

/* Replaces `*text`, unless it is NULL, with the hex that it stands for. */
static int
keys_resolve(char **text, struct key_half *half)
{
	if (*text == NULL) {
		return 0;
	}

	struct spdk_key *key = spdk_keyring_get_key(*text);
	const char *label = key != NULL ? *text : KEYS_WITHHELD;
	int len = key != NULL ? spdk_key_get_key(key, half->hex, sizeof(half->hex) - 1)
			      : snprintf(half->hex, sizeof(half->hex), "%s", *text);

	spdk_keyring_put_key(key);
	*text = spdk_str_trim(half->hex);
	if (len <= 0 || (*text)[strspn(*text, "0123456789abcdefABCDEF")] != '\0') {
		SPDK_ERRLOG("each half of a key is hex digits, or names a keyring's key that holds "
			    "them\n");
		return -EINVAL;
	}
	if ((half->label = calloc(1, KEYS_TEXT_BYTES + strlen(label))) == NULL) {
		return -ENOMEM;
	}
	memcpy(half->label, label, strlen(label) + 1);
	return 0;
}

static void
keys_relabel(char **kept, struct key_half *half)
{
	if (*kept != NULL) {
		explicit_bzero(*kept, strlen(*kept));
		free(*kept);
		*kept = half->label;
		half->label = NULL;
	}
}

int
__wrap_spdk_accel_crypto_key_create(const struct spdk_accel_crypto_key_create_param *param)
{
	struct spdk_accel_crypto_key_create_param resolved = *param;
	struct key_half first = {}, second = {};

	if ((param->hex_key != NULL && strcmp(param->hex_key, KEYS_WITHHELD) == 0) ||
	    (param->hex_key2 != NULL && strcmp(param->hex_key2, KEYS_WITHHELD) == 0)) {
		SPDK_WARNLOG("key '%s' was not saved: give it again, and then its crypto bdev\n",
			     param->key_name);
		return 0;
	}

	int rc = keys_resolve(&resolved.hex_key, &first)
			 ?: keys_resolve(&resolved.hex_key2, &second);

	if (rc == 0 && (rc = __real_spdk_accel_crypto_key_create(&resolved)) == 0) {
		struct spdk_accel_crypto_key *key = spdk_accel_crypto_key_get(param->key_name);

		keys_relabel(&key->param.hex_key, &first);
		keys_relabel(&key->param.hex_key2, &second);
	}
	free(first.label);
	free(second.label);
	explicit_bzero(&first, sizeof(first));
	explicit_bzero(&second, sizeof(second));
	return rc;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* A configuration is saved in this order, and so has the keyring's keys first. */
SPDK_SUBSYSTEM_DEPEND(accel, keyring)
