/* The exported controller on a bare Cortex-M4. Its sensors and motors are the simulator, reached
   through semihosting: on a real board, replace the two calls of `exchange` in `control`. */
#include <stdint.h>

#include "robot.h"

extern uint32_t data_source[], data_start[], data_end[], bss_end[], stack_top[];
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYSTICK REGISTER(0xE000E018) /* 24 bits, counting down. */
#define UNTOUCHED 0xA5A5A5A5u
enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x18 };

static uintptr_t host(uintptr_t call, const void *arguments) {
    register uintptr_t r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* Returns 0 once the host has hung up. */
static int exchange(uintptr_t call, uintptr_t file, void *data, uintptr_t size) {
    for (uintptr_t left = size, before; left;) {
        const uintptr_t arguments[] = {file, (uintptr_t)data + size - left, before = left};
        if ((left = host(call, arguments)) >= before) return 0;
    }
    return 1;
}

static uint32_t ram_used(void) {
    const uint32_t *lowest = bss_end;
    while (*lowest == UNTOUCHED) ++lowest;
    return 4 * (uint32_t)(bss_end - data_start + (stack_top - lowest));
}

static __attribute__((noinline)) void control(void) {
    static struct { float first, obs[ROBOT_OBS_SIZE]; } in;
    static struct { float action[ROBOT_ACTION_SIZE], ticks, ram; } out;
    static robot_state state;
    const uintptr_t sensors = host(OPEN, (uintptr_t[]){(uintptr_t) ":tt", 0, 3});
    const uintptr_t motors = host(OPEN, (uintptr_t[]){(uintptr_t) ":tt", 4, 3});
    while (exchange(READ, sensors, &in, sizeof in)) {
        if (in.first) robot_reset(&state);
        const uint32_t began = SYSTICK;
        robot_step(&state, in.obs, out.action, 0);
        out.ticks = (float)((began - SYSTICK) & 0xFFFFFF);
        out.ram = (float)ram_used();
        exchange(WRITE, motors, &out, sizeof out);
    }
}

void start(void) {
    uint32_t *word = data_start, *const stack = __builtin_frame_address(0);
    for (const uint32_t *from = data_source; word < data_end;) *word++ = *from++;
    while (word < bss_end) *word++ = 0;
    while (word < stack - 64) *word++ = UNTOUCHED;
    REGISTER(0xE000ED88) |= 0xFu << 20; /* Switch the FPU on. */
    __asm__ volatile("dsb; isb");
    REGISTER(0xE000E014) = 0xFFFFFF; /* SysTick runs freely, on the processor's clock. */
    REGISTER(0xE000E010) = 5;
    control();
    host(EXIT, (void *)0x20026); /* A normal end. */
}

static void crash(void) { host(EXIT, (void *)0x20023); }

__attribute__((section(".vectors"), used)) static const struct {
    const void *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {start, crash, crash}};
