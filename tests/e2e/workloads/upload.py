"""Fails at its first try, once the peer that it is given has finished and lost its DNS name."""

import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

tried = Path("/state/tried")
if not tried.exists():
    tried.touch()
    with suppress(socket.gaierror):
        while socket.getaddrinfo(sys.argv[1], None):
            time.sleep(0.5)
    sys.exit("the upload failed")
