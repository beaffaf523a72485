"""Has `warm_server.py` run a command, and ends as that does: `warm_client.py SOCKET ARGUMENT...`"""

import marshal
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))  # noqa: PTH109
    status = marshal.load(server.makefile("rb"))
if status < 0:
    os.kill(os.getpid(), -status)
os._exit(status)
