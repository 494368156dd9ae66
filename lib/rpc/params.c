/* SPDX-License-Identifier: BSD-3-Clause */

#include "rpc/params.h"

#include "spdk/util.h"

#include "lwckv/lwckv.h"
#include "rpc/encoding.h"

#define PARAM_ECHO_BYTES 40U

static const char *const g_type_names[] = {
	[PARAM_NAME] = "a string that is not empty",
	[PARAM_STRING] = "a string",
	[PARAM_ARRAY] = "an array",
	[PARAM_BOOL] = "true or false",
	[PARAM_UINT64] = "a whole number that is not negative",
	[PARAM_INT64] = "a whole number of 64 bits, with a sign",
	[PARAM_TTL] = "a whole number of milliseconds, from 1 on",
	[PARAM_UNTIL] = "a Unix time in whole milliseconds, from 1 on",
	[PARAM_ENCODING] = "\"utf8\", \"base64\" or \"hex\"",
};

void
rpc_error_set(struct rpc_error *error, const char *format, ...)
{
	struct rpc_error text;
	va_list args;

	va_start(args, format);
	vsnprintf(text.message, sizeof(text.message), format, args);
	va_end(args);
	*error = text;
}

/* SPDK has no decoder for these. */
static bool
param_decode_int64(const struct spdk_json_val *value, int64_t *out)
{
	struct spdk_json_val digits = *value;
	uint64_t magnitude;

	if (value->type != SPDK_JSON_VAL_NUMBER) {
		return false;
	}

	bool negative = *(const char *)value->start == '-';

	digits.start = (char *)digits.start + negative;
	digits.len -= negative;
	if (spdk_json_decode_uint64(&digits, &magnitude) != 0 ||
	    magnitude > (uint64_t)INT64_MAX + negative) {
		return false;
	}
	*out = (int64_t)(negative ? 0 - magnitude : magnitude);
	return true;
}

static bool
param_decode_lifetime(const struct spdk_json_val *value, uint64_t (*make)(uint64_t), uint64_t *out)
{
	uint64_t ms;

	if (spdk_json_decode_uint64(value, &ms) != 0 || ms == 0) {
		return false;
	}
	*out = make(ms);
	return true;
}

static bool
param_decode(const struct spdk_json_val *value, enum param_type type, void *out)
{
	switch (type) {
	case PARAM_NAME:
		if (value->type != SPDK_JSON_VAL_STRING || value->len == 0 ||
		    value->len >= PATH_MAX || memchr(value->start, 0, value->len) != NULL) {
			return false;
		}
		*(char *)mempcpy(out, value->start, value->len) = '\0';
		return true;
	case PARAM_STRING:
	case PARAM_ARRAY:
		*(const struct spdk_json_val **)out = value;
		return value->type ==
		       (type == PARAM_STRING ? SPDK_JSON_VAL_STRING : SPDK_JSON_VAL_ARRAY_BEGIN);
	case PARAM_BOOL:
		return spdk_json_decode_bool(value, out) == 0;
	case PARAM_UINT64:
		return spdk_json_decode_uint64(value, out) == 0;
	case PARAM_INT64:
		return param_decode_int64(value, out);
	case PARAM_TTL:
	case PARAM_UNTIL:
		return param_decode_lifetime(value, type == PARAM_TTL ? lwckv_ttl : lwckv_until,
					     out);
	case PARAM_ENCODING:
		return encoding_parse(value, out);
	}
	return false;
}

int
params_decode(const struct spdk_json_val *object, const struct param *params, void *out,
	      struct rpc_error *error)
{
	uint32_t len = object != NULL ? object->len : 0;
	uint32_t given = 0;

	if (object != NULL && object->type != SPDK_JSON_VAL_OBJECT_BEGIN) {
		return rpc_fail(error, -EINVAL, "an object with named fields is expected");
	}
	for (uint32_t at = 1; at <= len; at += 1 + spdk_json_val_len(&object[at + 1])) {
		const struct spdk_json_val *name = &object[at], *value = &object[at + 1];
		const struct param *param = params;

		while (param->name != NULL && !spdk_json_strequal(name, param->name)) {
			param++;
		}
		if (param->name == NULL) {
			return rpc_fail(error, -EINVAL, "there is no parameter '%.*s'",
					(int)spdk_min(name->len, PARAM_ECHO_BYTES),
					(const char *)name->start);
		}
		if (value->type == SPDK_JSON_VAL_NULL) {
			continue;
		}
		if (given & 1U << (param - params)) {
			return rpc_fail(error, -EINVAL, "%s is given twice", param->name);
		}
		if (!param_decode(value, param->type, (char *)out + param->offset)) {
			return rpc_fail(error, -EINVAL, "%s must be %s", param->name,
					g_type_names[param->type]);
		}
		given |= 1U << (param - params);
	}
	for (const struct param *param = params; param->name != NULL; param++) {
		if (param->required && !(given & 1U << (param - params))) {
			return rpc_fail(error, -EINVAL, "%s is missing", param->name);
		}
	}
	return 0;
}
