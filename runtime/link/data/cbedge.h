/* cbedge.h: both ends of cbedge's live link, for a radio stack in C99 or C++.
 *
 *   At the UE, cbedge_report_frame gives a frame to `cbedge run --socket`, and gets its report.
 *   At the BS, cbedge_latest gets a UE's latest precoder from `cbedge serve --socket`.
 *
 * It only moves bytes. It allocates nothing, raises no SIGPIPE, and waits no longer than the
 * link's timeout. A call connects when it has to, so either side may start first, or restart.
 * Give each thread a link of its own. The structures are the wire format, for little-endian Linux.
 */
#ifndef CBEDGE_H
#define CBEDGE_H

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* What a call returns. From CBEDGE_REFUSED on, the link's `error` gives the cause. */
enum {
    CBEDGE_OK = 0,
    CBEDGE_NONE = 1,    /* the frame was blank or not finite, or that UE has not reported */
    CBEDGE_REFUSED = 2, /* the request is wrong */
    CBEDGE_DOWN = 3,    /* nothing listens, or it went away: call again with the next frame */
    CBEDGE_TIMEOUT = 4  /* no answer in time. It will not be taken for a later call's. */
};
enum { CBEDGE_COMPLEX64 = 1, CBEDGE_INT16 = 2 }; /* {float r, i} and {int16_t r, i} */
enum {                                           /* a report's flags */
    CBEDGE_HAS_SLOT = 1,
    CBEDGE_SHARED_ID = 2,
    CBEDGE_TRACKED = 4,    /* it is from `run --track` */
    CBEDGE_OUT_OF_STEP = 8 /* at the BS: a later report came, and could not be decoded */
};

/* Zero it, then set type, rx, subcarriers and antennas. 0 is the default for the rest. */
typedef struct {
    char magic[4];      /* set by the call */
    uint32_t flags;     /* 0 */
    uint32_t slot;      /* your own number for the frame, which travels with its report */
    uint16_t rank;      /* 0: as run's options say */
    uint16_t bits;      /* likewise */
    double noise_power; /* likewise. Per UE antenna and subcarrier, on the scale of the values. */
    uint32_t type;
    char order[4]; /* of rx, subcarrier and BS antenna, from the slowest: "rsa", or "ras"... */
    uint16_t rx, subcarriers, antennas, unused;
    /* Of a row of `bins` values, subcarrier k is offset + (first + k * stride) % fft_size.
     * By default stride is 1, and the two sizes are each other, or else subcarriers * stride. */
    uint32_t bins, fft_size, first, stride, offset;
    uint32_t bytes; /* set by the call */
} cbedge_frame;

typedef struct {
    char magic[4];
    uint32_t flags;
    uint32_t slot;     /* of the frame, if flags has CBEDGE_HAS_SLOT */
    uint32_t sequence; /* at the BS: of the datagram */
    int16_t status;
    int16_t rank;
    int16_t cqi; /* or -1 */
    uint16_t bits;
    double age; /* at the BS: seconds from the report's arrival to serve's answer */
    uint16_t subcarriers, antennas;
    uint32_t bytes;           /* of the precoder */
    uint32_t report_sequence; /* if flags has CBEDGE_TRACKED */
    uint32_t unused;
    uint8_t index[256]; /* big-endian, in the first (bits + 7) / 8 bytes */
} cbedge_report;

typedef struct {
    struct sockaddr_un address;
    int descriptor; /* or -1 */
    int timeout_ms; /* for a whole call */
    int spin_us;    /* how long a call yields before it sleeps, since waking is slow. May be 0. */
    char error[256];
} cbedge_link;

typedef char cbedge_sizes_fit[sizeof(cbedge_frame) == 64 && sizeof(cbedge_report) == 304 ? 1 : -1];

static inline void cbedge_close(cbedge_link *link) {
    if (link->descriptor >= 0) close(link->descriptor);
    link->descriptor = -1;
}

/* ---- Internals: their names end in an underscore. ---- */

static inline int cbedge_fail_(cbedge_link *link, int status, const char *cause) {
    snprintf(link->error, sizeof link->error, "%s", cause);
    cbedge_close(link);
    return status;
}

static inline int64_t cbedge_now_us_(void) {
#ifdef CLOCK_MONOTONIC
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
#else /* strict C99 hides that clock */
    struct timeval now;
    gettimeofday(&now, NULL);
    return (int64_t)now.tv_sec * 1000000 + now.tv_usec;
#endif
}

/* Sends (POLLOUT) or receives (POLLIN) all of the parts, and uses them up. */
static inline int cbedge_move_(cbedge_link *link, short way, struct iovec *parts, size_t count,
                               int64_t deadline) {
    struct msghdr message;
    memset(&message, 0, sizeof message);
    for (;;) {
        ssize_t moved;
        while (count && !parts->iov_len) parts++, count--;
        if (!count) return CBEDGE_OK;
        message.msg_iov = parts;
        message.msg_iovlen = count;
        moved = way == POLLOUT ? sendmsg(link->descriptor, &message, MSG_NOSIGNAL)
                               : recvmsg(link->descriptor, &message, 0);
        if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
            struct pollfd waiter = {link->descriptor, way, 0};
            int64_t left = deadline - cbedge_now_us_();
            if (left <= 0) return CBEDGE_TIMEOUT;
            if ((int64_t)link->timeout_ms * 1000 - left < link->spin_us) sched_yield();
            else poll(&waiter, 1, (int)((left + 999) / 1000));
        } else if (moved <= 0) {
            return CBEDGE_DOWN;
        }
        for (size_t n = 0; moved > 0; n++) {
            size_t step = (size_t)moved < parts[n].iov_len ? (size_t)moved : parts[n].iov_len;
            parts[n].iov_base = (char *)parts[n].iov_base + step;
            parts[n].iov_len -= step;
            moved -= (ssize_t)step;
        }
    }
}

static inline int cbedge_read_(cbedge_link *link, void *to, size_t bytes, int64_t deadline) {
    struct iovec part = {to, bytes};
    return cbedge_move_(link, POLLIN, &part, 1, deadline);
}

static inline int cbedge_try_(cbedge_link *link, const struct iovec request[3],
                              cbedge_report *report, void *rest, size_t room, int64_t deadline) {
    struct iovec parts[3] = {request[0], request[1], request[2]};
    int status;
    if (link->descriptor < 0) {
        link->descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->descriptor < 0 ||
            connect(link->descriptor, (struct sockaddr *)&link->address, sizeof link->address))
            return cbedge_fail_(link, CBEDGE_DOWN, strerror(errno));
    }
    status = cbedge_move_(link, POLLOUT, parts, 3, deadline);
    /* A refusal may cut the sending short, and its cause is then waiting. */
    if (status != CBEDGE_TIMEOUT) status = cbedge_read_(link, report, sizeof *report, deadline);
    if (status == CBEDGE_OK) {
        if (memcmp(report->magic, "CBA1", 4))
            return cbedge_fail_(link, CBEDGE_REFUSED, "The answer is not this cbedge.h's.");
        if (report->status == CBEDGE_REFUSED) {
            size_t most = sizeof link->error - 1;
            memset(link->error, 0, sizeof link->error);
            cbedge_read_(link, link->error, report->bytes < most ? report->bytes : most, deadline);
            cbedge_close(link);
            return CBEDGE_REFUSED;
        }
        if (report->bytes > room)
            return cbedge_fail_(link, CBEDGE_REFUSED, "The precoder is larger than its buffer.");
        status = cbedge_read_(link, rest, report->bytes, deadline);
    }
    if (status == CBEDGE_OK) return report->status == CBEDGE_OK ? CBEDGE_OK : CBEDGE_NONE;
    return cbedge_fail_(link, status, status == CBEDGE_DOWN ? "cbedge hung up." : "No answer yet.");
}

static inline int cbedge_call_(cbedge_link *link, const struct iovec request[3],
                               cbedge_report *report, void *rest, size_t room) {
    int64_t deadline = cbedge_now_us_() + (int64_t)link->timeout_ms * 1000;
    int was_connected = link->descriptor >= 0;
    int status = cbedge_try_(link, request, report, rest, room, deadline);
    if (status == CBEDGE_DOWN && was_connected) /* cbedge may have restarted since the last call */
        status = cbedge_try_(link, request, report, rest, room, deadline);
    if (status > CBEDGE_NONE) memset(report, 0, sizeof *report);
    report->status = (int16_t)status;
    return status;
}

/* ---- The interface ---- */

/* Prepares a link, without connecting. Only a path that is too long is refused. */
static inline int cbedge_init(cbedge_link *link, const char *path, int timeout_ms) {
    memset(link, 0, sizeof *link);
    link->descriptor = -1;
    link->timeout_ms = timeout_ms;
    link->spin_us = 2000;
    link->address.sun_family = AF_UNIX;
    if (strlen(path) >= sizeof link->address.sun_path)
        return cbedge_fail_(link, CBEDGE_REFUSED, "The socket's path is too long.");
    memcpy(link->address.sun_path, path, strlen(path));
    return CBEDGE_OK;
}

/* The UE: `bytes` of values in, laid out as `frame` says, and their report out. */
static inline int cbedge_report_frame(cbedge_link *link, const cbedge_frame *frame,
                                      const void *values, size_t bytes, cbedge_report *report) {
    cbedge_frame header = *frame;
    struct { char magic[4]; uint32_t slot; } end = {{'C', 'B', 'E', '1'}, frame->slot};
    struct iovec request[3] = {
        {&header, sizeof header}, {(void *)(uintptr_t)values, bytes}, {&end, sizeof end}};
    memcpy(header.magic, "CBH1", 4);
    header.bytes = bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX;
    return cbedge_call_(link, request, report, NULL, 0);
}

/* The BS: a UE's latest report, and its precoder as {float r, i} [rank][subcarriers][antennas].
 * `bytes` is the room at `precoder`, which holds nothing of use unless the call gives CBEDGE_OK.
 * UE antenna r receives layer l through sum(h[r] * w[l]), with no conjugate. */
static inline int cbedge_latest(cbedge_link *link, uint32_t ue_id, cbedge_report *report,
                                void *precoder, size_t bytes) {
    struct { char magic[4]; uint32_t flags, ue_id; } query = {{'C', 'B', 'Q', '1'}, 0, ue_id};
    struct iovec request[3] = {{&query, sizeof query}, {NULL, 0}, {NULL, 0}};
    return cbedge_call_(link, request, report, precoder, bytes);
}

#endif
