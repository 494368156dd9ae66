/* SPDX-License-Identifier: BSD-3-Clause */

/* Where a listener listens, and whom it lets in. */

#include "resp/server.h"

#include <openssl/crypto.h>

#include "spdk/string.h"

#define ADDRESS_BACKLOG 4096
#define ADDRESS_BYTE_ORDER_MARK "\xef\xbb\xbf"

#define address_fail(cause, rc, ...) (snprintf(cause, RESP_CAUSE_BYTES, __VA_ARGS__), (rc))

/* An editor may have put a byte order mark before it, and blank lines around it. */
static int
address_read_password(struct resp_listener *listener, char *cause)
{
	const char *path = listener->password_file;
	char text[2 * RESP_PASSWORD_BYTES_MAX] = {};
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t len = fd >= 0 ? read(fd, text, sizeof(text) - 1) : -1;
	int rc =
		len < 0 ? address_fail(cause, -EINVAL, "cannot read the password file '%.300s': %s",
				       path, spdk_strerror(errno))
			: 0;

	if (fd >= 0) {
		close(fd);
	}
	if (rc != 0) {
		return rc;
	}

	bool is_text = strlen(text) == (size_t)len && (size_t)len < sizeof(text) - 1;
	char *password =
		spdk_str_trim(text + (strncmp(text, ADDRESS_BYTE_ORDER_MARK, 3) == 0 ? 3 : 0));

	listener->password_len = strlen(password);
	if (!is_text || listener->password_len == 0 ||
	    listener->password_len > sizeof(listener->password) ||
	    strpbrk(password, "\r\n") != NULL) {
		rc = address_fail(
			cause, -EINVAL,
			"the password file '%.300s' must hold one line of UTF-8, of 1 to %u bytes",
			path, RESP_PASSWORD_BYTES_MAX);
	} else {
		memcpy(listener->password, password, listener->password_len);
	}
	explicit_bzero(text, sizeof(text));
	return rc;
}

/* It takes as long for any password. */
bool
address_password_is(const struct resp_listener *listener, const struct arg *given)
{
	char padded[RESP_PASSWORD_BYTES_MAX] = {};

	memcpy(padded, given->data, spdk_min(given->len, sizeof(padded)));
	return (CRYPTO_memcmp(padded, listener->password, sizeof(padded)) == 0) &
	       (given->len == listener->password_len);
}

static int
address_bind(struct resp_listener *listener, const struct sockaddr *address, socklen_t len,
	     char *cause)
{
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* Linux gives a socket's file the mode that the socket had before. */
	if (fd < 0 || fchmod(fd, 0600) != 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
	    bind(fd, address, len) != 0 || listen(fd, ADDRESS_BACKLOG) != 0) {
		int rc = errno == EADDRINUSE ? -EBUSY : -EINVAL;

		snprintf(cause, RESP_CAUSE_BYTES, "cannot listen on '%.300s': %s", listener->listen,
			 spdk_strerror(errno));
		if (fd >= 0) {
			close(fd);
		}
		return rc;
	}
	listener->fd = fd;
	return 0;
}

/* A daemon that was killed leaves its socket behind. */
static void
address_remove_stale(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stat st;

	if (fd < 0) {
		return;
	}
	if (lstat(address->sun_path, &st) == 0 && S_ISSOCK(st.st_mode) &&
	    connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	    errno == ECONNREFUSED) {
		unlink(address->sun_path);
	}
	close(fd);
}

static int
address_listen_on_path(struct resp_listener *listener, char *cause)
{
	struct sockaddr_un address = {AF_UNIX};

	if (listener->listen[strspn(listener->listen, "0123456789")] == '\0') {
		return address_fail(cause, -EINVAL, "a port needs a host, as in 127.0.0.1:%.10s",
				    listener->listen);
	}
	if (strlen(listener->listen) >= sizeof(address.sun_path)) {
		return address_fail(cause, -EINVAL, "a socket's path has at most %zu bytes",
				    sizeof(address.sun_path) - 1);
	}
	memcpy(address.sun_path, listener->listen, strlen(listener->listen));
	address_remove_stale(&address);
	return address_bind(listener, (struct sockaddr *)&address, sizeof(address), cause);
}

static bool
address_is_loopback(const struct sockaddr *address)
{
	return address->sa_family == AF_INET6
		       ? IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr)
		       : ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
				 IN_LOOPBACKNET;
}

/* To look a name up would block the reactor. */
static int
address_listen_on_port(struct resp_listener *listener, char *cause)
{
	struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM},
			*found;
	char text[PATH_MAX], *host, *port;
	struct sockaddr_in6 bound = {};

	snprintf(text, sizeof(text), "%s", listener->listen);
	if (spdk_parse_ip_addr(text, &host, &port) != 0 || port == NULL ||
	    (unsigned long)spdk_strtol(port, 10) > UINT16_MAX ||
	    getaddrinfo(strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &hints,
			&found) != 0) {
		return address_fail(cause, -EINVAL,
				    "listen must be a path, or an IP address and a port, such as "
				    "127.0.0.1:6379 or [::]:6379");
	}

	int rc = listener->password_len == 0 &&
				 !(listener->options.no_auth && address_is_loopback(found->ai_addr))
			 ? address_fail(cause, -EINVAL,
					"TCP needs a password_file, or on loopback no_auth")
			 : address_bind(listener, found->ai_addr, found->ai_addrlen, cause);

	freeaddrinfo(found);
	if (rc == 0 && getsockname(listener->fd, (struct sockaddr *)&bound,
				   &(socklen_t){sizeof(bound)}) == 0) {
		/* Both families have it in the same place. */
		listener->port = ntohs(bound.sin6_port);
		snprintf(strrchr(listener->listen, ':'), sizeof(":65535"), ":%u", listener->port);
	}
	return rc;
}

int
address_listen(struct resp_listener *listener, char *cause)
{
	bool is_path =
		strchr(listener->listen, '/') != NULL || strchr(listener->listen, ':') == NULL;

	if (listener->password_file[0] != '\0' && listener->options.no_auth) {
		return address_fail(cause, -EINVAL, "give password_file or no_auth, and not both");
	}

	int rc = listener->password_file[0] != '\0' ? address_read_password(listener, cause) : 0;

	return rc
		       ?: is_path ? address_listen_on_path(listener, cause)
				  : address_listen_on_port(listener, cause);
}

void
address_close(struct resp_listener *listener)
{
	close(listener->fd);
	listener->fd = -1;
	if (listener->port == 0) {
		unlink(listener->listen);
	}
}
