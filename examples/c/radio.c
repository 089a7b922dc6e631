/* A radio for `cbedge run --socket`. It plays a file of 16-bit frames round and round, and prints a
 * line for each report: slot, rank, CQI, bits, index, and the microseconds that the call took.
 *
 *   cbedge header -o cbedge.h && cc -O2 -I. examples/c/radio.c -o radio
 *   ./radio ue.sock frames.sc16 4 52 32 1000 5000 0 200
 */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>

#include "cbedge.h"

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void sleep_until(double us) {
    struct timespec due;
    due.tv_sec = (time_t)(us / 1e6);
    due.tv_nsec = (long)((us - (double)due.tv_sec * 1e6) * 1e3);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

int main(int argc, char **argv) {
    cbedge_link link;
    cbedge_frame frame;
    cbedge_report report;
    if (argc != 10 && argc != 11) {
        fprintf(stderr, "radio SOCKET FILE RX SUBCARRIERS ANTENNAS NOISE_POWER PERIOD_US "
                        "FIRST_SLOT COUNT [FFT_SIZE]\n");
        return 2;
    }
    memset(&frame, 0, sizeof frame);
    frame.type = CBEDGE_INT16;
    frame.rx = (uint16_t)atoi(argv[3]);
    frame.subcarriers = (uint16_t)atoi(argv[4]);
    frame.antennas = (uint16_t)atoi(argv[5]);
    frame.noise_power = atof(argv[6]);
    frame.bins = frame.subcarriers;
    if (argc == 11) { /* as OpenAirInterface has them: [rx][port][FFT bin], from DC up */
        memcpy(frame.order, "ras", 4);
        frame.bins = (uint32_t)atoi(argv[10]);
        frame.stride = 12; /* one estimate for each resource block */
        frame.first = frame.bins - 6u * frame.subcarriers;
    }

    size_t bytes = 2 * sizeof(int16_t) * frame.rx * frame.antennas * frame.bins;
    FILE *file = fopen(argv[2], "rb");
    if (!file || fseek(file, 0, SEEK_END) || !bytes || (size_t)ftell(file) < bytes) {
        fprintf(stderr, "%s holds no frame.\n", argv[2]);
        if (file) fclose(file);
        return 1;
    }
    size_t frames = (size_t)ftell(file) / bytes;
    void *values = malloc(bytes);
    int status = cbedge_init(&link, argv[1], 1000);
    double period = atof(argv[7]), due = now_us();
    frame.slot = (uint32_t)atol(argv[8]);

    for (long left = atol(argv[9]); left && status != CBEDGE_REFUSED; left--, frame.slot++) {
        fseek(file, (long)(frame.slot % frames * bytes), SEEK_SET);
        if (!values || !fread(values, bytes, 1, file)) break;
        due = due + period > now_us() ? due + period : now_us(); /* no rush after a stall */
        sleep_until(due);

        double start = now_us();
        status = cbedge_report_frame(&link, &frame, values, bytes, &report);
        double took = now_us() - start;
        if (status != CBEDGE_OK) continue; /* this frame has no report, but the next may */

        printf("%u %d %d %d 0x", (unsigned)report.slot, report.rank, report.cqi, report.bits);
        for (int n = 0; n < (report.bits + 7) / 8; n++) printf("%02x", report.index[n]);
        printf(" %.1f\n", took);
        fflush(stdout);
    }
    if (status > CBEDGE_NONE) fprintf(stderr, "%s: %s\n", argv[1], link.error);
    cbedge_close(&link);
    free(values);
    fclose(file);
    return status > CBEDGE_NONE;
}
