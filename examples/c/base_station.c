/* A base station for `cbedge serve --socket`. For each UE id on its standard input, it prints a
 * line of status, slot, rank, CQI, age, flags and size, and then that many bytes of precoder.
 *
 *   cbedge header -o cbedge.h && cc -O2 -I. examples/c/base_station.c -o base_station
 *   echo 7 | ./base_station bs.sock | head -1
 */
#include <stdio.h>

#include "cbedge.h"

static float precoder[4 * 3300 * 64][2]; /* [rank][subcarriers][antennas], with room to spare */

int main(int argc, char **argv) {
    cbedge_link link;
    cbedge_report report;
    unsigned ue_id;
    if (argc != 2 || cbedge_init(&link, argv[1], 1000) != CBEDGE_OK) {
        fprintf(stderr, "base_station SOCKET\n");
        return 2;
    }
    while (scanf("%u", &ue_id) == 1) {
        int status = cbedge_latest(&link, ue_id, &report, precoder, sizeof precoder);
        if (status > CBEDGE_NONE) fprintf(stderr, "%s: %s\n", argv[1], link.error);
        printf("%d %u %d %d %.6f %u %u\n", status, (unsigned)report.slot, report.rank, report.cqi,
               report.age, (unsigned)report.flags, (unsigned)report.bytes);
        fwrite(precoder, 1, report.bytes, stdout);
        fflush(stdout);
    }
    cbedge_close(&link);
    return 0;
}
