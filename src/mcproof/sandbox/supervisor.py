"""The process between the two bubblewraps. It prepares the sandbox, starts the server, and enforces the limits.

It imports only the standard library, to start quickly. Messages on its socket to mcproof are JSON: first the
settings, and then requests, each of which gets one reply. When that socket closes, the supervisor exits. It is the
first process of its PID namespace, so the kernel then kills all the others.
"""

import contextlib
import errno
import json
import os
import resource
import socket
import struct
import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path
from typing import Any, NoReturn

from mcproof.sandbox import mounts

LARGEST_MESSAGE = 2**20
#: Seconds between checks of the limits.
_INTERVAL = 0.05
#: The kernel's own limit, on threads and processes together. It does not hold for root, so they are counted too.
_MOST_TASKS = 4096
#: For each processor: its id in a seccomp filter, `socket`, `socketpair`, and the three calls on kernel keyrings.
SYSCALLS = {"x86_64": (0xC000003E, 41, 53, (248, 249, 250)), "aarch64": (0xC00000B7, 198, 199, (217, 218, 219))}
_IO_URING_SETUP = 425
#: What the supervisor must not share with mcproof, or its mounts, route and ports would be the machine's.
_PRIVATE = (*(f"/proc/self/ns/{name}" for name in ("user", "mnt", "net", "pid", "ipc")), "/dev", "/proc")


def identities() -> dict[str, str]:
    """Identify this process's namespaces, and its /dev and /proc."""
    statuses = {path: Path(path).stat() for path in _PRIVATE}
    return {path: f"{status.st_dev}:{status.st_ino}" for path, status in statuses.items()}


assert sys.platform == "linux"


def _require_isolation(outside: dict[str, str]) -> None:
    if shared := [path for path, identity in identities().items() if identity == outside[path]]:
        raise OSError(f"it shares {', '.join(shared)} with the machine")
    if os.getpid() != 1:
        raise OSError("it would not end with its first process")
    if not os.statvfs("/").f_flag & os.ST_RDONLY:
        raise OSError("the machine's files are writable")


def seccomp_filter(*, unix_sockets: bool) -> bytes:
    """Return a filter that refuses what namespaces do not confine: vsock and the like, keyrings and io_uring."""
    architecture, open_socket, open_pair, keyrings = SYSCALLS[os.uname().machine]
    load, mask, if_equal, if_at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, missing, refuse = ((give, 0, 0, k) for k in (0x7FFF0000, 0x50000 | errno.ENOSYS, 0x50000 | errno.EACCES))
    program = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), missing]
    program += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), missing]
    for number in (*keyrings, _IO_URING_SETUP):
        program += [(if_equal, 0, 1, number), missing]
    if not unix_sockets:
        # One of a pair of datagram sockets can still send to any path.
        kinds = [(if_equal, 2, 0, socket.SOCK_STREAM), (if_equal, 1, 0, socket.SOCK_SEQPACKET), refuse, allow]
        program += [(if_equal, 0, 6, open_pair), (load, 0, 0, 24), (mask, 0, 0, 0xF), *kinds]
    program += [(if_equal, 1, 0, open_socket), allow, (load, 0, 0, 16)]
    for family in (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK, *[socket.AF_UNIX] * unix_sockets):
        program += [(if_equal, 0, 1, family), allow]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in (*program, refuse))


def _route_everything_here() -> None:
    """Do `ip route add local default dev lo`, so that a connection to any IPv4 address arrives in this namespace."""
    new_route, request_and_create, local_table, boot, host_scope, local, interface = 24, 0x401, 255, 3, 254, 2, 4
    route = struct.pack("8BI", socket.AF_INET, 0, 0, 0, local_table, boot, host_scope, local, 0)
    route += struct.pack("HHI", 8, interface, socket.if_nametoindex("lo"))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(route), new_route, request_and_create, 0, 0) + route)


def _listen(port: int) -> socket.socket:
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", port))


def _start(settings: dict[str, Any], files: mounts.ThrowawayFiles, command: list[str]) -> "subprocess.Popen[bytes]":
    for name in ("shm", "proc"):
        (mounts.STAGE / name).mkdir()
    # The kernel lets the inner bubblewrap mount /proc only if one is mounted with nothing over any part of it.
    mounts.mount("proc", mounts.STAGE / "proc", "proc")
    filter_fd = os.memfd_create("seccomp")
    os.pwrite(filter_fd, seccomp_filter(unix_sockets=not files.exposes_sockets), 0)
    options = ["--bind", str(mounts.ROOT), "/", "--ro-bind-try", "/sys", "/sys", "--proc", "/proc", "--dev", "/dev"]
    options += ["--bind", str(mounts.STAGE / "shm"), "/dev/shm", "--remount-ro", "/dev"]
    if settings["uid"] == 0:
        # Root owns the kernel's settings and the devices, and so needs no capability to change them.
        options += ["--remount-ro", "/proc"]
        mounts.protect_devices()
    for number, (path, text) in enumerate(settings["files"].items()):
        (source := mounts.STAGE / f"file-{number}").write_text(text)
        options += ["--ro-bind", str(source), path]
    if settings["outbox"]:
        options += ["--bind", str(mounts.STAGE / "outbox"), settings["outbox"]]
    options += ["--unshare-user", "--uid", str(settings["uid"]), "--gid", str(settings["gid"]), "--cap-drop", "ALL"]
    options += ["--unshare-pid", "--new-session", "--die-with-parent", "--seccomp", str(filter_fd)]
    options += ["--chdir", settings["cwd"]]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NPROC, (_MOST_TASKS, _MOST_TASKS))
    # Python adds to its own environment at start-up, and the server must not inherit that.
    variables = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0") if entry)
    env = {name: value for name, _, value in variables if os.fsdecode(name).lower() not in settings["unset"]}
    return subprocess.Popen([settings["bwrap"], *options, "--", *command], env=env, pass_fds=[filter_fd])


def _exceeded(settings: dict[str, Any]) -> str:
    """Name the limit that the sandbox is over, if there is one."""
    processes = [name for name in os.listdir("/proc") if name.isdecimal()]  # noqa: PTH208
    if len(processes) > settings["processes"]:
        return f"{settings['processes']} processes"
    pages = threads = 0
    for pid in processes:
        with contextlib.suppress(OSError, IndexError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            threads, pages = threads + int(fields[17]), pages + int(fields[21])
    if threads > _MOST_TASKS:
        return f"{_MOST_TASKS} threads"
    return f"{settings['memory'] >> 20} MB of memory" if pages * resource.getpagesize() > settings["memory"] else ""


def _enforce_limits(settings: dict[str, Any]) -> NoReturn:
    while not (limit := _exceeded(settings)):
        time.sleep(_INTERVAL)
    print(f"{settings['over_limit']} {limit}", file=sys.stderr, flush=True)
    os._exit(137)


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    settings = json.loads(channel.recv(LARGEST_MESSAGE))
    try:
        _require_isolation(settings["outside"])
        files = mounts.ThrowawayFiles(settings["folders"], settings["disk"], overlays=settings["overlays"])
        _route_everything_here()
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        resolver.bind(("127.0.0.1", 53))
        sockets = [resolver, *map(_listen, settings["ports"])]
        counters = os.open("/proc/net/snmp", os.O_RDONLY)
        (mounts.STAGE / "outbox").mkdir()
        outbox = os.open(mounts.STAGE / "outbox", os.O_RDONLY)
        socket.send_fds(channel, [b"null"], [counters, outbox, *(each.fileno() for each in sockets)])
        server = _start(settings, files, sys.argv[2:])
    except OSError as error:
        sys.exit(f"the sandbox could not be prepared: {error}")
    threading.Thread(target=lambda: os._exit(server.wait()), daemon=True).start()
    threading.Thread(target=_enforce_limits, args=(settings,), daemon=True).start()
    with contextlib.suppress(OSError):
        while message := channel.recv(LARGEST_MESSAGE):
            request = json.loads(zlib.decompress(message))
            action = request.pop("do")
            if action == "socket":
                with socket.socket(request["family"]) as inside:
                    socket.send_fds(channel, [b"null"], [inside.fileno()])
            elif action == "plant":
                files.plant(**request)
                channel.send(b"null")
            elif action == "folders":
                channel.send(json.dumps(files.used_folders()).encode())
            elif action == "read":
                channel.send(json.dumps(files.read(**request)).encode())
            else:
                channel.send(json.dumps(files.changes()).encode())
    os._exit(1)
