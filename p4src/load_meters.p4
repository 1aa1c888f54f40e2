// CONGA's measure of a link's load. A meter gains with each byte that is queued for the link, and loses a fifth after
// each period. At the link's full rate it tends to FULL_METER. P4 has no timers, so the losses are caught up on when the
// meter is read.
//
// Counting the bytes that leave would hide an overload, and would make a paused link look idle.

typedef bit<4> load_t;  // in eighths of a link's rate, so up to twice that

struct meter_t {
    bit<64> level;
    time_t  since;  // the start of the current period
}

const bit<64> FULL_METER = 1 << 40;
register<bit<64>>(LINKS + PORTS) meter_level;  // a link's number, or LINKS and the port's if it has none
register<time_t>(LINKS + PORTS) meter_since;

// `kept` is the share that is left after `span`.
control Decay(inout meter_t reading, in time_t now, in time_t span, in share_t kept) {
    apply {
        if (now - reading.since >= span) {
            reading.level = (reading.level * (bit<64>) kept) >> 16;
            reading.since = reading.since + span;
        }
    }
}

control ReadMeter(in bit<32> number, in time_t now, in time_t period, out meter_t reading) {
    Decay() decay;

    apply {
        meter_level.read(reading.level, number);
        meter_since.read(reading.since, number);
        if (now - reading.since >= period << 4) {  // under 3% would be left
            reading = {0, now};
        }
        decay.apply(reading, now, period << 3, 10995);  // 0.8 to the power of 8
        decay.apply(reading, now, period << 2, 26844);
        decay.apply(reading, now, period << 1, 41943);
        decay.apply(reading, now, period, 52429);
    }
}

load_t load_of(in meter_t reading) {
    return reading.level < 2 * FULL_METER ? reading.level[40:37] : 4w15;
}
