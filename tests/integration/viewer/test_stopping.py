"""Ctrl-C ends the viewer without a traceback, even in the middle of a request."""

import socket
from urllib.parse import urlsplit
from urllib.request import urlopen

from support.browser import viewing
from support.viewer import WrittenRun


def test_a_request_that_is_cut_off_prints_no_traceback(files):
    WrittenRun(files.root / "run").finish("alpha", "one", 1)
    with socket.socket() as slow, viewing(files, "run") as address:
        place = urlsplit(address)
        slow.connect((place.hostname, place.port))
        slow.sendall(
            f"POST /review/undo?{place.query} HTTP/1.1\r\nHost: {place.netloc}\r\n"
            f"Origin: http://{place.netloc}\r\nContent-Length: 9\r\n\r\nvote".encode()
        )
        with urlopen(address) as answer:  # By now the first is being served.
            assert answer.status == 200
