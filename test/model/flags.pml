/* The flags and banks of src/kernel/stream_body.hpp, for the model checker spin.
 *
 * Two ranks each send one message to the other in every run. Each has one stream, on which it
 * starts and waits for its two requests in any order, but for one rule that MPI sets too: it does
 * not wait before it has started both. A copy takes two steps, so that one can meet another.
 * Memory is sequentially consistent here; the kernels' acquires and releases must make it so.
 *
 * With -DBANKS=1 or -DLEAD=0, spin must find the fault. */
#ifndef BANKS
#define BANKS 2
#endif
/* How far ahead of our own count a wait accepts the peer's flag. */
#ifndef LEAD
#define LEAD 1
#endif
#define RUNS 5

typedef End {
    byte counter;
    byte flag;
    bool started
};

End sends[2];
End receives[2];
/* The run whose data is in each bank of each receiver, and 0 while that is being written. */
byte staging[2 * BANKS];

#define PEER (1 - me)
#define BANK(receiver, count) staging[(receiver) * BANKS + (count) % BANKS]
#define ARRIVED(end) (end.flag >= end.counter && end.flag <= end.counter + LEAD)

proctype stream(byte me) {
    do
    :: !sends[me].started && sends[me].counter < RUNS ->
        BANK(PEER, sends[me].counter + 1) = 0;
        BANK(PEER, sends[me].counter + 1) = sends[me].counter + 1;
        sends[me].counter++;
        receives[PEER].flag = sends[me].counter;
        sends[me].started = true
    :: !receives[me].started && receives[me].counter < RUNS ->
        receives[me].counter++;
        sends[PEER].flag = receives[me].counter;
        receives[me].started = true
    :: sends[me].started && receives[me].counter >= sends[me].counter ->
        ARRIVED(sends[me]);
        sends[me].started = false
    :: receives[me].started && sends[me].counter >= receives[me].counter ->
        ARRIVED(receives[me]);
        assert(BANK(me, receives[me].counter) == receives[me].counter);
        assert(BANK(me, receives[me].counter) == receives[me].counter);
        receives[me].started = false
    :: !sends[me].started && !receives[me].started &&
       sends[me].counter == RUNS && receives[me].counter == RUNS -> break
    od
}

init {
    atomic {
        run stream(0);
        run stream(1)
    }
}
