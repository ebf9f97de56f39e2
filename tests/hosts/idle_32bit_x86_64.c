/* build: -m32 -static -nostdlib -Wl,-e,start */
/* Says "ready" and waits for the end of its input. It uses no library, so that none is needed. */
__asm__(".globl start\n"
        "line: .ascii \"ready\\n\"\n"
        "start: mov $4,%eax; mov $1,%ebx; mov $line,%ecx; mov $6,%edx; int $0x80\n"
        "mov $3,%eax; mov $0,%ebx; mov %esp,%ecx; mov $1,%edx; int $0x80\n"
        "mov %eax,%ebx; mov $1,%eax; int $0x80\n");
