#ifndef FRAME_BYTES
#define FRAME_BYTES 256
#endif

void call_back(void (*function)(void)) {
    char room[FRAME_BYTES];
    function();
    __asm__ volatile("" : : "r"(room) : "memory");
}
