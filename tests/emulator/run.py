"""Runs a shell script in an emulated arm64 machine that has no network, and exits as it did.

The FILES are there under the paths that they have here.
"""

import argparse
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path


HERE = Path(__file__).resolve().parent


def write_initramfs(options: argparse.Namespace, work: Path) -> Path:
    tree = work / "tree"
    shutil.copytree(options.kernel / "modules", tree / "modules")
    (tree / "emulator").mkdir()
    shutil.copy(HERE / "java", tree / "emulator")
    shutil.copy(HERE / "init", tree)
    (tree / "job").write_text(sys.stdin.read())
    files = [str(file.absolute()) for file in options.files]
    subprocess.run(["cp", "-R", "--parents", *files, tree], check=True)
    subprocess.run(["chmod", "-R", "a+rX", tree], check=True)
    if (tree / "tmp").exists():
        (tree / "tmp").chmod(0o1777)
    initramfs = work / "initramfs"
    shutil.copy(options.root, initramfs)
    with initramfs.open("ab") as out:
        pack = "find . | cpio --quiet -o -H newc -R 0:0"
        subprocess.run(pack, shell=True, cwd=tree, stdout=out, check=True)
    return initramfs


def start_emulator(
    options: argparse.Namespace, initramfs: Path, port: socket.socket
) -> "subprocess.Popen[bytes]":
    # Files on a ramfs count as files, and not as shared memory. The rest spares the emulator work.
    boot = "console=ttyAMA0 quiet panic=-1 rootfstype=ramfs"
    boot += " cryptomgr.notests mitigations=off nokaslr norandmaps init_on_alloc=0 audit=0"
    # The stricter rule for writes to /proc/PID/mem, which newer kernels follow by default.
    boot += " proc_mem.force_override=ptrace"
    command = [
        *["qemu-system-aarch64", "-M", "virt", "-cpu", options.cpu, "-m", "4G", "-nic", "none"],
        # The guest's clock counts its instructions, so a busy machine brings no timeout about.
        # It skips the time in which nothing runs.
        *["-icount", "shift=2,sleep=off"],
        *"-nodefaults -display none -serial stdio -no-reboot".split(),
        *"-device virtio-serial-device -device virtserialport,chardev=port".split(),
        *["-chardev", f"socket,id=port,fd={port.fileno()}"],
        *["-kernel", str(options.kernel / "vmlinuz"), "-initrd", str(initramfs)],
        *["-append", boot],
    ]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[port.fileno()])


def read_dump(classpath: str, mode: str, contents: bytes, work: Path) -> bytes:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        dump = Path(folder) / "dump"
        dump.write_bytes(contents)
        java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
        reader = subprocess.run(
            [*java, "-cp", classpath, "ReadDump", dump, mode], stdout=subprocess.PIPE, check=False
        )
    return f"{reader.returncode} {len(reader.stdout)}\n".encode() + reader.stdout


def serve(
    emulator: "subprocess.Popen[bytes]", port: socket.socket, classpath: str, work: Path
) -> int:
    requests = port.makefile("rb")
    for line in requests:
        verb, *words = line.decode().split()
        if verb == "exit":
            return int(words[0])
        contents = requests.read(int(words[1]))
        emulator.send_signal(signal.SIGSTOP)  # it only spins meanwhile
        answer = read_dump(classpath, words[0], contents, work)
        emulator.send_signal(signal.SIGCONT)
        port.sendall(answer)
    print("the guest ended before its script did", file=sys.stderr)
    return 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", type=Path, required=True, help="from fetch-kernel")
    parser.add_argument("--root", type=Path, required=True, help="from make-root")
    parser.add_argument("--cpu", required=True, help="as qemu names it")
    parser.add_argument("--classpath", required=True, help="of ReadDump")
    parser.add_argument("--timeout", type=int, default=7200, help="in seconds")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    ours, theirs = socket.socketpair()
    ours.settimeout(options.timeout)
    with tempfile.TemporaryDirectory() as folder:
        emulator = start_emulator(options, write_initramfs(options, Path(folder)), theirs)
        theirs.close()
        try:
            status = serve(emulator, ours, options.classpath, Path(folder))
            emulator.wait(60)  # for the last of its output
            return status
        finally:
            emulator.kill()


if __name__ == "__main__":
    sys.exit(main())
