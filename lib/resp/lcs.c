/* SPDX-License-Identifier: BSD-3-Clause */

/* The longest common subsequence of two strings. */

#include "resp/server.h"

/* The product of their sizes. The reactor does nothing else meanwhile. */
#define LCS_CELLS_MAX (4U << 20)

struct lcs {
	const uint8_t *a, *b;
	size_t a_len, b_len;
	/* For each two beginnings of them, the length of theirs. */
	uint16_t *lengths;
	bool len_only, indexes, with_lengths;
	int64_t least;
};

static uint16_t *
lcs_at(const struct lcs *lcs, size_t i, size_t j)
{
	return &lcs->lengths[i * (lcs->b_len + 1) + j];
}

static bool
lcs_options(struct txn *txn, const struct call *call, struct lcs *lcs)
{
	for (const struct arg *arg = call->args + 3, *end = call->args + call->count; arg < end;
	     arg++) {
		bool *flag = arg_is(arg, "len")		   ? &lcs->len_only
			     : arg_is(arg, "idx")	   ? &lcs->indexes
			     : arg_is(arg, "withmatchlen") ? &lcs->with_lengths
							   : NULL;

		if (flag != NULL) {
			*flag = true;
		} else if (!arg_is(arg, "minmatchlen") || ++arg == end) {
			reply_error(txn->reply, REPLY_SYNTAX);
			return false;
		} else if (!txn_integer(txn, arg, &lcs->least)) {
			return false;
		}
	}
	if (lcs->len_only && lcs->indexes) {
		reply_error(txn->reply,
			    "ERR If you want both the length and indexes, please just use IDX.");
	}
	return !(lcs->len_only && lcs->indexes);
}

static void
lcs_reply_match(const struct lcs *lcs, struct reply *reply, size_t i, size_t j, size_t len)
{
	reply_array(reply, 2 + lcs->with_lengths);
	for (int side = 0; side < 2; side++) {
		reply_array(reply, 2);
		reply_integer(reply, (int64_t)(side == 0 ? i : j));
		reply_integer(reply, (int64_t)((side == 0 ? i : j) + len - 1));
	}
	if (lcs->with_lengths) {
		reply_integer(reply, (int64_t)len);
	}
}

/* From the end: fills in `common`, and returns the count of the stretches that match. */
static size_t
lcs_trace(const struct lcs *lcs, uint8_t *common, struct reply *matches)
{
	size_t i = lcs->a_len, j = lcs->b_len, count = 0;

	while (i > 0 && j > 0) {
		size_t len = 0;

		for (; i > 0 && j > 0 && lcs->a[i - 1] == lcs->b[j - 1]; i--, j--, len++) {
			common[*lcs_at(lcs, i, j) - 1] = lcs->a[i - 1];
		}
		if (len > 0 && (int64_t)len >= lcs->least) {
			lcs_reply_match(lcs, matches, i, j, len);
			count++;
		} else if (len == 0 && *lcs_at(lcs, i - 1, j) > *lcs_at(lcs, i, j - 1)) {
			i--;
		} else if (len == 0) {
			j--;
		}
	}
	return count;
}

static void
lcs_reply(const struct lcs *lcs, struct reply *reply)
{
	/* The shorter string has at most the root of the cells. */
	uint8_t common[2048];
	struct reply matches = {};
	size_t count = lcs_trace(lcs, common, &matches), len = *lcs_at(lcs, lcs->a_len, lcs->b_len);

	if (lcs->indexes) {
		reply_map(reply, 2);
		reply_text(reply, "matches");
		reply_array(reply, count);
		buffer_append(&reply->out, matches.out.data, matches.out.len);
		reply->out.failed |= matches.out.failed;
		reply_text(reply, "len");
	}
	if (lcs->indexes || lcs->len_only) {
		reply_integer(reply, (int64_t)len);
	} else {
		reply_bulk(reply, common, len);
	}
	buffer_free(&matches.out);
}

void
lcs_run(struct txn *txn, const struct call *call)
{
	const struct iovec *a = &cell_read(&call->args[1])->value,
			   *b = &cell_read(&call->args[2])->value;
	struct lcs lcs = {a->iov_base, b->iov_base, a->iov_len, b->iov_len};
	size_t cells = (lcs.a_len + 1) * (lcs.b_len + 1);

	if (!lcs_options(txn, call, &lcs)) {
		return;
	}
	if (cells > LCS_CELLS_MAX || (lcs.lengths = calloc(cells, sizeof(*lcs.lengths))) == NULL) {
		reply_error(txn->reply,
			    "ERR String too long for LCS: the product of the sizes is at most %u",
			    LCS_CELLS_MAX);
		return;
	}
	for (size_t i = 1; i <= lcs.a_len; i++) {
		for (size_t j = 1; j <= lcs.b_len; j++) {
			*lcs_at(&lcs, i, j) = lcs.a[i - 1] == lcs.b[j - 1]
						      ? *lcs_at(&lcs, i - 1, j - 1) + 1
						      : spdk_max(*lcs_at(&lcs, i - 1, j),
								 *lcs_at(&lcs, i, j - 1));
		}
	}
	lcs_reply(&lcs, txn->reply);
	free(lcs.lengths);
}
